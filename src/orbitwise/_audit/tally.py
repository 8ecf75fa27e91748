"""What a transformation's audit keeps of each run of items, and whether averaging pays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from orbitwise._audit.result import Audited, ClassInvariance, WorstItem
from orbitwise._audit.runner import ModelRunner
from orbitwise._core.dataset import Dataset, first_views
from orbitwise._core.orbit import Orbit
from orbitwise._samples.intervals import for_each_of, mean_interval

_WORST_ITEMS = 10


class AuditTally(ABC):
    def __init__(self, orbit: Orbit, runner: ModelRunner, names: Sequence[str]) -> None:
        self.orbit, self.runner, self.names = orbit, runner, names
        self.worst: list[WorstItem] = []

    @abstractmethod
    def add(self, data: Dataset) -> None:
        """Run the model on every view of these items."""

    @abstractmethod
    def finish(self) -> tuple[Audited, float | None, np.ndarray | None]:
        """Also the clean accuracy, and each item's share in the gain from averaging."""

    def keep_worst(
        self,
        data: Dataset,
        divergence: np.ndarray,
        wavers: np.ndarray,
        predicted: Callable[[int], np.ndarray],
    ) -> None:
        rows = np.flatnonzero(wavers)
        for i in rows[np.argsort(-divergence[rows], kind="stable")[:_WORST_ITEMS]]:
            item = WorstItem(
                picture=first_views(data)[i].numpy().copy(),
                row=int(data.rows[i]),
                file=None if data.files is None else data.files[i],
                label=None if data.y is None else self.names[int(data.y[i])],
                invariance_loss=float(divergence[i]),
                predictions=tuple(self.names[c] for c in predicted(i)),
            )
            self.worst.append(item)
        self.worst = sorted(self.worst, key=lambda item: -item.invariance_loss)[:_WORST_ITEMS]

    @staticmethod
    def measures(
        consistency: np.ndarray, divergence: np.ndarray, accuracies: Sequence[float | None]
    ) -> dict[str, Any]:
        keys = ("mean_accuracy", "worst_case_accuracy", "averaged_accuracy")
        return {
            "items": len(consistency),
            "consistency": float(consistency.mean()),
            "invariance_loss": float(divergence.mean()),
            **dict(zip(keys, accuracies, strict=True)),
        }

    def audited(self, classes: Sequence[ClassInvariance], measures: dict[str, Any]) -> Audited:
        return Audited(
            transform=self.orbit.transformation.spec,
            views=self.orbit.size,
            whole_orbit=self.orbit.whole,
            classes=tuple(classes),
            worst=tuple(self.worst),
            **measures,
        )


def with_gain(
    candidate: Audited, gains: np.ndarray | None, groups: np.ndarray, most: float
) -> Audited:
    """``gains`` has a value for each item, and their mean is the gain, of ``most`` at the most."""
    if gains is None:
        return replace(candidate, cost=candidate.views)
    mean, low, high = mean_interval(gains, groups)
    interval = max(low, -most), min(high, most)
    return replace(candidate, averaged_gain=mean, averaged_interval=interval, cost=candidate.views)


def worth_averaging(
    candidates: Sequence[Audited], gains: Sequence[np.ndarray | None], groups: np.ndarray
) -> str:
    tried = [
        (c, g) for c, g in zip(candidates, gains, strict=True) if g is not None and c.views > 1
    ]
    confidence = for_each_of(len(tried))
    clear = [(c, g) for c, g in tried if mean_interval(g, groups, confidence)[1] > 0]
    if not clear:
        return "none"
    best = max((g for _, g in clear), key=np.mean)
    fair = [(c, g) for c, g in clear if mean_interval(best - g, groups)[1] <= 0]
    return min(fair, key=lambda entry: (entry[0].views, -entry[1].mean()))[0].transform


@dataclass(frozen=True)
class AuditSetup:
    tally: Callable[[Orbit], AuditTally]
    matched: Callable[[Dataset], Dataset]
    """A run of items, with its classes numbered as the outputs are."""
    facts: Sequence[str] = ()
    warnings: Sequence[str] = ()
    doubt: str | None = None


def output_names(known: Sequence[str], outputs: int) -> list[str]:
    return [*known, *map(str, range(len(known), outputs))]
