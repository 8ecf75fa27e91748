"""What one transformation's audit keeps of each run of items, so that the items can go."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from orbitwise._audit.metrics import Classifier
from orbitwise._audit.result import Audited, ClassInvariance, WorstItem
from orbitwise._core.dataset import Dataset, first_views
from orbitwise._core.orbit import Orbit

_WORST_ITEMS = 10


class Tally(ABC):
    def __init__(self, orbit: Orbit, classifier: Classifier, names: Sequence[str]) -> None:
        self.orbit, self.classifier, self.names = orbit, classifier, names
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
