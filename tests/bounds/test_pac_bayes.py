import math

import numpy as np
import pytest
from scipy import special, stats

import orbitwise as ow
from orbitwise import bounds
from orbitwise.bounds._pac_bayes import price_of_a_nat

UNIFORM, PAIRS = [0.25] * 4, [0, 0, 1, 1]


def test_known_values():
    assert bounds.catoni(0.1, kl=5, n=1000, beta=1).value == pytest.approx(0.161945, abs=1e-6)
    assert bounds.kl_bound(0.1, kl=5, n=1000).value == pytest.approx(0.153110, abs=1e-6)
    assert bounds.binomial_bound(0, n=100).value == pytest.approx(1 - 0.05**0.01)
    assert bounds.monte_carlo_bound(0, draws=100).value == pytest.approx(1 - 0.025**0.01)
    for vacuous in (bounds.catoni(0.9, kl=1e4, n=9, beta=1), bounds.kl_bound(1, kl=0, n=9)):
        assert (vacuous.value, vacuous.vacuous) == (1, True)


def test_the_price_of_a_nat_is_the_ratio_of_the_bounds_slopes():
    def bound(error, kl):
        return bounds.kl_bound(error, kl=kl, n=500).value

    ratio = (bound(0.1, 5 + 1e-5) - bound(0.1, 5)) / (bound(0.1 + 1e-5, 5) - bound(0.1, 5))
    assert price_of_a_nat(0.1, 5, n=500, delta=0.05, choices=1) == pytest.approx(ratio, rel=1e-3)


def test_the_bounds_fail_no_more_often_than_delta():
    """The luckiest of 300 equally bad classifiers is picked; ignoring its KL fails every time."""
    n, delta, kl = 200, 0.2, math.log(300)
    lucky = np.random.default_rng(0).binomial(n, 0.3, (300, 300)).min(1) / n
    for bound in (
        lambda r: bounds.kl_bound(r, kl=kl, n=n, delta=delta),
        lambda r: bounds.catoni(r, kl=kl, n=n, beta=0.5, delta=delta),
        lambda r: bounds.kl_bound(r, kl=0, n=n, delta=delta, choices=300),
    ):
        values = np.array([bound(r).value for r in lucky])
        assert (values < 0.3).mean() <= delta
        assert values.mean() < 0.42
    assert (
        np.mean([bounds.catoni(r, kl=0, n=n, beta=0.5, delta=delta).value < 0.3 for r in lucky])
        > 0.9
    )


@pytest.mark.parametrize("risk", [0.02, 0.3, 0.9])
def test_the_exact_chance_that_a_count_misleads_is_within_delta(risk):
    chances = stats.binom.pmf(np.arange(61), 60, risk)
    assert chances @ [bounds.binomial_bound(k, n=60).value < risk for k in range(61)] <= 0.05
    assert (
        chances @ [bounds.monte_carlo_bound(k / 60, draws=60).value < risk for k in range(61)]
        <= 0.05
    )


def test_the_kl_lemma():
    found = bounds.kl_lemma([0.7, 0.1, 0.1, 0.1], UNIFORM, fibres=PAIRS)
    assert (found.kl_before, found.kl_after) == pytest.approx((0.445846, 0.192745), abs=1e-6)
    assert np.allclose(found.posterior, [0.8, 0.2])
    found = bounds.kl_lemma([1, 0, 0, 0], UNIFORM, fibres=[[0, 1], [0, 1], [1, 1], [1, 1]])
    assert (found.kl_before, found.kl_after) == pytest.approx((math.log(4), math.log(2)))
    even = bounds.kl_lemma([0.4, 0.4, 0.1, 0.1], UNIFORM, fibres=PAIRS)
    assert even.kl_after == pytest.approx(even.kl_before)


def test_the_kl_lemma_for_gaussian_weights():
    swap = bounds.invariant_projector(permutations=[1, 0])
    found = bounds.gaussian_kl_lemma(([1, 0], np.eye(2)), ([0, 0], np.eye(2)), projector=swap)
    assert (found.kl_before, found.kl_after) == pytest.approx((0.5, 0.25))
    assert np.allclose(found.posterior[0], 0.5)
    rng = np.random.default_rng(0)
    for _ in range(20):
        q, p = ((rng.normal(size=2), root @ root.T) for root in rng.normal(size=(2, 2, 2)))
        found = bounds.gaussian_kl_lemma(q, p, projector=swap)
        ratio, gap = q[1].sum() / p[1].sum(), (q[0] - p[0]).sum()  # of the weights' sum
        wanted = (ratio - 1 - math.log(ratio) + gap**2 / p[1].sum()) / 2
        assert found.kl_before >= found.kl_after == pytest.approx(wanted)


def test_theorem_4_gains_log_t_over_n():
    lemma = bounds.kl_lemma([1, 0, 0, 0], UNIFORM, fibres=PAIRS)
    gain = bounds.averaging_gain(lemma, error=0.1, averaged_error=0.1, n=100, beta=1)
    assert gain.exponent_gain == pytest.approx(math.log(2) / 100)
    assert gain.guaranteed
    assert gain.averaged.value < gain.plain.value


def test_the_gibbs_posterior_turns_the_bound_into_the_evidence():
    rng = np.random.default_rng(0)
    prior, losses = rng.dirichlet(np.ones(5)), rng.exponential(size=(5, 7))
    found = bounds.gibbs_posterior(prior, losses)
    assert found.log_evidence == pytest.approx(math.log(prior @ np.exp(-losses).prod(1)))
    assert 7 * found.empirical_loss + found.kl == pytest.approx(-found.log_evidence)
    for other in rng.dirichlet(np.ones(5), 20):
        assert other @ losses.sum(1) + special.rel_entr(other, prior).sum() > -found.log_evidence


@pytest.mark.parametrize(
    ("call", "word"),
    [
        (lambda: bounds.kl_bound(10, kl=1, n=100), "per cent"),
        (lambda: bounds.kl_bound(0.1, kl=1, n=7), "at least 8"),
        (lambda: bounds.catoni(0.1, kl=math.nan, n=9, beta=1), "kl"),
        (lambda: bounds.binomial_bound(5, n=4), "exceeds"),
        (lambda: bounds.kl_lemma([1, 1], [0.5, 0.5], fibres=[0, 0]), "sum to 1"),
        (lambda: bounds.gaussian_kl_lemma(([0], [[0]]), ([0], [[1]]), projector=[[1]]), "definite"),
    ],
)
def test_bad_arguments_are_named(call, word):
    with pytest.raises(ow.Error, match=word):
        call()
