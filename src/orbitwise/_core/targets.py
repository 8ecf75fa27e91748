"""What a model should predict for each item, and what becomes of it when the item is changed."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor
from typing_extensions import Self

IGNORE = 255
"""In a mask: no class is known here."""


@dataclass(frozen=True)
class Relabelling:
    """What a mirroring does to the labels. Doing it twice undoes it."""

    swaps: tuple[tuple[int, int], ...] = ()
    """Pairs of classes or tags, by index."""
    negates: tuple[int, ...] | None = ()
    """The columns of numbers that change sign; None for all."""


class Targets(ABC):
    """One entry for each item. ``Dataset.classes`` names its classes, tags or columns."""

    task: ClassVar[str]

    @abstractmethod
    def take(self, index: Tensor) -> Self:
        """Those of the items at ``index``."""


@dataclass(frozen=True, eq=False)
class _Table(Targets):
    values: Tensor

    def take(self, index: Tensor) -> Self:
        return type(self)(self.values[index])


class Classes(_Table):
    """N indices."""

    task = "classification"


class Tags(_Table):
    """N×K zeros and ones, as ``uint8``."""

    task = "multilabel"


class Numbers(_Table):
    """N×K, as ``float32``."""

    task = "regression"


class Masks(_Table):
    """N×H×W class indices or ``IGNORE``, as ``uint8``, at the images' size."""

    task = "segmentation"


@dataclass(frozen=True, eq=False)
class Boxes(Targets):
    """For each item a K×5 ``float32`` tensor: x1, y1, x2, y2 and the class.

    Coordinates are in the images' pixels, where pixel i spans i to i + 1.
    """

    values: tuple[Tensor, ...]
    task = "detection"

    def take(self, index: Tensor) -> Self:
        return type(self)(tuple(self.values[i] for i in torch.as_tensor(index).tolist()))


KINDS: dict[str, type[Targets]] = {k.task: k for k in (Classes, Tags, Numbers, Masks, Boxes)}
