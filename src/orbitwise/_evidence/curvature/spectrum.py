"""Eigenvalues of the curvature, and what they cost in evidence."""

import math
from dataclasses import dataclass

import numpy as np

VARIANCE_RANGE = (1e-6, 1e4)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """Of the summed negative log-likelihood. Negative eigenvalues count as zero."""

    values: np.ndarray
    probes: tuple[tuple[np.ndarray, np.ndarray], ...] = ()
    """Independent quadrature rules, as nodes and weights, for the eigenvalues left out."""

    def log_determinant(self, variance: float) -> float:
        """Σ ln(1 + σ²h): the posterior's precision against the prior's."""
        return float(np.log1p(variance * self.values.clip(0)).sum()) + self.omitted(variance)[0]

    def omitted(self, variance: float) -> tuple[float, float]:
        """The part of that which is estimated, and its standard error."""
        if not self.probes:
            return 0.0, 0.0
        each = [weights @ np.log1p(variance * nodes.clip(0)) for nodes, weights in self.probes]
        return float(np.mean(each)), float(np.std(each, ddof=1) / math.sqrt(len(each)))

    def is_indefinite(self) -> bool:
        every = np.concatenate([self.values, *(nodes for nodes, _ in self.probes)])
        return bool(every.min() < -1e-4 * np.abs(every).max())

    def best_variance(self, squared_norm: float) -> float:
        """The prior variance with the most evidence, for fixed weights (MacKay 1992)."""
        from scipy import optimize

        def cost(log_variance: float) -> float:  # convex
            variance = math.exp(log_variance)
            return squared_norm / variance + self.log_determinant(variance)

        found = optimize.minimize_scalar(cost, bounds=np.log(VARIANCE_RANGE), method="bounded")
        return math.exp(found.x)


def is_at_edge(variance: float) -> bool:
    return not 1.01 * VARIANCE_RANGE[0] < variance < VARIANCE_RANGE[1] / 1.01
