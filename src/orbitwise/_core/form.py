"""What one item looks like, and how its stored values map to numbers."""

from dataclasses import dataclass

import torch
from torch import Tensor

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Form:
    """All that decides whether a transformation applies to some data."""

    shape: Shape
    """C×H×W for an image, C×L for a signal."""
    views: int = 0
    """Pre-rendered views per item; 0 where items have no view axis."""
    unit_range: bool = True
    """Whether every value lies in [0, 1]."""

    @property
    def kind(self) -> str:
        return "image" if len(self.shape) == 3 else "signal"


def in_unit_range(x: Tensor) -> bool:
    return x.dtype == torch.uint8 or not x.numel() or bool(x.min() >= 0 and x.max() <= 1)


def to_float(x: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Bytes as ``dtype`` in [0, 1]; floats as they are."""
    return x.to(dtype).div_(255) if x.dtype == torch.uint8 else x


def to_bytes(x: Tensor) -> Tensor:
    return x.mul(255).round_().clamp_(0, 255).to(torch.uint8)
