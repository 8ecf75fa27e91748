"""Bounds on the risk of a randomised predictor, and the held-out bound to compare them with."""

import math

from scipy import special

from orbitwise._core.errors import Error, non_negative, whole_number
from orbitwise.bounds._bound import INDEPENDENT, Bound, stated
from orbitwise.bounds._checks import failure_chance, positive, share

LEAST_EXAMPLES = 8

_QUANTITY = "risk of the randomised predictor"
_ASSUMPTIONS = (
    INDEPENDENT,
    "n counts original examples, not their transformed copies",
    "the loss lies in [0, 1]",
)


def bernoulli_kl(p: float, q: float) -> float:
    return float(special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q))


def kl_inverse(rate: float, budget: float) -> float:
    """The largest v whose Bernoulli kl(rate ‖ v) is within the budget, rounded upwards."""
    low, high = rate, 1.0
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (middle, high) if bernoulli_kl(rate, middle) <= budget else (low, middle)
    return high


def catoni(
    error: float, *, kl: float, n: int, beta: float, delta: float = 0.05, choices: int = 1
) -> Bound:
    """Catoni's (2007) bound, which is Theorem 3 of Lyle, Kwiatkowska and Gal (2019).

    ``choices`` counts the preset pairs of a prior and β among which the data chose.

    >>> round(catoni(0.1, kl=5, n=1000, beta=1).value, 6)
    0.161945
    """
    beta, delta = positive("beta", beta), failure_chance("delta", delta)
    cost = non_negative("kl", kl) + math.log(whole_number("choices", choices, least=1) / delta)
    exponent = -beta * share("error", error) - cost / whole_number("n", n, least=1)
    value = min(1.0, math.expm1(exponent) / math.expm1(-beta))
    preset = f"the prior and β are among {choices} fixed without these examples"
    return stated("Catoni's bound", _QUANTITY, value, 1, *_ASSUMPTIONS, preset, delta=delta)


def kl_bound(error: float, *, kl: float, n: int, delta: float = 0.05, choices: int = 1) -> Bound:
    """Bound a random classifier's error by PAC-Bayes, from its training error and its KL.

    This is the bound of Maurer (2004), which needs no β. ``choices`` counts the preset priors.

    >>> round(kl_bound(0.1, kl=5, n=1000).value, 6)
    0.15311
    """
    n, delta = whole_number("n", n, least=LEAST_EXAMPLES), failure_chance("delta", delta)
    confidence = math.log(2 * math.sqrt(n) * whole_number("choices", choices, least=1) / delta)
    value = kl_inverse(share("error", error), (non_negative("kl", kl) + confidence) / n)
    preset = f"the prior is among {choices} fixed without these examples"
    return stated("kl bound", _QUANTITY, value, 1, *_ASSUMPTIONS, preset, delta=delta)


def monte_carlo_bound(mean: float, *, draws: int, delta: float = 0.05) -> Bound:
    """An expectation, from the mean of independent draws in [0, 1] (Langford and Caruana 2001)."""
    delta, draws = failure_chance("delta", delta), whole_number("draws", draws, least=1)
    value = kl_inverse(share("mean", mean), math.log(2 / delta) / draws)
    assumption = "the draws are independent, lie in [0, 1] and played no part in training"
    return stated("Monte Carlo bound", "expectation", value, 1, assumption, delta=delta)


def binomial_bound(errors: int, *, n: int, delta: float = 0.05) -> Bound:
    """The exact one-sided bound of Clopper and Pearson (1934), from errors on held-out items."""
    n, errors = whole_number("n", n, least=1), whole_number("errors", errors, least=0)
    delta = failure_chance("delta", delta)
    if errors > n:
        raise Error(f"errors is {errors}, which exceeds n = {n}. Count at most one per example.")
    value = 1.0 if errors == n else special.betainccinv(errors + 1, n - errors, delta)
    unseen = "they played no part in choosing the predictor"
    return stated("binomial bound", "error rate", value, 1, INDEPENDENT, unseen, delta=delta)


def price_of_a_nat(error: float, kl: float, *, n: int, delta: float, choices: int) -> float:
    """The rise in the error that would raise the kl bound as much as one more nat does."""
    error = min(max(error, 1 / n), 1 - 1 / n)
    risk = min(kl_bound(error, kl=kl, n=n, delta=delta, choices=choices).value, 1 - 0.5 / n)
    return 1 / (n * float(special.logit(risk) - special.logit(error)))
