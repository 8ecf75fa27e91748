"""Each transformation against an answer written out, or against another library."""

import colorsys

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

from orbitwise.transforms import parse

MARKER = torch.tensor([[[1.0, 2, 3], [4, 5, 6], [7, 8, 9]]], dtype=torch.float64)


def applied(spec, item, *params):
    return parse(spec).apply(item[None], torch.tensor([params], dtype=torch.float64))[0]


@pytest.mark.parametrize(
    ("spec", "params", "answer"),
    [
        ("none", [0], [[1, 2, 3], [4, 5, 6], [7, 8, 9]]),
        ("hflip", [1], [[3, 2, 1], [6, 5, 4], [9, 8, 7]]),
        ("vflip", [1], [[7, 8, 9], [4, 5, 6], [1, 2, 3]]),
        ("rot180", [1], [[9, 8, 7], [6, 5, 4], [3, 2, 1]]),
        ("rot90", [1], [[3, 6, 9], [2, 5, 8], [1, 4, 7]]),
        ("d4", [5], [[1, 4, 7], [2, 5, 8], [3, 6, 9]]),
        ("rotate:90", [90], [[3, 6, 9], [2, 5, 8], [1, 4, 7]]),
        ("rotate:45:interp=nearest", [45], [[2, 3, 6], [1, 5, 9], [4, 7, 8]]),
        ("crop:1", [1, 0], [[1, 2, 3], [1, 2, 3], [4, 5, 6]]),
        ("crop:1:fill=zero", [0, -1], [[2, 3, 0], [5, 6, 0], [8, 9, 0]]),
        ("scale:0.5", [1], [[3, 3.5, 4], [4.5, 5, 5.5], [6, 6.5, 7]]),
        ("scale:0.5:fill=zero", [-0.5], [[0, 0, 0], [0, 5, 0], [0, 0, 0]]),
        ("shear:45:fill=zero", [45], [[0, 1, 2], [4, 5, 6], [8, 9, 0]]),
        ("cutout:0.45", [0, 1], [[1, 0.5, 0.5], [4, 0.5, 0.5], [7, 8, 9]]),
        ("invert", [1], [[0, -1, -2], [-3, -4, -5], [-6, -7, -8]]),
        ("gamma:0.5", [1], [[1, 4, 9], [16, 25, 36], [49, 64, 81]]),
    ],
)
def test_an_asymmetric_marker(spec, params, answer):
    np.testing.assert_allclose(applied(spec, MARKER, *params)[0], answer, atol=1e-12)


@pytest.mark.parametrize(
    ("spec", "answer"), [("shift", [3, 1, 2]), ("reverse", [3, 2, 1]), ("negate", [-1, -2, -3])]
)
def test_a_signal(spec, answer):
    assert applied(spec, MARKER[0, :1], 1)[0].tolist() == answer


def test_jitter_by_hand():
    grey = torch.tensor([[[0.2, 0.6]]], dtype=torch.float64)
    np.testing.assert_allclose(applied("jitter:1", grey, 0.5, -0.5, 0.9)[0], [[0.45, 0.75]])
    red = torch.tensor([1.0, 0, 0], dtype=torch.float64).reshape(3, 1, 1)
    np.testing.assert_allclose(applied("jitter:1", red, 0, 0, -1).flatten(), [0.299] * 3)


def test_hue_agrees_with_colorsys():
    pixels = np.vstack([np.random.default_rng(0).random((50, 3)), [[0.3] * 3, [1, 1, 0]]])
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in pixels]
    answer = [colorsys.hsv_to_rgb((h - 0.3) % 1, s, v) for h, s, v in hsv]
    result = applied("hue:0.5", torch.from_numpy(pixels.T[:, None]), -0.3)
    np.testing.assert_allclose(result[:, 0].T, answer, atol=1e-12)


def test_blur_and_rotation_agree_with_scipy_on_an_oblong_image():
    image = torch.rand(1, 9, 14, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    blurred = ndimage.gaussian_filter(image[0], 0.7, mode="nearest", radius=3)
    turned = ndimage.rotate(image[0].numpy(), 20, reshape=False, order=1, mode="nearest")
    np.testing.assert_allclose(applied("blur:1", image, 0.7)[0], blurred, atol=1e-12)
    np.testing.assert_allclose(applied("rotate:30", image, 20)[0], turned, atol=1e-12)


def test_noise_has_its_strength_as_deviation():
    assert parse("noise:0.05")(torch.full((3, 64, 64), 0.5), seed=0).std() == pytest.approx(
        0.05, rel=0.03
    )


def test_views_are_picked_before_they_are_changed():
    x = torch.arange(24.0).reshape(1, 3, 2, 2, 2)
    torch.manual_seed(0)
    seen = parse("hflip+views")(x.expand(200, -1, -1, -1, -1)).unique(dim=0)
    assert torch.equal(seen, torch.cat((x[0], x[0].flip(-1))).unique(dim=0))


def test_channels_last_arrays_and_pillow_images_keep_their_type():
    pixels = np.random.default_rng(0).integers(0, 256, (8, 10, 3), np.uint8)
    flip = parse("hflip")
    for seed in range(4):
        answer = flip(pixels.transpose(2, 0, 1), seed=seed).transpose(1, 2, 0)
        assert np.array_equal(flip(pixels, seed=seed), answer)
        assert np.array_equal(flip(Image.fromarray(pixels), seed=seed), answer)
