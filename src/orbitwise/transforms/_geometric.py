"""Families that move pixels, and have to invent some at the border."""

import math
from abc import abstractmethod
from collections.abc import Iterable

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional

from orbitwise._core.form import Form, Shape
from orbitwise._core.targets.motion import about_centre, affine
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._discrete import signed_steps, whole_pixels

_TRIES = 10
_WIDEST = 4 / 3  # the aspect ratio of a resized crop, either way round


class Crop(Transformation):
    """Pad and crop. The parameters are the picture's shift down and to the right, in pixels."""

    kind = "image"
    keeps_range = _takes_bytes = True
    randoms = 2

    def __init__(self, strength: float, fill: str = "edge") -> None:
        self.strength, self.fill = strength, fill

    def reach(self, shape: Shape) -> tuple[int, int]:
        return whole_pixels(self.strength, shape[-2]), whole_pixels(self.strength, shape[-1])

    def grid(self, shape: Shape) -> Tensor:
        down, right = self.reach(shape)
        return torch.cartesian_prod(signed_steps(down), signed_steps(right))

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        reach = torch.tensor(self.reach(shape))
        return (uniform * (2 * reach + 1)).floor() - reach

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        down, right = self.reach(x.shape)
        windows = self._padded(x).unfold(2, height, 1).unfold(3, width, 1)
        shift = params.long().to(x.device)
        items = torch.arange(x.shape[0], device=x.device)
        return windows[items, :, down - shift[:, 0], right - shift[:, 1]]

    def obstacle(self, form: Form) -> str | None:
        if found := super().obstacle(form):
            return found
        side = min(form.shape[1:])
        if self.strength >= side:
            return f"would shift images of {side} pixels out of sight (below 1 is a share)"
        return None

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        return [affine(1, 0, params[:, 1], 0, 1, params[:, 0])]

    def _padded(self, x: Tensor) -> Tensor:
        down, right = self.reach(x.shape)
        mode = "replicate" if self.fill == "edge" else "constant"
        return functional.pad(x, (right, right, down, down), mode=mode)

    def _fill(self, out: Tensor, x: Tensor, parameters: Iterable[Tensor]) -> bool:
        """Pad once, and cut each sideways shift once. A crop is then one run of memory a plane."""
        (down, right), (height, width) = self.reach(x.shape), x.shape[-2:]
        strips = self._padded(x).unfold(3, width, 1).permute(0, 3, 1, 2, 4).contiguous()
        windows = sliding_window_view(strips.flatten(3).numpy(), height * width, axis=3)
        items, planes = np.arange(len(x)), out.flatten(3).numpy()
        for view, params in enumerate(parameters):
            rows, columns = params.long().numpy().T
            planes[:, view] = windows[items, right - columns, :, (down - rows) * width]
        return True

    def _count(self, shape: Shape) -> int:
        return math.prod(2 * reach + 1 for reach in self.reach(shape))


class ResizedCrop(Transformation):
    """A box, enlarged to the image's size. The parameters are its top, left, height and width.

    As in torchvision, it is the first of ten tries that fits, or else the middle of the image.
    """

    kind = "image"
    keeps_range = True
    randoms = 2 * _TRIES + 2

    def __init__(self, strength: float) -> None:
        self.strength = strength

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        height, width = shape[-2:]
        whole = uniform.new_tensor([height, width])
        shares, ratios, place = uniform.split([_TRIES, _TRIES, 2], dim=1)
        area = height * width * (self.strength + (1 - self.strength) * shares)
        aspect = _WIDEST ** (2 * ratios - 1)
        tries = torch.stack((area / aspect, area * aspect), dim=2).sqrt().round()
        fits = ((tries > 0) & (tries <= whole)).all(2)
        size = tries[torch.arange(len(tries)), fits.byte().argmax(1)]
        fitted = torch.cat(((place * (whole - size + 1)).floor(), size), dim=1)
        largest = torch.minimum(whole, (whole.flip(0) * _WIDEST).round())
        middle = torch.cat(((whole - largest) // 2, largest))
        return torch.where(fits.any(1, keepdim=True), fitted, middle)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        exact = x if x.dtype == torch.float64 else x.float()
        top, left, height, width = params[:, :, None].unbind(1)
        down = _sources(top, height, x.shape[-2]).to(exact)[:, :, None]
        across = _sources(left, width, x.shape[-1]).to(exact)[:, None]
        places = torch.stack(torch.broadcast_tensors(across, down), dim=-1)
        return _sample(exact, places, "bilinear", "edge").to(x.dtype)

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        top, left, height, width = params.T
        down, across = shape[-2] / height, shape[-1] / width
        return [affine(across, 0, -left * across, 0, down, -top * down)]


def _sample(x: Tensor, places: Tensor, interp: str, fill: str) -> Tensor:
    padding = "border" if fill == "edge" else "zeros"
    if padding == "border" and x.is_mps:  # which older releases of torch lack there
        places, padding = _within_border(places, x.shape), "zeros"
    return functional.grid_sample(x, places, interp, padding, align_corners=False)


def _within_border(places: Tensor, shape: Shape) -> Tensor:
    """No further out than the centres of the outermost pixels."""
    reach = places.new_tensor([1 - 1 / shape[-1], 1 - 1 / shape[-2]])
    return places.clamp(-reach, reach)


def _sources(start: Tensor, length: Tensor, side: int) -> Tensor:
    """Where each pixel comes from, from −1 to 1. Nothing outside the box is blended in."""
    centres = (torch.arange(side).to(start) + 0.5) * length / side
    return (start + torch.minimum(centres.clamp(min=0.5), length - 0.5)) * (2 / side) - 1


class Warp(Transformation):
    """A linear map of the plane about the image's centre, with one parameter."""

    kind = "image"
    keeps_range = True

    def __init__(self, strength: float, interp: str = "bilinear", fill: str = "edge") -> None:
        self.strength, self.interp, self.fill = strength, interp, fill

    @abstractmethod
    def inverse(self, value: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """(a, b, c, d): the output at (x, y) comes from (ax + by, cx + dy), with y downwards."""

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return (2 * uniform - 1) * self.strength

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        exact = x if x.dtype == torch.float64 else x.float()
        a, b, c, d = (entry.to(exact)[:, None, None] for entry in self.inverse(params[:, 0]))
        across = torch.arange(width).to(exact) - (width - 1) / 2
        down = (torch.arange(height).to(exact) - (height - 1) / 2)[:, None]
        source_x = (a * across + b * down) * (2 / width)
        source_y = (c * across + d * down) * (2 / height)
        places = torch.stack((source_x, source_y), dim=-1)
        return _sample(exact, places, self.interp, self.fill).to(x.dtype)

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        a, b, c, d = self.inverse(params[:, 0])
        area = a * d - b * c
        return [about_centre(d / area, -b / area, -c / area, a / area, shape)]


class Rotate(Warp):
    """The parameter is the counter-clockwise angle in degrees."""

    def __init__(
        self,
        strength: float,
        step: float | None = None,
        interp: str = "bilinear",
        fill: str = "edge",
    ) -> None:
        super().__init__(strength, interp, fill)
        self.step, self._degrees = step, strength

    def inverse(self, value: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        cos, sin = value.deg2rad().cos(), value.deg2rad().sin()
        return cos, -sin, sin, cos

    def grid(self, shape: Shape) -> Tensor | None:
        count = self._count(shape)
        if count is None or self.step is None:
            return None
        return signed_steps(count // 2)[:count, None] * self.step

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        count = self._count(shape)
        if count is None or self.step is None:
            return super().draw(uniform, shape)
        return ((uniform * count).floor() - (count - 1) // 2) * self.step

    def _count(self, shape: Shape) -> int | None:
        if self.step is None:
            return None
        steps = math.floor(self.strength / self.step + 1e-9)
        ends_meet = math.isclose(steps * self.step, 180)
        return 2 * steps + 1 - ends_meet


class Scale(Warp):
    """The parameter is the zoom less one."""

    def inverse(self, value: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        shrink, zero = 1 / (1 + value), torch.zeros_like(value)
        return shrink, zero, zero, shrink


class Shear(Warp):
    """The parameter is the angle in degrees by which the top leans to the right."""

    def inverse(self, value: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        one = torch.ones_like(value)
        return one, value.deg2rad().tan(), torch.zeros_like(value), one
