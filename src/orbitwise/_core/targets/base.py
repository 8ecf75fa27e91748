"""What every kind of target must say about itself."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Self

from orbitwise._core.errors import Error
from orbitwise._core.targets.motion import Motion
from orbitwise._core.targets.objectives import ExampleSampler, Objective, ProxyObjective
from orbitwise._core.targets.relabelling import Relabelling


class Targets(ABC):
    """One entry for each item. ``Dataset.classes`` names its classes, tags or columns."""

    values: Any

    task: ClassVar[str]
    nouns: ClassVar[tuple[str, str]]
    """What ``Dataset.classes`` counts, in the singular and the plural."""
    label: ClassVar[str] = "class"
    """The same in one word, as in "the effect on each class"."""
    metric: ClassVar[str]
    """What a trained network is judged by."""
    skill: ClassVar[str] = (
        "names the class at {score:.0%} of the points tried (chance: {chance:.0%})"
    )
    """Follows "a small proxy model, which"."""
    is_default: ClassVar[bool] = False
    """Whether every library, flag and file assumes this task where none is named."""
    has_places: ClassVar[bool] = False
    """Whether they lie in the image, and so move with its pixels."""
    is_map: ClassVar[bool] = False
    """Whether each pixel has one, so that a step must fill in what it brings into the frame."""
    has_objects: ClassVar[bool] = False
    """Whether an item has a list of them, from which a step drops those that leave the frame."""
    has_sizes: ClassVar[bool] = False
    """Whether a model must tell how large each object is, which the proxy model does not."""
    always_relabels: ClassVar[bool] = False
    """Whether a flip that swaps their labels is usual, so that a policy needs no leave for it."""
    gains_from_variety: ClassVar[bool] = False
    """Whether training on them was seen to gain from varied images as such."""
    objective: ClassVar[type[Objective]]
    """How a network is trained on them and measured."""

    @abstractmethod
    def take(self, index: Tensor) -> Self:
        """Those of the items at ``index``."""

    @abstractmethod
    def presence(self, classes: int) -> Tensor:
        """N×classes: whether each item holds each class. It holds every column of numbers."""

    @abstractmethod
    def relabelled(self, relabelling: Relabelling, mirrored: Tensor) -> Self:
        """With the relabelling applied to the items where ``mirrored`` is true."""

    @abstractmethod
    def for_proxy(self, sampler: ExampleSampler) -> ProxyObjective:
        """What ``rank``'s proxy model predicts in their place, and where."""

    def count_objects(self, classes: Sequence[str]) -> dict[str, int] | None:
        """How many there are of each class, where an item holds objects."""
        return None

    def object_sizes(self) -> np.ndarray | None:
        """A row for each object of the first item, if objects have a size: its class, how many
        pixels it is across, and its weight within that class."""
        return None

    def describe(self, classes: Sequence[str]) -> str:
        """Those of the first item, in words."""
        return ", ".join(classes[i] for i in self.presence(len(classes))[0].nonzero()[:, 0])

    def moved(self, motion: Motion) -> Self:
        return self

    def swapped_by(self, move: Tensor) -> Relabelling | None:
        """What a flip with this 3×3 move does to the labels, if the targets alone show that."""
        return None

    def looseness(self, views: Iterable[Sequence[Tensor] | None]) -> float:
        """How badly they fit what they mark once it has moved, if a step does not relabel them.
        Each view gives its moves."""
        return 0.0

    @classmethod
    def stored(cls, draws: Sequence[Self]) -> dict[str, np.ndarray]:
        """The fields in which a result keeps them for its pictures: by item, and then by draw."""
        return {}

    def draw(self, item: int, pixels: np.ndarray, colours: np.ndarray) -> np.ndarray:
        """The item's H×W×3 pixels, with its targets on them in the colours of their classes."""
        return pixels


@dataclass(frozen=True, eq=False)
class TensorTargets(Targets):
    """Targets of one shape for all items."""

    values: Tensor

    def take(self, index: Tensor) -> Self:
        return type(self)(self.values[index])

    def presence(self, classes: int) -> Tensor:
        counts = (item.flatten().bincount(minlength=classes)[:classes] for item in self.values)
        return torch.stack(list(counts)) > 0

    def relabelled(self, relabelling: Relabelling, mirrored: Tensor) -> Self:
        rows = mirrored.to(self.values.device)
        changed = self._mirror(relabelling, self.values[rows])
        return type(self)(self.values.index_put((rows,), changed))

    @staticmethod
    def _mirror(relabelling: Relabelling, values: Tensor) -> Tensor:
        return relabelling.exchange(values)


@dataclass(frozen=True, eq=False)
class ListedTargets(Targets):
    """For each item a tensor, with a row for each of its objects."""

    values: tuple[Tensor, ...]

    @property
    def owners(self) -> Tensor:
        """The item of each object."""
        return torch.repeat_interleave(torch.tensor([len(each) for each in self.values]))

    def take(self, index: Tensor) -> Self:
        return type(self)(tuple(self.values[i] for i in torch.as_tensor(index).tolist()))

    def _holding(self, rows: Tensor) -> Self:
        """With these rows in place of all the items' own."""
        return replace(self, values=rows.split([len(each) for each in self.values]))


def as_tensor(given: Any, name: str) -> Tensor:
    """An argument of a direct call, such as ``augment(x, mask=given)``."""
    if isinstance(given, Tensor):
        return given.as_subclass(Tensor)
    try:
        return torch.tensor(np.array(given))
    except (TypeError, ValueError):
        raise Error(f"{name} must hold numbers. Give classes by their index.") from None


def in_type_of(given: Any, values: Tensor) -> Any:
    """A tensor, an array, a Pillow image or a list, as the caller gave."""
    if isinstance(given, Tensor):
        return values
    if hasattr(given, "getbands"):
        from PIL import Image

        image = Image.fromarray(values.numpy())
        if given.mode == "P":
            image.putpalette(given.getpalette())
        return image
    return values.numpy() if isinstance(given, np.ndarray) else values.tolist()
