"""Paired comparisons of two outcomes on the same items."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from orbitwise._probe.probe import Outcome

NEGLIGIBLE = 0.015
"""An interval within this much of zero is called neutral."""

_MOST_CONFUSIONS = 5


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float

    @property
    def verdict(self) -> str:
        if self.low > 0:
            return "helps"
        if self.high < 0:
            return "harms"
        return "neutral" if max(-self.low, self.high) <= NEGLIGIBLE else "unknown"


def estimate(differences: np.ndarray, groups: np.ndarray, confidence: float = 0.95) -> Estimate:
    """The mean, with a t interval in which each group counts as one observation."""
    mean = float(differences.mean())
    totals = np.bincount(groups, differences - mean)
    count = len(totals)
    error = np.sqrt((totals**2).sum() * count / (count - 1)) / len(differences)
    reach = float(special.stdtrit(count - 1, (1 + confidence) / 2) * error)
    return Estimate(mean, mean - reach, mean + reach)


def beats_chance(outcome: Outcome, labels: np.ndarray, groups: np.ndarray) -> bool:
    """Whether the predictions agree with the labels more than unrelated predictions would."""
    predicted = outcome.beliefs.argmax(1)
    shares = np.bincount(labels, minlength=outcome.beliefs.shape[1]) / len(labels)
    return estimate((predicted == labels) - shares[predicted], groups, 0.999).low > 0


def confused_pairs(
    outcome: Outcome, baseline: Outcome, labels: np.ndarray
) -> list[tuple[int, int]]:
    """Pairs of classes that are taken for each other more than before, worst first."""
    classes = outcome.beliefs.shape[1]
    moved = np.zeros((classes, classes))
    np.add.at(moved, labels, outcome.beliefs - baseline.beliefs)
    sizes = np.bincount(labels, minlength=classes)
    items = np.triu(moved + moved.T, 1)
    share = items / np.maximum(sizes[:, None] + sizes, 1)
    first, second = np.nonzero((items >= 2) & (share >= 0.01))
    order = np.argsort(-share[first, second], kind="stable")[:_MOST_CONFUSIONS]
    return [(int(first[i]), int(second[i])) for i in order]
