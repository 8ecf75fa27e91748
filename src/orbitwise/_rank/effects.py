"""What paired, per-item gains say: intervals, verdicts and confused classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from orbitwise._rank.settings import SETTINGS
from orbitwise._samples.intervals import for_each_of, mean_interval

_MOST_CONFUSIONS = 20


@dataclass(frozen=True)
class Outcome:
    gains: np.ndarray
    """Per example, the fall in leave-one-out loss."""
    probabilities: np.ndarray
    """Leave-one-out probabilities or numbers, examples×classes, with the transformation."""
    plain_probabilities: np.ndarray
    """And without."""


@dataclass(frozen=True)
class Estimate:
    mean: float
    low: float
    high: float
    blind_spot: str | None = None
    """Why the interval reaches down further than the sample alone would take it."""

    @property
    def verdict(self) -> str:
        reach = max(-self.low, self.high)
        if reach > SETTINGS.negligible and (self.low > 0 or self.high < 0):
            return "helps" if self.low > 0 else "harms"
        return "neutral" if reach <= SETTINGS.small else "unknown"


@dataclass(frozen=True)
class Confusion:
    first: int
    second: int
    share: float
    """The probability that moved from these classes to each other, per item of theirs."""


def estimate(differences: np.ndarray, groups: np.ndarray, confidence: float = 0.95) -> Estimate:
    return Estimate(*mean_interval(differences, groups, confidence))


def allowing_for_many(all_differences: Sequence[np.ndarray], groups: np.ndarray) -> float:
    """The confidence for each interval of a table, by Benjamini and Yekutieli (2005).

    Of the intervals that then exclude 0, about 5% at most are expected to miss the truth. Where
    nothing has an effect this is Bonferroni's level, and each clear effect relaxes it.
    """
    count = len(all_differences)
    for clear in range(count, 1, -1):
        confidence = 1 - 0.05 * clear / count
        found = (estimate(differences, groups, confidence) for differences in all_differences)
        if sum(e.verdict in ("helps", "harms") for e in found) >= clear:
            return confidence
    return for_each_of(count)


def confusions(outcome: Outcome, labels: np.ndarray, groups: np.ndarray) -> list[Confusion]:
    """Pairs of classes that merge: each is clearly more often taken for the other. Worst first."""
    change = outcome.probabilities - outcome.plain_probabilities
    classes = change.shape[1]
    moved, before = (_by_class(values, labels) for values in (change, outcome.plain_probabilities))
    is_mutual = np.minimum(moved, moved.T) >= SETTINGS.merged / 2
    is_new = moved + moved.T >= SETTINGS.merged_ratio * (before + before.T)
    share = (moved + moved.T) / 2 * is_mutual * is_new
    np.fill_diagonal(share, 0)
    # A merger makes the model less sure of everything, so its classes' lesser trades are echoes.
    most = share.max(1)
    share = np.triu(share * (2 * share >= np.maximum(most, most[:, None])), 1)
    found = []
    for flat in np.argsort(-share, axis=None, kind="stable")[:_MOST_CONFUSIONS]:
        first, second = divmod(int(flat), classes)
        if share[first, second] < SETTINGS.merged:
            break
        rows = np.flatnonzero((labels == first) | (labels == second))
        to_other = change[rows, first + second - labels[rows]]
        if estimate(to_other, groups[rows], for_each_of(classes, SETTINGS.merger)).low > 0:
            found.append(Confusion(first, second, float(share[first, second])))
    return found


def most_confused(outcome: Outcome, labels: np.ndarray) -> list[Confusion]:
    """Where a step harms and no pair merges: the few pairs that newly trade the most."""
    moved = _by_class(outcome.probabilities - outcome.plain_probabilities, labels)
    share = np.triu((moved + moved.T) / 2 * (np.minimum(moved, moved.T) > 0), 1)
    pairs = (divmod(int(at), len(share)) for at in np.argsort(-share, axis=None, kind="stable")[:3])
    return [
        Confusion(*pair, float(share[pair])) for pair in pairs if share[pair] >= SETTINGS.merged / 2
    ]


def _by_class(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    table = np.zeros((values.shape[1],) * 2)
    np.add.at(table, labels, values / np.bincount(labels)[labels, None])
    return table


def harmed_classes(gains: np.ndarray, members: np.ndarray, groups: np.ndarray) -> list[int]:
    """Those that clearly lose more than a little, with all tested together. The worst is first."""
    present = np.flatnonzero(members.any(1)).tolist()
    confidence = for_each_of(len(present))
    found = {c: estimate(gains[members[c]], groups[members[c]], confidence) for c in present}
    return sorted(
        (c for c in present if found[c].high < -SETTINGS.small), key=lambda c: found[c].mean
    )
