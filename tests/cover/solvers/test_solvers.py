import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

from orbitwise._cover.radius_graph import RadiusGraph
from orbitwise._cover.solvers import exact
from orbitwise._cover.solvers.greedy import greedy_columns, greedy_cover, improve_by_swaps
from orbitwise._cover.solvers.kmedoids import MedoidSweep
from orbitwise._cover.solvers.solution import assign, dual_bound

from oracles import covering_number


def random_graph(n, density, seed):
    upper = np.triu(np.random.default_rng(seed).random((n, n)) < density, 1)
    reaches = upper | upper.T | np.eye(n, dtype=bool)
    return RadiusGraph.from_matrix(np.where(reaches, 1.0, 9.0), 1), reaches


@settings(max_examples=150)
@given(st.integers(1, 14), st.floats(0, 0.6), st.integers(0, 10**6))
def test_exact_is_least_and_greedy_brackets_it(n, density, seed):
    graph, reaches = random_graph(n, density, seed)
    least = covering_number(reaches)
    best, quick = exact.exact_cover(graph, 10), greedy_cover(graph)
    assert (len(best.centres), best.lower_bound, best.status) == (least, least, "optimal")
    assert quick.lower_bound <= least <= len(quick.centres)
    assert all(reaches[:, s.centres].any(1).all() for s in (best, quick))


def test_the_solver_beats_greedy_where_reductions_do_not_settle_it():
    graph, _ = random_graph(70, 0.08, 1)
    best = exact.exact_cover(graph, 30)
    assert best.status == "optimal"
    assert len(best.centres) < len(greedy_cover(graph).centres)


@pytest.mark.parametrize("seconds", [0, 0.3])
def test_running_out_of_time_leaves_a_cover_and_a_bound(seconds):
    graph, reaches = random_graph(600, 0.03, 0)
    found = exact.exact_cover(graph, seconds)
    assert found.status == "time-limit"
    assert 1 <= found.lower_bound < len(found.centres)
    assert reaches[:, found.centres].any(1).all()


def test_algorithm_1_can_miss_the_optimum():
    points = np.array([[0.0], [1], [2], [3], [10]])
    distances = cdist(points, points)
    assert len(MedoidSweep(distances).cover(7).centres) == 2
    assert len(exact.exact_cover(RadiusGraph.from_matrix(distances, 7), 10).centres) == 1


def test_medoids_are_central_in_their_clusters_for_every_k():
    points = np.random.default_rng(0).integers(0, 5, (30, 2))
    distances = cdist(points, points)
    clusterings = MedoidSweep(distances).clusterings
    assert [len(set(medoids)) for medoids, _ in clusterings] == list(range(30, 0, -1))
    assert all(np.array_equal(gaps, distances[medoids].min(0)) for medoids, gaps in clusterings)
    assert clusterings[-1][1].sum() == pytest.approx(distances.sum(0).min())


def test_a_false_cover_is_caught():
    graph, _ = random_graph(5, 0, 0)
    with pytest.raises(AssertionError, match="not a cover"):
        assign(graph, np.arange(4))


@given(st.integers(5, 120), st.floats(0.01, 0.2), st.integers(0, 10**6))
def test_the_dual_bound_is_near_the_linear_programmes_and_never_above(n, density, seed):
    graph, reaches = random_graph(n, density, seed)
    relaxed = linprog(np.ones(n), -1.0 * reaches, -np.ones(n)).fun
    bound = dual_bound(graph.adjacency(), len(greedy_cover(graph).centres))
    assert 0.93 * relaxed <= bound <= np.ceil(relaxed + 1e-7)


def test_swaps_shrink_a_greedy_cover():
    graph, reaches = random_graph(400, 0.015, 0)
    start = greedy_columns(graph.adjacency())
    improved = improve_by_swaps(graph.adjacency(), start)
    assert len(improved) < len(start)
    assert reaches[:, improved].any(1).all()


def test_many_components_are_solved_apart():
    ring = np.arange(7 * 200)
    graph = RadiusGraph.from_pairs(
        len(ring), [(ring, ring // 7 * 7 + (ring + 1) % 7, np.ones(len(ring)))]
    )
    found = exact.exact_cover(graph, 30)
    assert (len(found.centres), found.status) == (3 * 200, "optimal")
    assign(graph, found.centres)
