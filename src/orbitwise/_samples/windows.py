"""Parts of large images, with the targets that lie in them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.dataset import Dataset, Rows, subset
from orbitwise._core.form import to_float
from orbitwise._core.targets.motion import AffineMotion, affine

_BLOCK = 8  # pixels, within which contrast counts as fine detail


class Region(NamedTuple):
    """In the pixels of the upright image."""

    top: int
    left: int
    height: int
    width: int

    def around(self, point: np.ndarray, size: Sequence[int]) -> "Region":
        """The part of this region of that size, centred as near the point as can be."""
        (x, y), height, width = point, min(size[0], self.height), min(size[1], self.width)
        top = self.top + np.clip(round(y - height / 2) - self.top, 0, self.height - height)
        left = self.left + np.clip(round(x - width / 2) - self.left, 0, self.width - width)
        return Region(int(top), int(left), height, width)

    def within(self, other: "Region") -> tuple[float, ...]:
        """Left, top, width and height, as shares of the other region."""
        corner = (self.left - other.left) / other.width, (self.top - other.top) / other.height
        return *corner, self.width / other.width, self.height / other.height

    @property
    def slices(self) -> tuple[slice, slice]:
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


def frame(data: Dataset) -> Region:
    return Region(0, 0, *data.x.shape[-2:])


def cut(data: Dataset, region: Region, size: Sequence[int] | None = None) -> Dataset:
    """That region of the images and their targets, resized to ``size`` if that is given."""
    height, width = size or region[2:]
    x = data.x[(..., *region.slices)]
    if x.shape[-2:] != (height, width):
        x = functional.interpolate(x, (height, width), mode="bilinear", antialias=True)
    across, down = width / region.width, height / region.height
    move = affine(torch.tensor([across]), 0, -region.left * across, 0, down, -region.top * down)
    motion = _Cut([move.expand(len(x), 3, 3)], tuple(x.shape[-3:]), region)
    targets = None if data.targets is None else data.targets.moved(motion)
    return replace(data, x=x.clone(memory_format=torch.contiguous_format), targets=targets)


def gathered(parts: Sequence[Dataset], data: Dataset, parents: Rows) -> Dataset:
    """Single images as one dataset. ``parents`` has the item of ``data`` that each is from."""
    targets = parts[0].targets
    if targets is not None:
        values = [part.targets.values for part in parts if part.targets]
        joined = torch.cat(values) if isinstance(values[0], Tensor) else sum(values, ())
        targets = replace(targets, values=joined)  # type: ignore[type-var]
    return replace(subset(data, parents), x=torch.cat([part.x for part in parts]), targets=targets)


def busiest(item: Dataset, area: Region, count: int, apart: int) -> list[tuple[float, float]]:
    """The x and y of the places with most fine detail, so many pixels ``apart``."""
    grey = to_float(item.x[(..., *area.slices)]).float().mean(1)
    block = min(_BLOCK, *grey.shape[1:])
    mean, square = (functional.avg_pool2d(values, block)[0] for values in (grey, grey.square()))
    contrast, reach, found = square - mean.square(), apart // block, []
    for _ in range(count):
        row, column = divmod(int(contrast.argmax()), contrast.shape[1])
        found.append((area.left + (column + 0.5) * block, area.top + (row + 0.5) * block))
        rows, columns = (slice(max(at - reach, 0), at + reach + 1) for at in (row, column))
        contrast[rows, columns] -= contrast.max() + 1
    return found


@dataclass(frozen=True, eq=False)
class _Cut(AffineMotion):
    """A shift and a zoom into another frame."""

    region: Region

    def maps(self, values: Tensor, fill: int) -> Tensor:
        kept = values[(None, ..., *self.region.slices)]
        return functional.interpolate(kept, self.shape[-2:], mode="nearest-exact")[0]
