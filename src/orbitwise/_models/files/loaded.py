"""A model, with what its file or its configuration says about its input and its outputs."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

_PLACEHOLDER = re.compile(r"(label|class)_?\d+", re.I)


@dataclass(frozen=True)
class LoadedModel:
    module: nn.Module
    shape: tuple[int | None, ...] | None = None
    """Of one item; None for an axis of any length."""
    classes: tuple[str, ...] | None = None
    transform: str | None = None
    """What it was trained to ignore."""
    takes_views: bool = False
    is_own: bool = False
    """``train`` wrote it, so it takes items as they are read, and its classes are certain."""
    channels_first: bool = False
    """Whether that is known. Otherwise the shape decides, or a trial."""
    size: tuple[int, int] | None = None
    """The height and width that it is meant for, where it takes others too."""
    mean: tuple[float, ...] | None = None
    """Of red, green and blue in [0, 1]."""
    std: tuple[float, ...] | None = None
    blue_first: bool = False
    task: str | None = None
    """What it was trained for, if it says."""
    class_count: int | None = None
    """How many classes it has, if it says, even without their names."""
    resize: Callable[[tuple[int, int]], tuple[int, int]] | None = None
    """The size that it wants for images of a given size, where that may depend on them."""


class FileModel(nn.Module):
    """Takes any number of items, though the file may insist on a batch within some range."""

    def __init__(
        self, run: Callable[[Tensor], dict[Any, Tensor]], answer: Any, least: int, most: int | None
    ) -> None:
        """``run`` gives all the outputs, and ``answer`` is the key of the one to return."""
        super().__init__()
        self.run, self.answer, self.least, self.most = run, answer, least, most

    def forward(self, x: Tensor) -> Tensor:
        parts = x.split(self.most or max(1, len(x)))
        return torch.cat([self._filled(part)[self.answer][: len(part)] for part in parts])

    def every_output(self, x: Tensor) -> list[dict[Any, Tensor]]:
        """Image by image, since a detector's outputs may have no axis for the batch."""
        return [
            {key: value[0] for key, value in outputs.items() if value.ndim}
            if any(value.ndim > 2 for value in outputs.values())
            else outputs
            for outputs in map(self._filled, x.split(1))
        ]

    def _filled(self, x: Tensor) -> dict[Any, Tensor]:
        filler = x[:1].expand(max(0, self.least - len(x)), *x.shape[1:])
        return self.run(torch.cat((x, filler)))


def item_shape(sizes: Sequence[object]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) and size > 0 else None for size in sizes[1:])


def numbers(value: Any) -> tuple[float, ...] | None:
    """One or more finite numbers from a configuration; None for anything else."""
    entries = value if isinstance(value, list | tuple) else [value]
    try:
        found = tuple(map(float, entries))
    except (TypeError, ValueError, OverflowError):
        return None
    return found if found and all(map(math.isfinite, found)) else None


def sides(value: Any) -> tuple[int, int] | None:
    """A height and a width, from one side, both, or the mapping of an image processor."""
    if isinstance(value, Mapping):
        value = value.get("shortest_edge") or [value.get("height"), value.get("width")]
    found = numbers(value)
    if found is None or len(found) > 2 or min(found) < 1:
        return None
    return int(found[0]), int(found[-1])


def class_names(value: Any) -> tuple[str, ...] | None:
    """From a list, or a mapping from output numbers. Names like ``LABEL_0`` say nothing."""
    if isinstance(value, Mapping):
        by_number = {str(key): name for key, name in value.items()}
        value = [by_number.get(str(i)) for i in range(len(by_number))]
    if not isinstance(value, list | tuple) or not all(isinstance(v, str | int) for v in value):
        return None
    names = tuple(map(str, value))
    return None if all(map(_PLACEHOLDER.fullmatch, names)) else names
