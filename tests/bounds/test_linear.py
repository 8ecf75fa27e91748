import itertools
import math

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import orbitwise as ow
from orbitwise import bounds

SWAP = [[0, 1], [1, 0]]


@pytest.mark.parametrize(("p", "value"), [(1, 0.25), (2, 0.353553), (math.inf, 0.5)])
def test_known_values(p, value):
    found = bounds.linear_rademacher(np.eye(2), matrices=SWAP, p=p)
    assert (found.value, found.standard_error, found.rank) == pytest.approx((value, 0, 1), abs=1e-6)
    assert bounds.linear_rademacher(np.eye(2)).value == pytest.approx(0.707107)


def test_the_projector_is_the_formula_with_a_pseudo_inverse():
    assert np.allclose(bounds.invariant_projector(matrices=[[1, 1], [0, 1]]), np.diag([0, 1]))
    rng = np.random.default_rng(0)
    shears = [np.eye(5) + np.outer(*rng.normal(size=(2, 5))) for _ in range(2)]
    swaps = [np.eye(5)[[1, 0, 2, 3, 4]], np.eye(5)[[0, 1, 3, 4, 2]]]
    for generators in (shears, swaps, [shears[0], swaps[1]]):
        moved = np.hstack([a - np.eye(5) for a in generators])
        wanted = np.eye(5) - moved @ np.linalg.pinv(moved, 1e-10)
        assert np.allclose(bounds.invariant_projector(matrices=generators), wanted)


@pytest.mark.parametrize("p", [1, 1.2, 2, 3, 50, math.inf])
@pytest.mark.parametrize("kind", ["shear", "swap"])
def test_any_norm_equals_a_search_over_eta(kind, p):
    rng = np.random.default_rng(1)
    x, (left, right) = rng.normal(size=(4, 3)), rng.normal(size=(2, 3))
    if kind == "swap":
        left, right = np.array([[1, -1, 0], [-1, 1, 0]])
    q = math.inf if p == 1 else 1 / (1 - 1 / p)

    def least(u):
        tight = {"bounds": (-99, 99), "options": {"xatol": 1e-10}}
        return minimize_scalar(lambda eta: np.linalg.norm(u + eta * left, q), **tight).fun

    wanted = 2 * np.mean([least(s @ x) for s in itertools.product((-1, 1), repeat=4)]) / 4
    found = bounds.linear_rademacher(x, matrices=np.eye(3) + np.outer(left, right), p=p, radius=2)
    assert found.value == pytest.approx(wanted, rel=1e-5)
    assert found.value - found.solver_gap <= wanted + 1e-7
    assert found.value <= bounds.linear_rademacher(x, p=p, radius=2).value


def test_the_monte_carlo_error_is_honest():
    x = np.random.default_rng(0).normal(size=(12, 6))
    exact = bounds.linear_rademacher(x, transform="reverse", draws=2048)
    assert (exact.standard_error, exact.rank) == (0, 3)
    assert exact.value < exact.upper_bound
    runs = [bounds.linear_rademacher(x, transform="reverse", draws=60, seed=s) for s in range(60)]
    scores = [(run.value - exact.value) / run.standard_error for run in runs]
    assert abs(np.mean(scores)) < 0.4
    assert 0.75 < np.std(scores) < 1.3


@pytest.mark.parametrize(
    ("spec", "rank", "value"),
    [(None, 8, 0.274162), ("reverse", 4, 0.187997), ("shift", 1, 0.079788)],
)
def test_the_gaussian_example(spec, rank, value):
    assert bounds.gaussian_rademacher(rank, n=100).value == pytest.approx(value, abs=1e-6)
    samples = np.random.default_rng(0).normal(size=(40, 100, 8))
    runs = [
        bounds.linear_rademacher(x, transform=spec, draws=100, seed=i)
        for i, x in enumerate(samples)
    ]
    assert runs[0].rank == rank
    assert np.mean([run.value for run in runs]) == pytest.approx(value, rel=0.04)


def test_permutations_of_images_need_no_dense_factorisation(monkeypatch):
    for name in ("pinv", "svd", "qr"):
        monkeypatch.delattr(np.linalg, name)
    x = np.random.default_rng(0).random((50, 3, 32, 32))
    found = bounds.linear_rademacher(x, transform="d4", p=1.5, draws=50)
    poses = [np.rot90(pose, k, (2, 3)) for pose in (x, x[..., ::-1]) for k in range(4)]
    wanted = bounds.linear_rademacher(np.mean(poses, axis=0), p=1.5, draws=50)
    assert (found.rank, found.value) == (3 * 136, pytest.approx(wanted.value))


def test_a_sign_change_leaves_no_invariant_weights():
    found = bounds.linear_rademacher(np.eye(3), transform="negate", p=3)
    assert (found.value, found.rank) == (0, 0)


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"p": 0.5}, "p must"),
        ({"matrices": SWAP}, "acts on 2 values"),
        ({"permutations": [0, 0, 1, 2]}, "once"),
        ({"transform": "invert"}, "not linear"),
        ({"transform": "noise:0.1"}, "too many"),
    ],
)
def test_bad_arguments_are_named(options, word):
    with pytest.raises(ow.Error, match=word):
        bounds.linear_rademacher(np.ones((3, 1, 2, 2)), **options)
