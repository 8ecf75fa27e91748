"""What one item looks like, and how its stored values map to numbers."""

from dataclasses import dataclass

import torch
from torch import Tensor

Shape = tuple[int, ...]

_OVERSHOOT = 0.125  # resampling leaves values a little outside their range


@dataclass(frozen=True)
class Form:
    """All that decides whether a transformation applies to some data."""

    shape: Shape
    """C×H×W for an image, C×L for a signal."""
    views: int = 0
    """Pre-rendered views per item; 0 where items have no view axis."""
    unit_range: bool = True
    """Whether every value lies in [0, 1]."""
    compared: bool = True
    """Whether views will stand beside untransformed items, as everywhere but in a direct call."""

    @property
    def kind(self) -> str:
        return "image" if len(self.shape) == 3 else "signal"


def in_unit_range(x: Tensor) -> bool:
    return x.dtype == torch.uint8 or not x.numel() or bool(x.min() >= 0 and x.max() <= 1)


def to_float(x: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
    """Bytes as ``dtype`` in [0, 1]; floats as they are."""
    return x.to(dtype).div_(255) if x.dtype == torch.uint8 else x


def full_scale(images: Tensor) -> float:
    """The float value that stands for white: 255 or 1, by the rule for data that is read."""
    if not images.numel():
        return 1
    low, high = map(float, images.detach().aminmax())
    overshoots = -_OVERSHOOT * high <= low and 128 < high <= 255 * (1 + _OVERSHOOT)
    return 255 if overshoots or (low >= 0 and 2 <= high <= 255) else 1


def widest_float(x: Tensor) -> torch.dtype:
    return torch.float32 if x.device.type == "mps" else torch.float64


def to_bytes(x: Tensor) -> Tensor:
    return x.mul(255).round_().clamp_(0, 255).to(torch.uint8)
