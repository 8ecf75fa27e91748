"""The views of a run of items, flattened and ready for matrix products."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from orbitwise._core.dataset import Dataset, keys_of
from orbitwise._core.executor import on_all_cores
from orbitwise._core.orbit import Orbit

_VALUES_AT_ONCE = 2**18


@dataclass(frozen=True)
class Panel:
    start: int
    """The number of its first item."""
    views: Tensor
    """items×views×values: int8 (the byte less 128), or float64."""
    norms: Tensor
    """items×views squared lengths."""

    def __len__(self) -> int:
        return len(self.views)

    @property
    def is_bytes(self) -> bool:
        return self.views.dtype == torch.int8

    @property
    def unit(self) -> int:
        """Stored steps in a distance of 1."""
        return 255 if self.is_bytes else 1

    def part(self, first: int, count: int) -> Panel:
        items = slice(first, first + count)
        return Panel(self.start + first, self.views[items], self.norms[items])

    def split(self, items: int) -> list[Panel]:
        return [self.part(first, items) for first in range(0, len(self), items)]

    def first_view(self) -> Panel:
        return Panel(self.start, self.views[:, :1].contiguous(), self.norms[:, :1].contiguous())


def bytes_per_item(data: Dataset, orbit: Orbit) -> int:
    return orbit.size * math.prod(data.form.shape) * (1 if orbit.keeps_bytes(data.x) else 8)


def make_panel(data: Dataset, orbit: Orbit, items: range, device: torch.device) -> Panel:
    """Views are made on the CPU, so that every device measures the same ones."""
    depth = math.prod(data.form.shape)
    is_bytes = orbit.keeps_bytes(data.x)
    stored = torch.uint8 if is_bytes else torch.float64
    views = torch.empty(len(items), orbit.size, *data.form.shape, dtype=stored)
    step, keys = max(1, _VALUES_AT_ONCE // depth), keys_of(data)

    def fill(at: int) -> Tensor:
        batch = slice(items.start + at, min(items.start + at + step, items.stop))
        part = views[at : at + step]
        orbit.fill(part, data.x[batch], keys[batch])
        rows = part.flatten(2).flatten(0, 1)
        return _squared_lengths(rows.bitwise_xor_(128).view(torch.int8) if is_bytes else rows)

    norms = torch.cat(list(on_all_cores(fill, range(0, len(items), step)))).view(views.shape[:2])
    flat = views.flatten(2).view(torch.int8 if is_bytes else stored)
    return Panel(items.start, flat.to(device), norms.to(device))


def _squared_lengths(rows: Tensor) -> Tensor:
    parts = rows.split(max(1, _VALUES_AT_ONCE // rows.shape[1]))
    if rows.dtype != torch.int8:
        return torch.cat([part.square().sum(1) for part in parts])
    # Runs of 1024 squared bytes add up exactly in float32, which is far quicker than integers.
    runs = -(-rows.shape[1] // 1024)
    scratch = rows.new_zeros(len(parts[0]), runs * 1024, dtype=torch.float32)
    sums = scratch.new_empty(len(rows), runs)
    for part, out in zip(parts, sums.split(len(parts[0])), strict=True):
        scratch[: len(part), : rows.shape[1]] = part
        torch.sum(scratch[: len(part)].square_().view(len(part), runs, 1024), 2, out=out)
    return sums.long().sum(1)
