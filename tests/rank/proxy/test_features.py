import numpy as np
import pytest
import torch
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

import orbitwise as ow
from orbitwise._core.dataset import Dataset
from orbitwise._core.targets.objectives import Places
from orbitwise._rank.proxy.features import PatchFeatures, around

from support import CPU, bars


def dataset(x):
    """The values as they are: reading would scale them."""
    rows = np.arange(len(x))
    return Dataset(x=torch.as_tensor(x), y=None, classes=(), rows=rows, source="x", total=len(x))


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def features_of(x, seed=0):
    return PatchFeatures(dataset(x), seed, CPU)(torch.as_tensor(x)).numpy()


def responses(features, x):
    """N×H×W×filters in float64, at every pixel and before the threshold of 0.5."""
    images = x.astype(np.float64).reshape(*x.shape[:2], -1, x.shape[-1])
    filters = features.weight.double().numpy()
    margins = [(0, 0), (0, 0), *((side // 2,) * 2 for side in filters.shape[2:])]
    padded = np.pad(images - images.mean(), margins, mode="edge")
    blurred = ndimage.convolve(padded, np.outer([1, 2, 1], [1, 2, 1])[None, None], mode="nearest")
    patches = sliding_window_view(blurred, filters.shape[2:], axis=(2, 3))
    return np.einsum("nchwij,fcij->nhwf", patches, filters) + features.bias.numpy() + 0.5


def cell_means(length, cells):
    """cells×length. A cell takes every position that its share of the axis touches."""
    at, cell = np.arange(length), np.arange(cells)[:, None]
    touched = ((at + 1) * cells > cell * length) & (at * cells < (cell + 1) * length)
    return touched / touched.sum(1, keepdims=True)


@pytest.mark.parametrize(
    ("shape", "cells", "strides"),
    [
        ((3, 16, 16), (8, 8), (1, 1)),
        ((1, 28, 28), (8, 8), (2, 2)),
        ((2, 7, 33), (3, 8), (1, 2)),
        ((2, 50), (1, 25), (1, 1)),
        ((1, 301), (1, 64), (1, 2)),
    ],
    ids=str,
)
def test_the_forward_pass_is_blur_filter_threshold_pool_and_root(shape, cells, strides):
    x = noise(6, *shape)
    features = PatchFeatures(dataset(x), 0, CPU)
    active = (responses(features, x)[:, :: strides[0], :: strides[1]] - 0.5).clip(0)
    down, across = map(cell_means, active.shape[1:3], cells)
    pooled = np.einsum("ah,bw,nhwf->nabf", down, across, active, optimize=True).reshape(6, -1)
    # Compared as squares, since the root magnifies rounding near 0.
    np.testing.assert_allclose(features(torch.from_numpy(x)).numpy() ** 2, pooled, atol=1e-4)


@pytest.mark.parametrize("shape", [(3, 10, 10), (2, 60)], ids=["images", "signals"])
def test_responses_are_standardised_and_come_in_both_signs(shape):
    x = noise(30, *shape).cumsum(-1)  # neighbours are correlated, as in real data
    found = responses(PatchFeatures(dataset(x), 0, CPU), x).reshape(-1, 32)
    np.testing.assert_allclose(found.mean(0), 0, atol=0.03)
    np.testing.assert_allclose(found.std(0), 1, atol=0.03)
    np.testing.assert_allclose(found[:, 16:], -found[:, :16], atol=1e-5)


@pytest.mark.parametrize(("gain", "offset"), [(1, 1000), (1, -3), (1e-6, 0), (1e6, 0)])
def test_the_units_of_the_data_do_not_matter(gain, offset):
    # One item, since items are drawn by their content; and values that float32 holds exactly.
    x = np.round(noise(1, 1, 24, 24) * 64) / 64
    np.testing.assert_allclose(features_of(x * gain + offset) ** 2, features_of(x) ** 2, atol=1e-3)


def test_bytes_are_read_as_shares_of_255():
    x = (noise(8, 3, 8, 8) * 255).astype(np.uint8)
    features = PatchFeatures(dataset(x), 0, CPU)
    as_bytes, as_floats = (features(torch.from_numpy(v)) for v in (x, x / 255))
    np.testing.assert_allclose(as_bytes**2, as_floats**2, atol=1e-4)


def test_the_seed_picks_the_filters_and_the_order_of_the_items_does_not():
    x = noise(320, 1, 6, 6)  # more items than the filters are drawn from
    first = features_of(x)
    np.testing.assert_allclose(features_of(x[::-1].copy())[::-1] ** 2, first**2, atol=1e-5)
    assert np.abs(features_of(x, seed=1) - first).mean() > 0.1


def test_constant_data_gives_features_of_zero():
    np.testing.assert_allclose(features_of(np.full((4, 1, 8, 8), 0.25, np.float32)), 0, atol=1e-5)


def test_features_tell_lying_bars_from_standing_ones_wherever_they_are():
    data = ow.load(bars(120))
    found = PatchFeatures(data, 0, CPU)(data.x).numpy().reshape(120, -1, 32).mean(1)
    y = data.y.numpy()
    centres = np.stack([found[:20][y[:20] == label].mean(0) for label in (0, 1)])
    nearest = np.linalg.norm(found[20:, None] - centres, axis=2).argmin(1)
    assert (nearest == y[20:]).mean() >= 0.9


def test_the_surroundings_of_a_place_are_read_bilinearly():
    maps, shares = noise(3, 2, 5, 7), noise(20, 2, seed=1)
    owners = np.arange(20) % 3
    found = around(torch.tensor(maps), Places(torch.tensor(owners), torch.tensor(shares)))
    down, across = np.mgrid[-1:2, -1:2]
    for row, owner, (x, y) in zip(found.view(20, 3, 3, 2), owners, shares, strict=True):
        at = [5 * y - 0.5 + down, 7 * x - 0.5 + across]
        wanted = [
            ndimage.map_coordinates(m.astype(float), at, order=1, mode="grid-constant")
            for m in maps[owner]
        ]
        np.testing.assert_allclose(row, np.dstack(wanted), atol=1e-5)
