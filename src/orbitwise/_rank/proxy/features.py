"""Convolutional features whose filters are whitened patches of the data. Nothing is learned."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.dataset import Dataset, first_views, keys_of, subset
from orbitwise._core.form import to_float
from orbitwise._core.randomness import uniforms
from orbitwise._core.targets.objectives import Places
from orbitwise._rank.proxy.tasks import Features
from orbitwise._rank.settings import SETTINGS

_SOURCE_ITEMS, _SOURCE_PATCHES = 300, 40_000
_PATCH_STREAM = -4
_PEAK_WEIGHT = 0.5  # the strongest response varies about twice as much as the mean


class PatchFeatures:
    """Blur, filter, threshold, pool, square root. A signal counts as an image one pixel high."""

    def __init__(
        self, data: Dataset, seed: int, device: torch.device, filters: int | None = None
    ) -> None:
        order = uniforms(keys_of(data), seed, _PATCH_STREAM, 1)[:, 0]
        chosen = first_views(data)[np.argsort(order, kind="stable")[:_SOURCE_ITEMS]]
        x = to_float(_as_images(chosen)).float()
        sides = x.shape[-2:]
        per_axis = round(SETTINGS.cells ** (1 / max(1, sum(side > 1 for side in sides))))
        self.patch = [SETTINGS.patch if side > 1 else 1 for side in sides]
        self.cells = [max(1, min(per_axis, side // 2)) for side in sides]
        self.stride = [1 + (side >= 3.5 * n) for side, n in zip(sides, self.cells, strict=True)]
        self.level = x.mean()  # taken off first, so that float32 copes with any offset

        generator = torch.Generator().manual_seed(seed % 2**63)
        weight, bias = _whitened_filters(
            self._patches(x, generator), filters or SETTINGS.filters, generator
        )
        weight = torch.cat((weight, -weight)).reshape(-1, x.shape[1], *self.patch).float()
        self.weight = weight.to(device).contiguous(memory_format=torch.channels_last)
        self.bias = (torch.cat((bias, -bias)) - SETTINGS.threshold).float().to(device)

    def __call__(self, x: Tensor) -> Tensor:
        pooled = functional.adaptive_avg_pool2d(self.responses(x), (self.cells[0], self.cells[1]))
        return _root(pooled.permute(0, 2, 3, 1).flatten(1))

    def responses(self, x: Tensor) -> Tensor:
        images = self._prepared(to_float(_as_images(x).to(self.weight.device)).float())
        images = images.contiguous(memory_format=torch.channels_last)
        return functional.conv2d(images, self.weight, self.bias, self.stride).relu_()

    def _prepared(self, x: Tensor) -> Tensor:
        """Padded and slightly blurred, so that interpolated views look like clean ones."""
        down, across = (1 + side // 2 for side in self.patch)
        x = functional.pad(x - self.level, (across, across, down, down), mode="replicate")
        x = (x[..., :-2] + x[..., 2:]).add_(x[..., 1:-1], alpha=2)
        return (x[..., :-2, :] + x[..., 2:, :]).add_(x[..., 1:-1, :], alpha=2)

    def _patches(self, x: Tensor, generator: torch.Generator) -> Tensor:
        windows = self._prepared(x).unfold(2, self.patch[0], 1).unfold(3, self.patch[1], 1)
        item, top, left = (
            torch.randint(windows.shape[axis], (_SOURCE_PATCHES,), generator=generator)
            for axis in (0, 2, 3)
        )
        return windows[item, :, top, left].flatten(1).double()


class TextureFeatures(PatchFeatures):
    """Of a window, wherever things lie in it: each filter's mean and its strongest response."""

    def __call__(self, x: Tensor) -> Tensor:
        responses = self.responses(x)
        mean, most = (_root(pooled) for pooled in (responses.mean((2, 3)), responses.amax((2, 3))))
        return torch.cat((mean, _PEAK_WEIGHT * most), 1)

    def _prepared(self, x: Tensor) -> Tensor:
        """Not blurred: the finest detail is what a window is for."""
        return x - self.level


class LocalFeatures:
    """What lies round a point, at three scales: patch responses and colours, each on a 3×3 grid.

    Beyond the border there is nothing. That tells a point's place, as padding tells a network.
    """

    def __init__(self, data: Dataset, seed: int, device: torch.device) -> None:
        self.patches = PatchFeatures(data, seed, device)
        few = first_views(data)[:_SOURCE_ITEMS]
        self.deviation, self.mean = torch.std_mean(to_float(few).float().to(device), (0, 2, 3))
        self.colour_weight = math.sqrt(len(self.patches.weight) / few.shape[1]) * SETTINGS.colour

    def __call__(self, x: Tensor, places: Places) -> Tensor:
        responses, found = self.patches.responses(x), []
        colours = to_float(x.to(responses.device)).float().permute(0, 2, 3, 1)
        colours = ((colours - self.mean) / (self.deviation + 1e-12)).permute(0, 3, 1, 2)
        for level, (window, weight) in enumerate(SETTINGS.windows):
            sides = [max(1, round(side / window)) for side in x.shape[-2:]]
            if level or self.patches.stride != [2, 2]:
                responses = functional.adaptive_avg_pool2d(responses, (sides[0], sides[1]))
            colours = functional.adaptive_avg_pool2d(colours, (sides[0], sides[1]))
            found.append(weight * _root(around(responses, places)))
            found.append(weight * self.colour_weight * around(colours, places))
        return torch.cat(found, 1)


def around(maps: Tensor, places: Places) -> Tensor:
    """For each place, the maps' values there and one cell away in each direction. Bilinear."""
    height, width = maps.shape[2:]
    cells = functional.pad(maps.permute(0, 2, 3, 1), (0, 0, 2, 2, 2, 2))
    windows = cells.unfold(1, 4, 1).unfold(2, 4, 1).permute(0, 1, 2, 4, 5, 3)
    at = places.shares.to(maps) * maps.new_tensor([width, height]) + 0.5
    (left, top), (across, down) = at.long().T, at.frac().T[..., None, None, None]
    near = windows[places.owners.to(maps.device), top, left]
    near = near[:, :-1].lerp(near[:, 1:], down)
    return near[:, :, :-1].lerp(near[:, :, 1:], across).flatten(1)


def patch_features(
    data: Dataset, seed: int, device: torch.device, *, local: bool, may_shrink: bool
) -> Features:
    """``may_shrink`` is for images at a backbone's size, where a patch would see only texture."""
    kind = LocalFeatures if local else PatchFeatures
    shrink = min(data.form.shape[1:]) / SETTINGS.patch_side
    if data.form.kind != "image" or shrink <= 1 or not may_shrink:
        return kind(data, seed, device)
    sides = [round(side / shrink) for side in data.form.shape[1:]]
    few = subset(data, np.arange(min(len(data), _SOURCE_ITEMS)))
    small = replace(few, x=_resized(first_views(few), sides), has_views=False)
    return partial(_on_resized, kind(small, seed, device), sides)


def _resized(x: Tensor, sides: list[int]) -> Tensor:
    """Bytes stay bytes, for which torch has a far quicker kernel."""
    images = (
        x.contiguous(memory_format=torch.channels_last) if x.dtype == torch.uint8 else x.float()
    )
    return functional.interpolate(images, sides, mode="bilinear", antialias=True)


def _on_resized(features: Features, sides: list[int], x: Tensor, *places: Places) -> Tensor:
    return features(_resized(x, sides), *places)


def _root(responses: Tensor) -> Tensor:
    return responses.clamp_(min=1e-12).sqrt_()  # √0 takes a slow path


def _as_images(x: Tensor) -> Tensor:
    return x if x.ndim == 4 else x[:, :, None]


def _whitened_filters(
    patches: Tensor, count: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Filters with unit response variance, drawn from the patches that have most contrast."""
    mean = patches.mean(0)
    centred = patches - mean
    covariance = centred.T @ centred / len(centred)
    variances, axes = torch.linalg.eigh(covariance)
    floor = SETTINGS.whitening_floor * variances.mean() + 1e-60
    whiten = axes * (variances.clamp(min=0) + floor).rsqrt() @ axes.T
    white = centred @ whiten
    drawn = torch.multinomial(white.square().sum(1) + 1e-30, count, generator=generator)
    weight = white[drawn] @ whiten
    spread = ((weight @ covariance) * weight).sum(1, keepdim=True).clamp(min=1e-60).sqrt()
    return weight / spread, -(weight / spread) @ mean
