"""A model that came from a file, with what the file says about its input."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Loaded:
    module: nn.Module
    shape: tuple[int | None, ...] | None = None
    """Of one item; None for an axis of any length."""
    classes: tuple[str, ...] | None = None
    transform: str | None = None
    """What it was trained to ignore."""
    takes_views: bool = False


class FileModel(nn.Module):
    """Takes any number of items, though the file may insist on a batch within some range."""

    def __init__(self, run: Callable[[Tensor], Tensor], least: int, most: int | None) -> None:
        super().__init__()
        self.run, self.least, self.most = run, least, most

    def forward(self, x: Tensor) -> Tensor:
        outputs = []
        for part in x.split(self.most or max(1, len(x))):
            filler = part[:1].expand(max(0, self.least - len(part)), *part.shape[1:])
            outputs.append(self.run(torch.cat((part, filler)))[: len(part)])
        return torch.cat(outputs)


def item_shape(sizes: Sequence[object]) -> tuple[int | None, ...]:
    return tuple(size if isinstance(size, int) and size > 0 else None for size in sizes[1:])
