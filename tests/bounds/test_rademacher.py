import itertools
import math

import numpy as np
import pytest
import torch
from scipy.optimize import linprog

import orbitwise as ow
from orbitwise import bounds
from orbitwise._cover.proofs import check_bound_settings, cover_bounds
from orbitwise._report.terminal.cover_bounds import bounds_blocks

from support import bars


def signs(n):
    return np.array(list(itertools.product((-1, 1), repeat=n)))


def exact_complexity(distances, lipschitz, top):
    """Of all bounded functions that are Lipschitz in these distances: one programme per pattern."""
    n = len(distances)
    steps = (np.eye(n)[:, None] - np.eye(n)).reshape(-1, n)
    limits = lipschitz * distances.ravel()
    return np.mean([-linprog(-s, steps, limits, bounds=(-top, top)).fun for s in signs(n)]) / n


def test_the_public_names_are_pinned():
    assert set(bounds.__all__) == {
        *("Bound", "dudley", "generalisation", "combinations", "best_combination"),
        *("cover_slack", "cover_dudley", "orbit_bound", "direct_bound", "least_direct_bound"),
        *("linear_rademacher", "gaussian_rademacher", "invariant_projector"),
        *("catoni", "kl_bound", "monte_carlo_bound", "binomial_bound"),
        *("kl_lemma", "gaussian_kl_lemma", "averaging_gain", "gibbs_posterior"),
    }


def test_known_values():
    weights, step = [65] + [1] * 35, {"output_bound": 1, "alpha": 0.25}
    cover = {"epsilon": 0.1, "lipschitz": 1}
    for bound, value in (
        (bounds.dudley(lambda tau: 25 * (tau < 1), n=100, **step), 5.5),
        (bounds.generalisation(0, rademacher=0, n=1000), 0.128841),
        (bounds.generalisation(0, rademacher=0, n=1000, choices=8), 0.161113),
        (bounds.generalisation(0.1, rademacher=0.02, loss_lipschitz=3, n=1000), 0.348841),
        (bounds.cover_slack(weights, **cover), 0.08),
        (bounds.cover_dudley(weights, **cover, log_covering=lambda tau: 25, **step), 5.82),
        (bounds.orbit_bound([576], output_bound=1), 1),
        (bounds.direct_bound([3, 2, 1], [0] * 6, lipschitz=9, output_bound=1), 7 / 12),
    ):
        assert bound.value == pytest.approx(value, abs=1e-6)
        assert bound.vacuous == (value >= 1)
        assert bound.assumptions[0] in repr(bound)
    assert bounds.orbit_bound([3, 2, 1], output_bound=1).value / 24 == pytest.approx(0.707107)


def test_dudleys_sum_lies_just_above_the_integral_and_finds_the_best_alpha():
    # With ln M = 1/τ the bound is 4α + 24(1 − √α)/√n, which is least at α = 9/n.
    value = bounds.dudley(lambda tau: 1 / tau, n=900, output_bound=1).value
    assert 0.76 <= value < 0.762


@pytest.mark.parametrize("cells", [[1], [2, 2], [5, 4, 1], [11]])
def test_at_radius_zero_the_direct_bound_is_exact(cells):
    parts = np.split(signs(sum(cells)), np.cumsum(cells)[:-1], axis=1)
    exact = 2 * sum(np.abs(part.sum(1)).mean() for part in parts) / sum(cells)
    found = bounds.direct_bound(cells, np.zeros(sum(cells)), lipschitz=1, output_bound=2)
    assert found.value == pytest.approx(exact)


@pytest.mark.parametrize("seed", range(3))
def test_every_bound_lies_above_the_exact_complexity(seed):
    x = np.random.default_rng(seed).normal(size=(6, 1, 2)).round(1) + 0.001 * np.eye(2)[0]
    x[5] = -x[0]
    between = np.minimum(*(np.linalg.norm(x[:, 0] + s * x, axis=2) for s in (1, -1)))
    exact = exact_complexity(between, 0.3, 1)
    covers = ow.cover(x, transforms="negate", epsilon=[0, 0.5, 1, 5])["negate"].covers
    found = [cover_bounds(c.weights, c.distances, c.epsilon, 0.3, 1) for c in covers]
    assert all(exact - 1e-9 <= f.direct.value <= f.dudley.value for f in found)
    assert found[0].orbits.value > exact
    assert found[-1].orbits is None
    least = bounds.least_direct_bound(covers, lipschitz=0.3, output_bound=1)
    assert (least.value, least.epsilon) in [(f.direct.value, f.epsilon) for f in found]
    assert least.value == min(f.direct.value for f in found) < 1


def test_the_risk_bound_holds_for_a_learner_that_overfits():
    """Labels are coin tosses, so every risk is ½; the learner takes each orbit's majority."""
    rng, n, failures = np.random.default_rng(0), 2000, 0
    for _ in range(100):
        counts = rng.multinomial(n, np.full(200, 1 / 200)).reshape(100, 2)
        cells = counts[counts > 0]
        complexity = bounds.direct_bound(cells, np.zeros(n), lipschitz=0, output_bound=0.5)
        bound = bounds.generalisation(counts.min(1).sum() / n, rademacher=complexity, n=n)
        assert not bound.vacuous
        failures += bound.value < 0.5
    assert failures <= 5


class Bars(torch.nn.Module):
    def forward(self, x):
        bright = (x[:, 0] == 1).float()
        return 9 * torch.stack((bright.sum(2).amax(1), bright.sum(1).amax(1)), dim=1)


def test_the_best_combination_keeps_the_true_invariances_only():
    x, y = bars(10, side=8)
    x, y = np.concatenate([x, x[:, ::-1], x[:, :, ::-1], x[:, ::-1, ::-1]]), np.tile(y, 4)
    pool = ["hflip", "vflip", "rot90"]
    covering = ow.cover(x, y, transforms=bounds.combinations(pool), epsilon=[0, 50])
    found = bounds.best_combination(Bars(), x, y, pool=pool, complexity=covering)
    assert (len(found), found[0].transform, found[0].rademacher) == (8, "hflip+vflip", 0.1875)
    slack = 3 * math.sqrt(math.log(2 * 8 / 0.05) / 80)
    assert found[0].bound.value == pytest.approx(0.375 + slack)
    assert all(c.worst_case_loss > 0.99 for c in found if "rot90" in c.transform)

    # One cell holds everything, and splits by label.
    flat = bounds.best_combination(Bars(), x, y, pool=pool, complexity=covering, lipschitz=0)
    halves = bounds.direct_bound([20, 20], [0] * 40, lipschitz=0, output_bound=0.5)
    assert flat[0].rademacher == halves.value
    given = {"none": 0.3, "hflip": 0.1}
    assert bounds.best_combination(Bars(), x, y, pool="hflip", complexity=given)[0].views == 2
    with pytest.raises(ow.Error, match="other items"):
        bounds.best_combination(Bars(), x[:20], y[:20], pool=pool, complexity=covering)
    with pytest.raises(ow.Error, match="loss_bound"):
        bounds.best_combination(Bars(), x, y, pool=pool, complexity=covering, loss_bound=0.5)


def test_the_layout_marks_what_is_vacuous_and_states_the_assumptions():
    found = [cover_bounds([1] * 9, np.zeros(9), 0, 1, 1), cover_bounds([9], np.zeros(9), 1, 1, 1)]
    table, _, assumptions = bounds_blocks([("hflip", found)])
    assert [str(cell) for cell in table.columns[5].cells] == ["1!", "0.273 "]
    assert [str(cell) for cell in table.columns[7].cells] == ["", "least"]
    assert "gradient norm is no Lipschitz constant" in str(assumptions)


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda: bounds.dudley(lambda tau: tau, n=9, output_bound=1), "must not rise"),
        (lambda: bounds.generalisation(0, rademacher=0, n=9, delta=5), "delta"),
        (lambda: bounds.orbit_bound([0.5], output_bound=1), "weights"),
        (lambda: bounds.direct_bound([2], [0], lipschitz=1, output_bound=1), "distances"),
        (lambda: bounds.least_direct_bound([], lipschitz=1, output_bound=1), "covers"),
        (lambda: bounds.combinations(["rotate:30"]), "no group"),
        (lambda: check_bound_settings(1, None, 0.05), "--output-bound"),
    ],
)
def test_bad_arguments_are_named(call, word):
    with pytest.raises(ow.Error, match=word):
        call()
