"""Families that change values and leave pixels in place."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.form import Form, Shape, widest_float
from orbitwise.transforms._discrete import NEEDS_UNIT_RANGE, KeepsPlaces, needs_colour

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601


class Photometric(KeepsPlaces):
    kind: str | None = "image"
    keeps_range = True
    needs_unit_range = True

    def __init__(self, strength: float) -> None:
        self.strength = strength

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return (2 * uniform - 1) * self.strength

    def obstacle(self, form: Form) -> str | None:
        would_clip = self.needs_unit_range and not form.unit_range
        return super().obstacle(form) or (NEEDS_UNIT_RANGE if would_clip else None)


def _per_item(params: Tensor, x: Tensor) -> tuple[Tensor, ...]:
    """Each parameter column, shaped to broadcast over the images."""
    return params.to(x)[:, :, None, None, None].unbind(1)


def luma(x: Tensor) -> Tensor:
    if x.shape[1] == 1:
        return x
    red, green, blue = x.split(1, dim=1)
    return _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue


class Jitter(Photometric):
    """Brightness, contrast, then saturation. Each parameter is its factor less one.

    Only three channels have a saturation. Other numbers of bands count equally in the mean.
    """

    randoms = 3
    PARTS = ("brightness", "contrast", "saturation")

    def __init__(self, strength: float, only: str | None = None) -> None:
        super().__init__(strength)
        self.parts = self.PARTS if only is None else (only,)

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return super().draw(uniform, shape) * torch.tensor([p in self.parts for p in self.PARTS])

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        brightness, contrast, saturation = _per_item(1 + params, x)
        x = (x * brightness).clamp(0, 1)
        has_colour = x.shape[1] == 3
        # Summing in float64 keeps the mean independent of how the batch is split.
        levels = luma(x) if has_colour else x
        mean = levels.mean((1, 2, 3), keepdim=True, dtype=widest_float(x)).to(x.dtype)
        x = (mean + contrast * (x - mean)).clamp(0, 1)
        if not has_colour:
            return x
        grey = luma(x)
        return (grey + saturation * (x - grey)).clamp(0, 1)


class Grey(Photometric):
    """Every channel becomes the luma. There is nothing to draw, so the parameter is unused."""

    def __init__(self) -> None:
        super().__init__(0)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        return luma(x).expand_as(x).clone()

    def obstacle(self, form: Form) -> str | None:
        return super().obstacle(form) or (None if form.shape[0] == 1 else needs_colour(form))


class Hue(Photometric):
    """The parameter is a share of a full turn of the HSV hue circle."""

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        (turn,) = _per_item(params, x)
        red, green, blue = x.split(1, dim=1)
        value = x.amax(1, keepdim=True)
        chroma = value - x.amin(1, keepdim=True)
        divisor = torch.where(chroma > 0, chroma, 1)
        sector = torch.where(
            value == red,
            (green - blue) / divisor,
            torch.where(value == green, (blue - red) / divisor + 2, (red - green) / divisor + 4),
        )
        position = (sector + 6 * turn + x.new_tensor([5, 3, 1])[:, None, None]) % 6
        return value - chroma * torch.minimum(position, 4 - position).clamp(0, 1)

    def obstacle(self, form: Form) -> str | None:
        return super().obstacle(form) or needs_colour(form)


class Gamma(Photometric):
    """The parameter is the exponent less one."""

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        (exponent,) = _per_item(1 + params, x)
        return x.clamp(min=0) ** exponent


class Blur(Photometric):
    """Gaussian blur, with edge values beyond the border. The parameter is σ in pixels."""

    needs_unit_range = False

    def __init__(self, strength: float, unit: str = "pixel") -> None:
        super().__init__(strength)
        self.unit = unit

    def widest(self, shape: Shape) -> float:
        """The largest σ, in pixels."""
        return min(self.strength, 1) * min(shape[-2:]) if self.unit == "side" else self.strength

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return uniform * self.widest(shape)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        radius = math.ceil(3 * self.widest(x.shape))
        offsets = torch.arange(-radius, radius + 1, dtype=torch.float64)
        kernels = torch.softmax(-0.5 * (offsets / params.clamp(min=1e-6)) ** 2, dim=1)
        weights = _per_item(kernels, x)
        blurred = functional.pad(x, (radius,) * 4, mode="replicate")
        for axis in (2, 3):
            padded, length = blurred, x.shape[axis]
            blurred = weights[0] * padded.narrow(axis, 0, length)
            for tap in range(1, len(weights)):
                blurred += weights[tap] * padded.narrow(axis, tap, length)
        return blurred


class Noise(Photometric):
    """Gaussian noise with the strength as its σ. The parameter seeds the item's noise.

    An image within [0, 1] is clipped to stay there; signals and other images never are.
    """

    kind = None
    needs_unit_range = False

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return (uniform * 2**52).floor()

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        return self._add(x, params[:, 0].long().tolist())

    def _apply_row(self, x: Tensor, row: Sequence[float]) -> Tensor:
        return self._add(x, [int(row[0])])

    def _add(self, x: Tensor, seeds: Sequence[int]) -> Tensor:
        noise = np.empty((len(seeds), *x.shape[1:]), np.float32)
        for field, seed in zip(noise, seeds, strict=True):
            np.random.default_rng(seed).standard_normal(dtype=np.float32, out=field)
        noisy = x + self.strength * torch.from_numpy(noise).to(x)
        if x.ndim < 4:
            return noisy
        # The slack forgives the rounding of an earlier step in a product.
        within = (x - 0.5).abs().amax((1, 2, 3), keepdim=True) <= 0.5 + 1e-5
        return torch.where(within, noisy.clamp(0, 1), noisy)


class Cutout(Photometric):
    """A grey square wholly inside the image. The parameters are its top row and left column."""

    needs_unit_range = False
    _takes_bytes = True
    randoms = 2

    def side(self, shape: Shape) -> int:
        height, width = shape[-2:]
        return max(1, min(round(math.sqrt(self.strength * height * width)), height, width))

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return (uniform * (torch.tensor(shape[-2:]) - self.side(shape) + 1)).floor()

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        side = self.side(x.shape)
        top, left = params.long().to(x.device)[:, :, None, None, None].unbind(1)
        down = torch.arange(x.shape[2], device=x.device)[:, None] - top
        across = torch.arange(x.shape[3], device=x.device) - left
        inside = ((down >= 0) & (down < side)) & ((across >= 0) & (across < side))
        return x.masked_fill(inside, 128 if x.dtype == torch.uint8 else 0.5)
