"""What the proxy model predicts, and how a prediction is judged: classes, tags or numbers."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from scipy import optimize
from torch import Tensor
from torch.nn import functional

from orbitwise._core.targets import Classes, Numbers, Relabelling, Tags
from orbitwise._rank.effects import class_weights


class Objective(ABC):
    """One target for each example. Regression fits them, centred, as columns of numbers."""

    labels: np.ndarray | None = None
    """Each example's class, where it has exactly one."""
    has_signs = False
    """Whether a relabelling may negate a column."""

    def __init__(self, given: Classes | Tags | Numbers) -> None:
        self.given = given
        self.weights = torch.ones(len(given.values), dtype=torch.float64)
        self.values = self._columns(given.values)
        self.targets = self.values - self.values.mean(0)

    def relabelled(self, relabelling: Relabelling) -> Tensor:
        """The targets of the mirrored examples, on the same scale as ``targets``."""
        changed = self.given.relabelled(relabelling, torch.ones(len(self.values), dtype=torch.bool))
        return self._columns(changed.values) - self.values.mean(0)

    @property
    def members(self) -> np.ndarray:
        """columns×examples: which examples each class or tag has."""
        return self.values.T.numpy() > 0

    @property
    @abstractmethod
    def chance(self) -> float:
        """The skill of a model that ignores the item."""

    @abstractmethod
    def calibrated(self, scores: Tensor) -> Tensor:
        """Probabilities or numbers, from the regression's left-out scores."""

    @abstractmethod
    def losses(self, predictions: Tensor) -> Tensor:
        """For each example, weighted."""

    @abstractmethod
    def skill(self, predictions: Tensor) -> float:
        """Accuracy, mean AP or R²."""

    def evidence(self, predictions: Tensor) -> np.ndarray:
        """Per example. The mean is above 0 if predictions agree with targets beyond chance."""
        return (self.targets * (predictions - predictions.mean(0))).sum(1).numpy()

    def _columns(self, values: Tensor) -> Tensor:
        return values.double()


class OneClass(Objective):
    """Brier loss, with every class counting the same unless ``balance`` is off."""

    labels: np.ndarray

    def __init__(self, given: Classes, classes: int, balance: bool) -> None:
        self.classes, self.labels = classes, given.values.numpy()
        super().__init__(given)
        if balance:
            self.weights = torch.from_numpy(class_weights(self.labels))

    @property
    def chance(self) -> float:
        return float(np.bincount(self.labels, self.weights).max() / len(self.labels))

    def calibrated(self, scores: Tensor) -> Tensor:
        """At the likeliest temperature, with no head start for large classes."""
        scores = scores + ((1 - self.weights[:, None]) * scores).mean(0)

        def loss(sharpness: float) -> float:
            each = functional.cross_entropy(sharpness * scores, self.given.values, reduction="none")
            return float(self.weights @ each)

        best = optimize.minimize_scalar(loss, bounds=(0, 100), method="bounded")
        return (best.x * scores).softmax(1)

    def losses(self, predictions: Tensor) -> Tensor:
        return self.weights * (predictions - self.values).square().sum(1)

    def hits(self, predictions: Tensor) -> np.ndarray:
        return (predictions.argmax(1).numpy() == self.labels).astype(np.float64)

    def skill(self, predictions: Tensor) -> float:
        return float(np.average(self.hits(predictions), weights=self.weights))

    def evidence(self, predictions: Tensor) -> np.ndarray:
        shares = self.values.mean(0)[predictions.argmax(1)]
        return self.hits(predictions) - shares.numpy()

    def _columns(self, values: Tensor) -> Tensor:
        return functional.one_hot(values, self.classes).double()


class ManyTags(Objective):
    """The mean Brier loss of the tags. With ``balance``, each is as often present as absent."""

    def __init__(self, given: Tags, balance: bool) -> None:
        super().__init__(given)
        share = self.values.mean(0)
        self.varies = (share > 0) & (share < 1)
        self.prior = torch.full_like(share, 0.5) if balance else share
        present, absent = self.prior / share, (1 - self.prior) / (1 - share)
        self.cell_weights = torch.where(self.values > 0, present, absent) * self.varies

    @property
    def chance(self) -> float:
        return float(self.values.mean(0)[self.varies].mean())

    def calibrated(self, scores: Tensor) -> Tensor:
        """By each tag's linear discriminant."""
        has, lacks = self.values, 1 - self.values
        high, low = ((s * scores).sum(0) / s.sum(0).clamp(min=1) for s in (has, lacks))
        variance = (scores - has * high - lacks * low).square().mean(0) + 1e-12
        slope = (high - low).clamp(min=0) / variance
        return (slope * (scores - (high + low) / 2) + self.prior.logit()).sigmoid()

    def losses(self, predictions: Tensor) -> Tensor:
        errors = self.cell_weights * (predictions - self.values).square()
        return 2 * errors.sum(1) / self.varies.sum()

    def skill(self, predictions: Tensor) -> float:
        right = self.values.gather(0, predictions.argsort(0, descending=True))[:, self.varies]
        precision = right.cumsum(0) / torch.arange(1, len(right) + 1)[:, None]
        return float(((right * precision).sum(0) / right.sum(0)).mean())


class Quantities(Objective):
    """Squared error, as a share of each column's variance. A gain is a rise in R²."""

    has_signs = True

    def __init__(self, given: Numbers) -> None:
        deviation = given.values.double().std(0, correction=0)
        self.varies = deviation > 0
        self.unit = torch.where(self.varies, deviation, 1)
        super().__init__(given)

    @property
    def members(self) -> np.ndarray:
        return np.zeros((0, len(self.values)), bool)

    @property
    def chance(self) -> float:
        return 0.0

    def calibrated(self, scores: Tensor) -> Tensor:
        slope = (scores * self.targets).sum(0) / (scores.square().sum(0) + 1e-12)
        return scores * slope.clamp(min=0)

    def losses(self, predictions: Tensor) -> Tensor:
        return (predictions - self.targets)[:, self.varies].square().mean(1)

    def skill(self, predictions: Tensor) -> float:
        return 1 - float(self.losses(predictions).mean())

    def _columns(self, values: Tensor) -> Tensor:
        return values.double() / self.unit
