"""Convolutional features whose filters are whitened patches of the data. Nothing is learned."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.dataset import Dataset, keys_of
from orbitwise._core.form import to_float
from orbitwise._core.randomness import uniforms

_FILTERS = 64
_PATCHES = 20_000
_THRESHOLD = 0.5
_PATCH_STREAM = -4


class PatchFeatures:
    """Signals are treated as images one pixel high."""

    def __init__(self, data: Dataset, seed: int, device: torch.device) -> None:
        x = _as_images(data.x[:, 0] if data.has_views else data.x)
        height, width = x.shape[-2:]
        is_signal = data.form.kind == "signal"
        side = 5 if min(height, width) >= 16 else 3
        patch = (1, min(9, width)) if is_signal else (min(side, height), min(side, width))
        self.cells = (1, 8) if is_signal else (4, 4)
        patches = _draw_patches(x, keys_of(data), patch, seed)
        weight, bias = _whitened_filters(patches)
        self.weight = weight.reshape(-1, x.shape[1], *patch).float().to(device)
        self.bias = bias.float().to(device)

    def __call__(self, x: Tensor) -> Tensor:
        images = to_float(_as_images(x).to(self.weight.device)).float()
        images = images.contiguous(memory_format=torch.channels_last)
        response = functional.conv2d(images, self.weight, self.bias)
        halves = ((response - _THRESHOLD).relu_(), response.neg_().sub_(_THRESHOLD).relu_())
        pooled = [functional.adaptive_avg_pool2d(half, self.cells) for half in halves]
        return torch.cat(pooled, dim=1).sqrt_().flatten(1)


def _as_images(x: Tensor) -> Tensor:
    return x if x.ndim == 4 else x[:, :, None]


def _draw_patches(x: Tensor, keys: np.ndarray, patch: tuple[int, int], seed: int) -> Tensor:
    """Patches in random order, as float64 rows."""
    each = -(-_PATCHES // len(x))
    luck = torch.from_numpy(uniforms(keys, seed, _PATCH_STREAM, 3 * each)).reshape(-1, 3)
    chosen = luck[:, 2].argsort(stable=True)[:_PATCHES]
    windows = x.unfold(2, patch[0], 1).unfold(3, patch[1], 1)
    top, left = (luck[chosen, :2] * torch.tensor(windows.shape[2:4])).long().T
    return to_float(windows[chosen // each, :, top, left]).double().flatten(1)


def _whitened_filters(patches: Tensor) -> tuple[Tensor, Tensor]:
    mean = patches.mean(0)
    centred = patches - mean
    variances, axes = torch.linalg.eigh(centred.T @ centred / len(centred))
    floor = 0.01 * variances.mean() + 1e-30
    whiten = axes * (variances.clamp(min=0) + floor).rsqrt() @ axes.T
    weight = functional.normalize(centred[:_FILTERS] @ whiten, dim=1) @ whiten
    return weight, -weight @ mean
