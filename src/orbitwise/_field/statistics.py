"""What a camera does to an image, in some sixty numbers that say little of what it shows."""

import functools
import itertools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.form import to_float

_BANDS = (0.03, 0.06, 0.11, 0.18, 0.27, 0.38, 0.5, 0.71)  # in cycles per pixel
_ROUNDING = 1 / (12 * 255**2)  # the power of 8-bit rounding: nothing fainter can be measured
_DARK, _FLAT = 0.02, 0.005  # added before logarithms, of levels and of contrasts
_JPEG_BLOCK, _CELLS, _PIXELS_AT_ONCE = 8, 3, 2**18
_SPREADS = 4  # the first statistics, whose spread among the images counts too


class Statistics:
    """In deviations of the training images, with far values drawn in."""

    def __init__(self, training: Tensor) -> None:
        values = to_float(training[:100]).float()
        is_unit = training.dtype == torch.uint8 or (values.min() >= 0 and values.max() <= 1)
        self.low, self.high = (0.0, 1.0) if is_unit else (float(values.min()), float(values.max()))
        raw = self._raw(training)
        self.centre, self.unit = raw.mean(0), raw.std(0) + _FLAT

    def __call__(self, images: Tensor) -> np.ndarray:
        scores = (self._raw(images) - self.centre) / self.unit
        return np.c_[2 * np.arcsinh(scores / 2), np.log1p(scores[:, :_SPREADS] ** 2)]

    def _raw(self, images: Tensor) -> np.ndarray:
        batches = images.split(max(1, _PIXELS_AT_ONCE // images[0, 0].numel()))
        span = max(self.high - self.low, 1e-12)
        found = (_measure(((to_float(x).float() - self.low) / span).clamp(min=0)) for x in batches)
        return torch.cat(list(found)).double().numpy()


def _measure(x: Tensor) -> Tensor:
    grey = x.mean(1, keepdim=True)
    level, contrast = grey.mean((2, 3)) + _DARK, grey.std((2, 3)) + _FLAT
    cast = ((x[:, :3].mean((2, 3)) + _DARK) / level).log()
    pixels = grey[..., ::2, ::2].flatten(1).numpy()
    tones = torch.from_numpy(np.quantile(pixels, (0.02, 0.25, 0.5, 0.75, 0.98), axis=1).T).float()
    bands, directions = _filters(*x.shape[2:])
    power = _power(grey)
    found = [level.log(), cast, contrast.log(), tones, (power @ bands + _ROUNDING).log()]
    found += [_directions(power, weights) for weights in directions]
    found += [_texture(grey), _blockiness(grey), *_layout(grey, level, contrast)]
    if x.shape[1] > 1:
        colour = x[:, :3] - grey
        bright = (colour * grey**2).mean((2, 3)) / ((grey**3).mean((2, 3)) + _DARK**3)
        opponent = colour[:, :1] - colour[:, -1:]
        found += [bright, (colour.std((2, 3)) + _FLAT).log(), _blockiness(opponent)]
        found.append((_power(opponent) @ bands[:, ::2] + _ROUNDING).log())
    return torch.cat(found, 1)


def _power(planes: Tensor) -> Tensor:
    """At each frequency. The window keeps the borders from looking like edges."""
    window = torch.outer(*(torch.hann_window(n + 2, False)[1:-1] for n in planes.shape[2:]))
    spectrum = torch.fft.rfft2((planes - planes.mean((2, 3), keepdim=True)) * window)
    return (spectrum.real.square() + spectrum.imag.square()).flatten(1) / window.square().sum()


@functools.cache
def _filters(height: int, width: int) -> tuple[Tensor, list[Tensor]]:
    """Weights on the spectrum: for each band, and for the directions of coarse and fine edges."""
    down, across = torch.meshgrid(
        torch.fft.fftfreq(height), torch.fft.rfftfreq(width), indexing="ij"
    )
    radius, angle = torch.hypot(down, across).flatten(), torch.atan2(down, across).flatten()
    inside = [(radius >= low) & (radius < high) for low, high in itertools.pairwise(_BANDS)]
    bands = torch.stack([band / band.sum().clamp(min=1) for band in inside], 1)
    waves = [wave(k * angle) for k in (2, 4, 8) for wave in (torch.cos, torch.sin)]
    slopes = torch.stack([torch.ones_like(angle), *waves], 1) * radius[:, None] ** 2
    slopes[across.flatten() == 0] /= 2  # half a spectrum holds this line twice
    ranges = (0.04, 0.2), (0.2, 0.45)
    return bands, [slopes * ((radius >= a) & (radius < b))[:, None] for a, b in ranges]


def _directions(power: Tensor, weights: Tensor) -> Tensor:
    sums = (power + _ROUNDING) @ weights
    return sums[:, 1:] / sums[:, :1].clamp(min=1e-30)


def _texture(grey: Tensor) -> Tensor:
    """In the flattest parts, which noise roughens, and in the middling and the busiest."""
    curvature = grey.diff(dim=2).diff(dim=3).square()
    local = functional.avg_pool2d(curvature, 4, ceil_mode=True).flatten(1).numpy()
    found = torch.from_numpy(np.quantile(local, (0.1, 0.5, 0.9), axis=1).T).float()
    return (found + _ROUNDING).log()


def _blockiness(planes: Tensor) -> Tensor:
    """How much larger the steps are across the borders of JPEG's blocks."""
    rows, columns = planes.diff(dim=2).abs().mean(3), planes.diff(dim=3).abs().mean(2)
    at_borders = torch.cat([s[..., _JPEG_BLOCK - 1 :: _JPEG_BLOCK] for s in (rows, columns)], 2)
    everywhere = torch.cat((rows, columns), 2).mean(2)
    return ((at_borders.mean(2).nan_to_num() + 1e-3) / (everywhere + 1e-3)).log()


def _layout(grey: Tensor, level: Tensor, contrast: Tensor) -> list[Tensor]:
    """Where the light and the edges lie, which turns, zooms and flips change."""
    edges = grey.diff(dim=2)[..., 1:].abs() + grey.diff(dim=3)[..., 1:, :].abs() + 1e-3
    light, busy = (functional.adaptive_avg_pool2d(v, _CELLS).flatten(1) for v in (grey, edges))
    corners = grey[..., [0, -1], :][..., [0, -1]].mean((2, 3))
    return [(torch.cat((light, corners), 1) - level) / contrast, busy / busy.mean(1, keepdim=True)]
