"""The gap between two sets of statistics, beyond what another mix of classes explains.

It is Hotelling's distance from the field's mean to the nearest mixture of the classes' means.
"""

import numpy as np
from scipy import optimize

from orbitwise._core.dataset import Rows

_SHRINKAGE = 0.1  # added to each variance, where the training images' own are about 1
_NULL_DRAWS, _DEVIATIONS = 60, 3.5
_FEWEST_OF_A_CLASS = 8  # for a step's effect on that class to count apart from the others'


class Gap:
    def __init__(self, training: np.ndarray, labels: Rows, field: np.ndarray) -> None:
        self.training, self.field = training, field
        self.labels = np.unique(labels, return_inverse=True)[1]
        self.counts = np.bincount(self.labels)
        self.means = self._by_class(training, self.labels)
        within = training - self.means[self.labels]
        scatter = within.T @ within / max(1, len(within) - len(self.counts)) + np.cov(field.T)
        variances, axes = np.linalg.eigh(scatter / 2 + _SHRINKAGE * np.eye(len(scatter)))
        self.whitening = axes / np.sqrt(variances)
        self.mix, residual = self.residual(0)
        self.size = float(residual @ residual)
        self.unit = 1 / len(field) + float(self.mix**2 @ (1 / self.counts))
        """What chance adds to the gap along any one direction."""

    def residual(self, change: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
        """The best mix of the classes once their means have changed so, and what it leaves."""
        apart = (self.field.mean(0) - self.means - change) @ self.whitening
        # Weights that sum to 1 are the least-squares ones with that sum as a further row, scaled.
        rows = np.vstack((apart.T, np.ones(len(apart))))
        weights = optimize.nnls(rows, np.eye(len(rows))[-1], maxiter=100 * len(apart))[0]
        return weights / weights.sum(), weights @ apart / weights.sum()

    def left(self, change: np.ndarray | float) -> float:
        residual = self.residual(change)[1]
        return float(residual @ residual)

    def change(self, rows: Rows, changed: np.ndarray) -> np.ndarray:
        """Of each class's mean, from the statistics of those training images after some steps."""
        moves, labels = changed - self.training[rows], self.labels[rows]
        is_known = np.bincount(labels, minlength=len(self.counts)) >= _FEWEST_OF_A_CLASS
        return np.where(is_known[:, None], self._by_class(moves, labels), moves.mean(0))

    def by_chance(self, rng: np.random.Generator) -> tuple[float, float]:
        """The usual gap where nothing differs, and one that is hardly ever passed.

        Training images, drawn in the field's mix of classes, stand in for the field.
        """
        odds = (self.mix / self.counts)[self.labels] + 1e-12
        odds /= odds.sum()
        count = int(np.clip(1 / (3 * odds @ odds), 2, len(self.field)))
        found = []
        for _ in range(_NULL_DRAWS):
            held = np.isin(np.arange(len(odds)), rng.choice(len(odds), count, False, odds))
            gap = Gap(self.training[~held], self.labels[~held], self.training[held])
            found.append(gap.size / gap.unit * self.unit)
        return float(np.mean(found)), float(np.mean(found) + _DEVIATIONS * np.std(found))

    def _by_class(self, values: np.ndarray, labels: Rows) -> np.ndarray:
        members = labels == np.arange(len(self.counts))[:, None]
        return members @ values / np.maximum(members.sum(1, keepdims=True), 1)
