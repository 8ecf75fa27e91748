"""What training does for each kind of target: its network, its loss and its metric."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from orbitwise._core.dataset import Dataset, targets_of
from orbitwise._core.errors import Error
from orbitwise._core.targets import IGNORE, Classes, Masks, Numbers, Tags, Targets, metrics
from orbitwise._models.architectures import Units
from orbitwise._train.losses import divergences, fit_loss

_MOST_CLASS_WEIGHT = 10.0  # times the commonest class's: a few stray pixels must not take over

Move = Callable[[Targets], Targets]
"""What one draw for each item of a batch does to their targets."""


def table_of(targets: Targets | None) -> Tensor:
    """One row for each item."""
    assert isinstance(targets, Classes | Tags | Numbers | Masks)
    return targets.values


class Objective(ABC):
    """Fitted to the training items, and used for any others."""

    metric: ClassVar[str]
    schedule: ClassVar[str | None] = None
    """For a network trained from scratch, in place of that network's own."""
    wants: ClassVar[str]
    """What a user's module must return."""
    averaging: ClassVar[dict[str, Any]] = {"over": "outputs"}
    """Arguments for ``average``."""
    pixels: ClassVar[int | None] = None
    """The most in an image that is kept as it is, where 32×32 would lose the targets."""
    largest_gain: ClassVar[float] = 1.0

    def __init__(self, data: Dataset) -> None:
        self.outputs, self.values = len(data.classes), table_of(targets_of(data))

    @staticmethod
    def obstacle(targets: Tensor) -> str | None:
        """Why such items can neither teach nor test anything, or None if they can."""
        return None

    def start(self, network: nn.Sequential) -> None:  # noqa: B027 (most heads need nothing)
        """Set up the fresh head."""

    def accepts(self, shape: tuple[int, ...]) -> bool:
        """Whether a user's module may return this for one item."""
        return shape == (self.outputs,)

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        """The mean over a batch."""

    @abstractmethod
    def credits(self, outputs: Iterable[Tensor], targets: Tensor) -> np.ndarray:
        """From batches of outputs, a value for each item. Their mean is the metric."""

    @abstractmethod
    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor | None]:
        """How far the outputs for moved items are from those for the clean ones, moved as targets.

        For each item: a divergence, and the share of its decisions that agree, if it has any.
        """


class Classifying(Objective):
    metric, wants = "accuracy", "one logit per class"
    averaging: ClassVar[dict[str, Any]] = {"over": "probabilities"}

    def accepts(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 1 and shape[0] >= self.outputs

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return fit_loss(outputs, targets, squared=False, smoothing=smoothing)

    def credits(self, outputs: Iterable[Tensor], targets: Tensor) -> np.ndarray:
        return (torch.cat([batch.argmax(1) for batch in outputs]) == targets).numpy()

    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor | None]:
        was = table_of(move(Tags(clean)))  # swapping two classes swaps their columns
        return divergences(was, moved), was.argmax(1) == moved.argmax(1)


class ClassifyingBySquares(Classifying):
    """As Lyle, Kwiatkowska and Gal (2019) train."""

    averaging: ClassVar[dict[str, Any]] = {"over": "outputs"}

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return fit_loss(outputs, targets, squared=True)


class Tagging(Objective):
    metric, wants, schedule = "mean AP", "one logit per tag", "adam"

    @staticmethod
    def obstacle(targets: Tensor) -> str | None:
        return None if targets.any() else "have no tags"

    def start(self, network: nn.Sequential) -> None:
        """At each tag's frequency: most are rare, and the first steps would only learn that."""
        _start_at(network, ((self.values.sum(0) + 0.5) / (len(self.values) + 1)).logit())

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return functional.binary_cross_entropy_with_logits(outputs.float(), targets.float())

    def credits(self, outputs: Iterable[Tensor], targets: Tensor) -> np.ndarray:
        metric = partial(metrics.mean_average_precision, torch.cat(list(outputs)), targets)
        return metrics.item_credits(metric, len(targets))

    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor | None]:
        was = table_of(move(Tags(clean)))
        each = divergences(was[..., None], moved[..., None])
        return each.mean(1), ((was > 0) == (moved > 0)).all(1)


class Regressing(Objective):
    """Outputs are in the targets' units, and errors are measured in their deviations."""

    metric, wants, schedule = "R²", "one value per column", "adam"
    largest_gain = math.inf

    @staticmethod
    def obstacle(targets: Tensor) -> str | None:
        return "all have the same number" if (targets == targets[:1]).all() else None

    @cached_property
    def spread(self) -> Tensor:
        deviation = self.values.double().std(0, correction=0).float()
        return torch.where(deviation > 0, deviation, 1)

    def start(self, network: nn.Sequential) -> None:
        _start_at(network, torch.zeros(self.outputs))
        assert isinstance(network.units, Units)
        network.units.mean.copy_(self.values.double().mean(0))
        network.units.std.copy_(self.spread)

    def accepts(self, shape: tuple[int, ...]) -> bool:
        return (shape or (1,)) == (self.outputs,)

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return self._squared_errors(outputs, targets).mean()

    def credits(self, outputs: Iterable[Tensor], targets: Tensor) -> np.ndarray:
        metric = partial(metrics.r_squared, torch.cat(list(outputs)).view_as(targets), targets)
        return metrics.item_credits(metric, len(targets))

    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor | None]:
        was = table_of(move(Numbers(clean.float().view(len(clean), -1))))
        return self._squared_errors(moved, was).mean(1), None

    def _squared_errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        errors = outputs.float().view_as(targets) - targets
        return (errors / self.spread.to(errors.device)).square()


class Segmenting(Objective):
    metric, wants, schedule = "mean IoU", "an image-sized map of logits per class", "dense"
    averaging: ClassVar[dict[str, Any]] = {"over": "probabilities", "equivariant": True}
    pixels = 128 * 128

    @staticmethod
    def obstacle(targets: Tensor) -> str | None:
        is_varied = _pixel_counts(targets).count_nonzero() > 1
        return None if is_varied else "have masks that hold fewer than two classes at this size"

    @cached_property
    def class_weights(self) -> Tensor:
        """By the root of rarity. Mean IoU counts classes alike, but full balance blurs them."""
        counts = _pixel_counts(self.values)[: self.outputs]
        return (counts.max() / counts).sqrt().clamp(max=_MOST_CLASS_WEIGHT).float()

    def accepts(self, shape: tuple[int, ...]) -> bool:
        return shape == (self.outputs, *self.values.shape[1:])

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        weights, known = self.class_weights.to(outputs.device), targets != IGNORE
        total = functional.cross_entropy(
            outputs.float(), targets.long(), weights, ignore_index=IGNORE, reduction="sum"
        )
        return total / known.sum().clamp(min=1)  # a batch may have no labelled pixel

    def credits(self, outputs: Iterable[Tensor], targets: Tensor) -> np.ndarray:
        counts, done = [], 0
        for batch in outputs:  # one at a time, since all the maps may not fit in memory
            masks, done = targets[done : done + len(batch)], done + len(batch)
            counts.append(metrics.overlaps(batch.max(1).indices, masks, self.outputs))
        return metrics.item_credits(partial(metrics.mean_iou, torch.cat(counts)), len(targets))

    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor | None]:
        sources, known = (part.to(clean.device) for part in _sources(move, *clean.shape))
        was, now = (maps.flatten(2).mT for maps in (clean, moved))
        was = was.take_along_dim(sources[..., None], 1)
        share = known / known.sum(1, keepdim=True).clamp(min=1)
        changed = (share * (was.argmax(2) != now.argmax(2))).sum(1)
        return (share * divergences(was, now)).sum(1), 1 - changed


_OBJECTIVES: dict[str, type[Objective]] = {
    Classes.task: Classifying,
    Tags.task: Tagging,
    Numbers.task: Regressing,
    Masks.task: Segmenting,
}


def objective_for(data: Dataset, *, squared: bool = False) -> type[Objective]:
    if data.task not in _OBJECTIVES:
        raise Error(
            f"{data.source} is a {data.task} task, and orbitwise trains no detector. Get a policy "
            "from rank, and take it to your own trainer with export --to ultralytics, "
            "torchvision or albumentations."
        )
    kind = _OBJECTIVES[data.task]
    return ClassifyingBySquares if squared and kind is Classifying else kind


def _start_at(network: nn.Sequential, bias: Tensor) -> None:
    assert isinstance(network.head, nn.Linear)
    with torch.no_grad():
        network.head.weight.zero_()
        network.head.bias.copy_(bias)


def _sources(move: Move, items: int, _: int, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Items×pixels: the number that each pixel had before the move, and whether it had one.

    The numbers travel as masks, a digit at a time, so that outputs move exactly as targets do.
    """
    numbers = torch.arange(height * width).view(1, height, width).expand(items, -1, -1)
    sources, unit = torch.zeros(items, height * width, dtype=torch.long), 1
    while True:
        digits = table_of(move(Masks((numbers // unit % IGNORE).byte()))).flatten(1).long()
        sources, unit = sources + unit * digits, unit * IGNORE
        if unit >= height * width:
            return sources * (digits != IGNORE), digits != IGNORE


def _pixel_counts(masks: Tensor) -> Tensor:
    return masks.flatten().bincount(minlength=IGNORE + 1)[:IGNORE]
