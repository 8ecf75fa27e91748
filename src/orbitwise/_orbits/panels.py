"""The views of a run of items, flattened and ready for matrix products."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from orbitwise._core.dataset import Dataset, keys_of
from orbitwise._core.orbit import Orbit

_VALUES_AT_ONCE = 2**20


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

    def split(self, items: int) -> list[Panel]:
        return [
            Panel(self.start + at, self.views[at : at + items], self.norms[at : at + items])
            for at in range(0, len(self), items)
        ]

    def first_view(self) -> Panel:
        return Panel(self.start, self.views[:, :1].contiguous(), self.norms[:, :1].contiguous())


def bytes_per_item(data: Dataset, orbit: Orbit) -> int:
    return orbit.size * math.prod(data.form.shape) * (1 if orbit.keeps_bytes(data.x) else 8)


def make_panel(data: Dataset, orbit: Orbit, items: range, device: torch.device) -> Panel:
    """Views are made on the CPU, so that every device measures the same ones."""
    depth = math.prod(data.form.shape)
    is_bytes = orbit.keeps_bytes(data.x)
    views = torch.empty(
        len(items), orbit.size, depth, dtype=torch.int8 if is_bytes else torch.float64
    )
    norms = torch.empty(views.shape[:2], dtype=torch.int64 if is_bytes else torch.float64)
    step = max(1, _VALUES_AT_ONCE // depth)
    for at in range(0, len(items), step):
        batch = slice(items.start + at, min(items.start + at + step, items.stop))
        for v, view in enumerate(orbit.views(data.x[batch], keys_of(data)[batch], torch.float64)):
            flat = (view ^ 128).view(torch.int8).flatten(1) if is_bytes else view.flatten(1)
            views[at : at + step, v] = flat
            norms[at : at + step, v] = squared_lengths(flat)
    return Panel(items.start, views.to(device), norms.to(device))


def squared_lengths(rows: Tensor) -> Tensor:
    if rows.dtype != torch.int8:
        return rows.square().sum(1)
    # Runs of 1024 squared bytes add up exactly in float32, which is far quicker than integers.
    runs = [run.float().square_().sum(1).long() for run in rows.split(1024, dim=1)]
    return torch.stack(runs).sum(0)
