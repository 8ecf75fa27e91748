"""What one cover proves about a class of invariant functions."""

from dataclasses import dataclass, replace

import numpy as np

from orbitwise._core.errors import Error, non_negative
from orbitwise._core.result import Record
from orbitwise.bounds import (
    Bound,
    cover_dudley,
    cover_slack,
    direct_bound,
    generalisation,
    orbit_bound,
)
from orbitwise.bounds._checks import failure_chance, positive


@dataclass(frozen=True, kw_only=True)
class CoverBounds(Record):
    """Bounds from one cover. They hold for the covered items alone, not for a larger set."""

    epsilon: float
    lipschitz: float
    output_bound: float
    slack: Bound
    """Theorem 3.4."""
    dudley: Bound
    """Lemma B.1."""
    orbits: Bound | None
    """Proposition 3.3; None unless every item is at distance 0 from its centre."""
    direct: Bound
    gap: Bound
    """Risk minus empirical risk, from the direct bound, for a 1-Lipschitz loss in [0, 1]."""


def check_bound_settings(lipschitz: float | None, output_bound: float | None, delta: float) -> None:
    failure_chance("--delta", delta)
    if (lipschitz is None) != (output_bound is None):
        raise Error("Bounds need both --lipschitz and --output-bound. Give the other one too.")
    if lipschitz is not None:
        non_negative("--lipschitz", lipschitz)
        positive("--output-bound", output_bound)


def cover_bounds(
    weights: np.ndarray,
    distances: np.ndarray,
    epsilon: float,
    lipschitz: float,
    output_bound: float,
    delta: float = 0.05,
) -> CoverBounds:
    direct = direct_bound(weights, distances, lipschitz=lipschitz, output_bound=output_bound)
    gap = generalisation(0, rademacher=direct, n=len(distances), delta=delta)
    smooth = "the loss is 1-Lipschitz in the function's one output"
    return CoverBounds(
        epsilon=epsilon,
        lipschitz=float(lipschitz),
        output_bound=float(output_bound),
        slack=cover_slack(weights, epsilon=epsilon, lipschitz=lipschitz),
        dudley=cover_dudley(
            weights, epsilon=epsilon, lipschitz=lipschitz, output_bound=output_bound
        ),
        orbits=None if np.any(distances) else orbit_bound(weights, output_bound=output_bound),
        direct=direct,
        gap=replace(
            gap, quantity="risk minus empirical risk", assumptions=(*gap.assumptions, smooth)
        ),
    )
