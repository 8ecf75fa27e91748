"""What a sample cover says about the complexity of an invariant class (Zhu et al. 2021)."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from orbitwise._core.errors import Error, non_negative
from orbitwise.bounds._bound import Bound, stated
from orbitwise.bounds._checks import Floats, finite_array, positive
from orbitwise.bounds._rademacher import COMPLEXITY, bounded_by, dudley

INVARIANT = "every function of the class is exactly constant on each orbit"


class CoverLike(Protocol):
    """One of the ``covers`` in a result of :func:`orbitwise.cover`."""

    @property
    def epsilon(self) -> float: ...
    @property
    def weights(self) -> np.ndarray: ...
    @property
    def distances(self) -> np.ndarray: ...


def cover_slack(weights: ArrayLike, *, epsilon: float, lipschitz: float) -> Bound:
    """How far a function can change when each item is replaced by its centre in a cover.

    This is Theorem 3.4 of Zhu et al.: t = κε√(1 − m/n), for which M(τ + t, sample) ≤ M(τ, weighted
    centres). ``weights`` counts the items of each centre.

    >>> round(cover_slack([65] + [1] * 35, epsilon=0.1, lipschitz=1).value, 6)
    0.08
    """
    cells, epsilon = _cells(weights), non_negative("epsilon", epsilon)
    value = non_negative("lipschitz", lipschitz) * epsilon * math.sqrt(1 - len(cells) / cells.sum())
    quantity = "L2 distance from a function to its values at the centres"
    assumptions = INVARIANT, _lipschitz(lipschitz)
    return stated("Theorem 3.4", quantity, value, math.inf, *assumptions, epsilon=epsilon)


def cover_dudley(
    weights: ArrayLike,
    *,
    epsilon: float,
    lipschitz: float,
    output_bound: float,
    log_covering: Callable[[float], float] | None = None,
    alpha: float | None = None,
) -> Bound:
    """Bound the Rademacher complexity by Dudley's integral over a cover's weighted centres.

    This is Lemma B.1 of Zhu et al., which adds four times :func:`cover_slack` to the integral.
    ``log_covering`` is ln M(τ) on the centres; by default, that of all bounded functions.
    """
    cells, top = _cells(weights), positive("output_bound", output_bound)
    slack = cover_slack(cells, epsilon=epsilon, lipschitz=lipschitz)
    entropy = log_covering or _entropy_of_bounded_functions(cells, top)
    integral = dudley(entropy, n=int(cells.sum()), output_bound=top, alpha=alpha)
    assumptions = *slack.assumptions, *(integral.assumptions if log_covering else [bounded_by(top)])
    value = 4 * slack.value + integral.value
    return stated("Lemma B.1", COMPLEXITY, value, top, *assumptions, epsilon=slack.epsilon)


def orbit_bound(weights: ArrayLike, *, output_bound: float) -> Bound:
    """Bound the Rademacher complexity by 24B√(m/n), for n items that lie in m orbits.

    This is Proposition 3.3 of Zhu et al. ``weights`` are those of a cover of radius 0.

    >>> orbit_bound([576], output_bound=1).value
    1.0
    """
    cells, top = _cells(weights), positive("output_bound", output_bound)
    value = 24 * top * math.sqrt(len(cells) / cells.sum())
    assumptions = INVARIANT, bounded_by(top), "the cover has radius 0"
    return stated("Proposition 3.3", COMPLEXITY, value, top, *assumptions, epsilon=0.0)


def direct_bound(
    weights: ArrayLike, distances: ArrayLike, *, lipschitz: float, output_bound: float
) -> Bound:
    """Bound the Rademacher complexity of invariant functions directly from one cover.

    The bound is (B Σ a(pⱼ) + κ Σ rᵢ)/n, where a(p) is the mean size of a sum of p random signs.
    ``weights`` are the cells' sizes p, and ``distances`` each item's distance r to its centre. At
    radius 0 this is the exact complexity of all bounded invariant functions.

    >>> round(direct_bound([3, 2, 1], [0] * 6, lipschitz=0, output_bound=1).value, 6)
    0.583333
    """
    cells, top = _cells(weights), positive("output_bound", output_bound)
    reach, lipschitz = finite_array("distances", distances, 1), non_negative("lipschitz", lipschitz)
    if len(reach) != cells.sum() or reach.min() < 0:
        raise Error(
            f"distances must hold one number of at least 0 for each of the {cells.sum():.0f} items "
            "that the weights count. Take both from one cover."
        )
    odd = 2 * np.ceil(cells / 2) - 1  # a(2k) = a(2k − 1)
    walks = np.where(odd == 1, 1, 2 / math.sqrt(math.pi) * special.poch((odd + 1) / 2, 0.5))
    value = top * (walks.sum() / len(reach)) + lipschitz * reach.mean()
    assumptions = INVARIANT, bounded_by(top), *([_lipschitz(lipschitz)] if reach.any() else [])
    return stated("direct bound", COMPLEXITY, value, top, *assumptions, epsilon=float(reach.max()))


def least_direct_bound(
    covers: Iterable[CoverLike], *, lipschitz: float, output_bound: float
) -> Bound:
    """The least direct bound over covers of one sample. Its ``epsilon`` names the winner.

    The choice costs nothing, since every cover bounds the same number.
    """
    listed = list(covers)
    if len({len(cover.distances) for cover in listed}) != 1:
        raise Error("covers must be one or more covers of one sample, as result[spec].covers is.")
    bounds = (
        replace(
            direct_bound(c.weights, c.distances, lipschitz=lipschitz, output_bound=output_bound),
            epsilon=c.epsilon,
        )
        for c in listed
    )
    return min(bounds, key=float)


def _entropy_of_bounded_functions(cells: Floats, top: float) -> Callable[[float], float]:
    """Round each centre's value to a grid: one for all, or a finer one where the cell is heavy."""
    sizes, counts = np.unique(cells, return_counts=True)
    fineness = np.sqrt(sizes / cells.mean())

    def entropy(radius: float) -> float:
        weighted = counts @ np.log(np.ceil(top * fineness / radius))
        return min(float(weighted), len(cells) * math.log(math.ceil(top / radius)))

    return entropy


def _cells(weights: ArrayLike) -> Floats:
    cells = finite_array("weights", weights, 1)
    if cells.min() < 1 or (cells != cells.round()).any():
        raise Error("weights must count the items in each cell: whole numbers of at least 1.")
    return cells


def _lipschitz(constant: float) -> str:
    return (
        f"{constant:g} is a proven Lipschitz constant of the whole class "
        "(an observed gradient norm is only a lower bound on one)"
    )
