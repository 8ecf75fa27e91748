"""The fourteen operations that the stock recipes draw from.

Each takes float images in [0, 1], and float64 magnitudes: one for each item, or one for all.
"""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.form import Shape
from orbitwise._core.targets.motion import about_centre, affine
from orbitwise.transforms._families.colours import luma, mean_level
from orbitwise.transforms._families.warps import centred, resample


def _each(magnitude: Tensor, x: Tensor) -> Tensor:
    return magnitude.to(x)[:, None, None, None]


def _read(x: Tensor, across: Tensor, down: Tensor) -> Tensor:
    """The values at those places, black beyond the border."""
    height, width = x.shape[-2:]
    places = torch.stack(torch.broadcast_tensors(across * (2 / width), down * (2 / height)), -1)
    return resample(x, places[:, 0].expand(x.shape[0], -1, -1, -1), "bilinear", "zero")


def _blend(base: Tensor, x: Tensor, magnitude: Tensor) -> Tensor:
    return (x + _each(magnitude, x) * (x - base)).clamp(0, 1)


def _levels(x: Tensor) -> Tensor:
    """Three of the operations are defined on 8-bit values."""
    return (x * 255).round().clamp(0, 255)


def identity(x: Tensor, magnitude: Tensor) -> Tensor:
    return x


def shear_x(x: Tensor, slope: Tensor) -> Tensor:
    """The top edge stays in place."""
    across, down = centred(x)
    return _read(x, across + _each(slope, x) * (down + x.shape[-2] / 2), down)


def shear_y(x: Tensor, slope: Tensor) -> Tensor:
    """The left edge stays in place."""
    across, down = centred(x)
    return _read(x, across, down + _each(slope, x) * (across + x.shape[-1] / 2))


def translate_x(x: Tensor, pixels: Tensor) -> Tensor:
    return _slide(x, torch.arange(x.shape[3], device=x.device) - _each(pixels, x).long(), 3)


def translate_y(x: Tensor, pixels: Tensor) -> Tensor:
    rows = torch.arange(x.shape[2], device=x.device)[:, None]
    return _slide(x, rows - _each(pixels, x).long(), 2)


def _slide(x: Tensor, source: Tensor, axis: int) -> Tensor:
    inside = source.clamp(0, x.shape[axis] - 1)
    return x.gather(axis, inside.expand_as(x)) * (inside == source)


def rotate(x: Tensor, degrees: Tensor) -> Tensor:
    across, down = centred(x)
    cos, sin = _each(degrees.deg2rad().cos(), x), _each(degrees.deg2rad().sin(), x)
    return _read(x, cos * across - sin * down, sin * across + cos * down)


def brightness(x: Tensor, change: Tensor) -> Tensor:
    return (x * _each(1 + change, x)).clamp(0, 1)


def colour(x: Tensor, change: Tensor) -> Tensor:
    return _blend(luma(x), x, change)


def contrast(x: Tensor, change: Tensor) -> Tensor:
    return _blend(mean_level(x), x, change)


def sharpness(x: Tensor, change: Tensor) -> Tensor:
    """Away from a 3×3 mean that counts its centre five times. The outermost pixels stay."""
    if min(x.shape[-2:]) < 3:
        return x
    columns = x[:, :, :-2] + x[:, :, 1:-1] + x[:, :, 2:]
    squares = columns[..., :-2] + columns[..., 1:-1] + columns[..., 2:]
    detail = functional.pad((9 * x[:, :, 1:-1, 1:-1] - squares) / 13, (1, 1, 1, 1))
    return (x + _each(change, x) * detail).clamp(0, 1)


def posterise(x: Tensor, bits: Tensor) -> Tensor:
    width = _each(2 ** (8 - bits), x)
    return (_levels(x) / width).floor() * width / 255


def solarise(x: Tensor, threshold: Tensor) -> Tensor:
    # Every other threshold is a whole level; float32 settles those ties as torchvision does.
    return torch.where(_levels(x) >= _each((255 * threshold).float(), x), 1 - x, x)


def autocontrast(x: Tensor, magnitude: Tensor) -> Tensor:
    low = x.amin((2, 3), keepdim=True)
    span = x.amax((2, 3), keepdim=True) - low
    # A flat channel stays, even where an earlier operation left rounding errors in it.
    return torch.where(span > 1e-4, (x - low) / span.clamp(min=1e-4), x)


def equalise(x: Tensor, magnitude: Tensor) -> Tensor:
    """Each level becomes the count of darker pixels, in 255ths of those below the brightest."""
    levels = _levels(x).long().flatten(2)
    counts = levels.new_zeros(*levels.shape[:2], 256).scatter_add(
        2, levels, torch.ones_like(levels)
    )
    darker = counts.cumsum(2) - counts
    per_level = darker.gather(2, levels.amax(2, keepdim=True)) // 255
    table = ((darker + per_level // 2) // per_level.clamp(min=1)).clamp(max=255)
    spread = (table.to(x.dtype) / 255).gather(2, levels).view(x.shape)
    return torch.where(per_level[..., None] > 0, spread, x)


OPERATIONS: tuple[Callable[[Tensor, Tensor], Tensor], ...] = (
    identity,
    *(shear_x, shear_y, translate_x, translate_y, rotate),
    *(brightness, colour, contrast, sharpness),
    *(posterise, solarise, autocontrast, equalise),
)


def _turn(degrees: Tensor, shape: Shape) -> Tensor:
    cos, sin = degrees.deg2rad().cos(), degrees.deg2rad().sin()
    return about_centre(cos, sin, -sin, cos, shape)


MOVES: dict[Callable[[Tensor, Tensor], Tensor], Callable[[Tensor, Shape], Tensor]] = {
    shear_x: lambda slope, shape: affine(1, -slope, 0, 0, 1, 0),
    shear_y: lambda slope, shape: affine(1, 0, 0, -slope, 1, 0),
    translate_x: lambda pixels, shape: affine(1, 0, pixels.trunc(), 0, 1, 0),
    translate_y: lambda pixels, shape: affine(1, 0, 0, 0, 1, pixels.trunc()),
    rotate: _turn,
}
"""Where the operations that move pixels take them, by magnitude."""
