"""How predictions of targets are judged: those of ``rank``'s proxy model, and a network's."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from orbitwise._core.targets.relabelling import Relabelling

Move = Callable[[Any], Any]
"""What one draw for each item of a batch does to their targets, of whatever kind."""


class Places(NamedTuple):
    """Points in a batch of images."""

    owners: Tensor
    """The image of each."""
    shares: Tensor
    """x and y, as shares of the width and the height."""

    @classmethod
    def of(cls, owners: np.ndarray, shares: np.ndarray) -> "Places":
        return cls(torch.tensor(owners).long(), torch.tensor(shares).float())


@dataclass(frozen=True, kw_only=True)
class ExampleSampler:
    """All that a kind of target needs to choose the proxy model's examples."""

    classes: int
    sides: np.ndarray
    """The images' width and height."""
    rng: np.random.Generator
    balance: bool
    """Whether every class counts the same, or every example."""
    most_points: int
    most_items: int
    """The most images that those points lie in."""

    def choose(self, labels: np.ndarray) -> np.ndarray:
        """Ascending indices into the labels of some points. A small class gives all that it has."""
        left, chosen, pools = self.most_points, [np.zeros(0, np.int64)], [np.arange(len(labels))]
        if self.balance:
            pools = [np.flatnonzero(labels == c) for c in np.unique(labels)]
        for done, pool in enumerate(sorted(pools, key=lambda pool: (len(pool), *pool[:1]))):
            count = min(len(pool), left // (len(pools) - done))
            chosen.append(self.rng.choice(pool, count, replace=False))
            left -= count
        return np.sort(np.concatenate(chosen))


class ProxyObjective(ABC):
    """One target for each example. Regression fits them, centred, as columns of numbers."""

    places: Places | None = None
    """Where the examples lie, unless they are whole items."""
    labels: np.ndarray | None = None
    """The column of each example's class, where it has exactly one."""
    has_signs = False
    """Whether a relabelling may negate a column."""
    chance = 0.0
    """The skill of a model that ignores the item."""

    def __init__(self, given: Any) -> None:
        self.given = given
        self.weights = torch.ones(len(given.values), dtype=torch.float64)
        self.values = self._columns(given.values)
        self.targets = self.values - self.values.mean(0)

    def relabelled(self, relabelling: Relabelling) -> Tensor:
        """The targets of the mirrored examples, on the same scale as ``targets``."""
        changed = self.given.relabelled(relabelling, torch.ones(len(self.values), dtype=torch.bool))
        return self._columns(changed.values) - self.values.mean(0)

    @property
    def numbers(self) -> np.ndarray:
        """The class, tag or number that each column stands for, ascending."""
        return np.arange(self.values.shape[1])

    @property
    def members(self) -> np.ndarray:
        """columns×examples: which examples each class or tag has."""
        return self.values.T.numpy() > 0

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
        agreement = self.targets * (predictions - predictions.mean(0))
        # Calibration keeps the columns that agree by chance and flattens the others, which adds
        # √(π/2) standard errors for each. Alone, a column's one-sided test allows for that.
        errors, columns = agreement.std(0).sum() / len(agreement) ** 0.5, agreement.shape[1]
        return (agreement.sum(1) - (np.pi / 2) ** 0.5 * errors * (1 - 1 / columns)).numpy()

    def _columns(self, values: Tensor) -> Tensor:
        return values.double()


class Objective(ABC):
    """A network's head, loss and metric. It is fitted to the training items' targets."""

    wants: ClassVar[str]
    """What a user's module must return."""
    schedule: ClassVar[str | None] = None
    """For a network trained from scratch, in place of that network's own."""
    averaging: ClassVar[dict[str, Any]] = {"over": "outputs"}
    """Arguments for ``average``."""
    pixels: ClassVar[int | None] = None
    """The most in an image that is kept as it is, where 32×32 would lose the targets."""
    largest_gain: ClassVar[float] = 1.0
    methods: ClassVar[tuple[str, ...]] = ("augment", "regularise", "average")
    takes_logits: ClassVar[bool] = True
    consistent: ClassVar[str]
    """What audit's consistency counts, in words."""

    def __init__(self, values: Any, outputs: int) -> None:
        self.values, self.outputs = values, outputs

    @staticmethod
    def obstacle(targets: Any) -> str | None:
        """Why such items can neither teach nor test anything, or None if they can."""
        return None

    @staticmethod
    def head_width(outputs: int) -> int:
        """The values that a built-in network's head gives for so many classes or columns."""
        return outputs

    @staticmethod
    def last_layers(outputs: int) -> dict[str, nn.Module]:
        """Those that follow the head, by the names that model files know them by."""
        return {}

    def start(self, network: Any) -> None:  # noqa: B027 (most heads need nothing)
        """Set up the fresh head."""

    def accepts(self, shape: tuple[int, ...]) -> bool:
        """Whether a user's module may return this for one item."""
        return shape == (self.outputs,)

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Any, smoothing: float) -> Tensor:
        """The mean over a batch."""

    @abstractmethod
    def item_scores(self, outputs: Iterable[Tensor], targets: Any) -> np.ndarray:
        """From batches of outputs, a value for each item. Their mean is the metric."""

    @abstractmethod
    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor]:
        """How far the outputs for moved items are from those for the clean ones, moved as targets.

        For each item: a divergence, and the share of its decisions that agree.
        """

    def wavering(self, outputs: Tensor) -> Tensor:
        """From the outputs for one item's views, the classes or columns that change most."""
        return outputs.std(0, correction=0).argsort(descending=True)


def jackknife(metric: Callable[[Tensor], Tensor], items: int) -> np.ndarray:
    """For a metric that takes a weight for each item: values whose mean is the metric, and whose
    spread gives its standard error. For an accuracy they would be the hits (Jaeckel, 1972)."""
    with torch.enable_grad():
        weights = torch.ones(items, dtype=torch.float64, requires_grad=True)
        value = metric(weights)
        (slopes,) = torch.autograd.grad(value, weights)
    return (value.detach() + items * slopes).numpy()
