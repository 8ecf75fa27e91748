"""One class for each item."""

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.modules import divergences
from orbitwise._core.targets.base import TensorTargets
from orbitwise._core.targets.objectives import (
    ExampleSampler,
    Move,
    Objective,
    Places,
    ProxyObjective,
)
from orbitwise._core.targets.tags import Tags

_MOST_COLUMNS = 256  # of more classes, only those in the sample get a column in the proxy model


class ClassObjective(Objective):
    wants, consistent = "one logit per class", "items whose views all get one class"
    averaging: ClassVar[dict[str, Any]] = {"over": "probabilities"}

    def accepts(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 1 and shape[0] >= self.outputs

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        labels = targets.to(outputs.device)
        return functional.cross_entropy(outputs.float(), labels, label_smoothing=smoothing)

    def item_scores(self, outputs: Iterable[Tensor], targets: Tensor) -> np.ndarray:
        return (torch.cat([batch.argmax(1) for batch in outputs]) == targets).numpy()

    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor]:
        expected = move(Tags(clean)).values  # swapping two classes swaps their columns
        return divergences(expected, moved), expected.argmax(1) == moved.argmax(1)


class SquaredClassObjective(ClassObjective):
    """As Lyle, Kwiatkowska and Gal (2019) train."""

    averaging: ClassVar[dict[str, Any]] = {"over": "outputs"}

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        wanted = functional.one_hot(targets.to(outputs.device), outputs.shape[1])
        return (outputs.float() - wanted).square().sum(1).mean() / 2


class Classes(TensorTargets):
    """N indices."""

    task, nouns, metric = "classification", ("class", "classes"), "accuracy"
    skill = "gets {score:.0%} right (chance: {chance:.0%})"
    is_default = gains_from_variety = True
    objective = ClassObjective

    def for_proxy(self, sampler: ExampleSampler) -> ProxyObjective:
        return ClassProxy(self.values.numpy(), sampler.classes, sampler.balance)


class ClassProxy(ProxyObjective):
    """Brier loss, with every class counting the same unless ``balance`` is off."""

    labels: np.ndarray

    def __init__(
        self, labels: np.ndarray, classes: int, balance: bool, places: Places | None = None
    ) -> None:
        labels, self.places = labels.astype(np.int64), places
        self._numbers = np.arange(classes) if classes <= _MOST_COLUMNS else np.unique(labels)
        self.labels = np.searchsorted(self._numbers, labels)
        super().__init__(Classes(torch.from_numpy(labels)))
        if balance and len(labels):
            weights = 1 / np.bincount(self.labels)[self.labels]
            self.weights = torch.from_numpy(weights / weights.mean())
        self.chance = float(np.bincount(self.labels, self.weights, 1).max() / max(1, len(labels)))

    @classmethod
    def at_points(cls, table: np.ndarray, sampler: ExampleSampler) -> "ClassProxy":
        """From rows of an item, x and y as shares, and a class, of which the last is "nothing"."""
        table = table[sampler.choose(table[:, 3])]
        places = Places.of(table[:, 0], table[:, 1:3])
        return cls(table[:, 3], sampler.classes + 1, sampler.balance, places)

    @property
    def numbers(self) -> np.ndarray:
        return self._numbers

    def calibrated(self, scores: Tensor) -> Tensor:
        """At the likeliest temperature, with no head start for large classes."""
        from scipy import optimize

        scores = scores + ((1 - self.weights[:, None]) * scores).mean(0)
        labels = torch.from_numpy(self.labels)

        def loss(sharpness: float) -> float:
            each = functional.cross_entropy(sharpness * scores, labels, reduction="none")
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
        return (values[:, None] == torch.from_numpy(self._numbers)).double()
