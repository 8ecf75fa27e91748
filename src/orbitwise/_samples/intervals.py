"""Intervals for means over items that come in related groups."""

import numpy as np
from scipy import special


def mean_interval(
    values: np.ndarray, groups: np.ndarray, confidence: float = 0.95
) -> tuple[float, float, float]:
    """The mean, and the ends of a t interval in which each group counts as one observation."""
    mean = float(values.mean())
    totals = np.bincount(np.unique(groups, return_inverse=True)[1], values - mean)
    count = len(totals)
    if count < 2:
        return mean, -np.inf, np.inf
    error = np.sqrt((totals**2).sum() * count / (count - 1)) / len(values)
    reach = float(special.stdtrit(count - 1, (1 + confidence) / 2) * error)
    return mean, mean - reach, mean + reach


def for_each_of(count: int, confidence: float = 0.95) -> float:
    """The confidence of each interval, so that all hold together (Bonferroni)."""
    return 1 - (1 - confidence) / max(1, count)
