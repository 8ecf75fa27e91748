"""The audit of a classifier, gathered run by run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from orbitwise._audit.metrics import Classifier, OrbitScores, score_orbits
from orbitwise._audit.result import Audited, ClassInvariance
from orbitwise._audit.tally import Tally
from orbitwise._core.dataset import Dataset
from orbitwise._core.orbit import Orbit


class ClassTally(Tally):
    def __init__(self, orbit: Orbit, classifier: Classifier, names: Sequence[str]) -> None:
        super().__init__(orbit, classifier, names)
        self.scores: list[OrbitScores] = []
        self.labels: list[np.ndarray] = []

    def add(self, data: Dataset) -> None:
        self.scores.append(scores := score_orbits(self.classifier, data, self.orbit))
        self.labels += [] if data.y is None else [data.y.numpy()]

        def predicted(i: int) -> np.ndarray:
            found, counts = np.unique(scores.predictions[i], return_counts=True)
            return found[np.argsort(-counts, kind="stable")]

        self.keep_worst(data, scores.divergence, ~scores.consistent, predicted)

    def finish(self) -> tuple[Audited, float | None, np.ndarray | None]:
        scores = OrbitScores.join(self.scores)
        labels, consistent = np.concatenate(self.labels) if self.labels else None, scores.consistent

        def measures(rows: np.ndarray) -> dict[str, Any]:
            accuracies: list[float | None] = [None] * 3
            if labels is not None:
                right = scores.predictions[rows] == labels[rows, None]
                averaged = scores.averaged[rows] == labels[rows]
                accuracies = [float(hits.mean()) for hits in (right, right.all(1), averaged)]
            return self.measures(consistent[rows], scores.divergence[rows], accuracies)

        classes = [
            ClassInvariance(name=self.names[c], **measures(np.flatnonzero(labels == c)))
            for c in (() if labels is None else np.unique(labels))
        ]
        audited = self.audited(classes, measures(np.arange(len(consistent))))
        if labels is None:
            return audited, None, None
        hits = (scores.predictions[:, 0] == labels).astype(np.float64)
        return audited, float(hits.mean()), (scores.averaged == labels) - hits
