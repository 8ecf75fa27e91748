"""The steps for another camera, light or stain, against plain definitions and real codecs."""

import io
import itertools

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scipy import ndimage

import orbitwise as ow
from orbitwise._report.words import in_words
from orbitwise.transforms import parse
from orbitwise.transforms._registry import FAMILIES
from orbitwise.transforms._steps import strength_of

NAMES = [
    "exposure",
    "white-balance",
    "stain",
    "sharpen",
    "motion-blur",
    "jpeg",
    "low-resolution",
    "perspective",
]
IMAGE = np.random.default_rng(0).random((13, 18, 3))


def applied(spec, row, image=IMAGE):
    x = torch.from_numpy(image).permute(2, 0, 1)[None]
    return parse(spec).apply(x, torch.tensor([row]).double())[0].permute(1, 2, 0).numpy()


def read_at(down, across):
    planes = IMAGE.transpose(2, 0, 1)
    read = [ndimage.map_coordinates(p, (down, across), order=1, mode="nearest") for p in planes]
    return np.stack(read, -1)


def exposure(stops):
    return IMAGE * 2**stops


def white_balance(*logs):
    return IMAGE * np.exp(logs) / np.exp(np.mean(logs))


def stain(*row):
    stains = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
    amounts = -np.log(IMAGE + 1 / 255) @ np.linalg.inv(stains)
    return np.exp(-(amounts * np.add(1, row[:3]) + row[3:]) @ stains) - 1 / 255


def sharpen(amount):
    blurred = ndimage.gaussian_filter(IMAGE, 1, mode="nearest", radius=3, axes=(0, 1))
    return IMAGE + amount * (IMAGE - blurred)


def motion_blur(length, angle):
    down, across = np.indices(IMAGE.shape[:2])
    sin, cos = np.sin(np.radians(angle)), np.cos(np.radians(angle))
    along = length * ((np.arange(12) + 0.5) / 12 - 0.5)
    return np.mean([read_at(down - t * sin, across + t * cos) for t in along], 0)


def low_resolution(factor):
    small = cv2.resize(IMAGE, (round(18 / factor), round(13 / factor)), None, 0, 0, cv2.INTER_AREA)
    return cv2.resize(small, (18, 13))


def perspective(right, bottom):
    down, across = np.indices(IMAGE.shape[:2]) - np.reshape([6, 8.5], (2, 1, 1))
    nearness = 1 - right * across / 18 - bottom * down / 13
    return read_at(down / nearness + 6, across / nearness + 8.5)


@pytest.mark.parametrize(
    "oracle", [exposure, white_balance, stain, sharpen, motion_blur, low_resolution, perspective]
)
def test_a_step_equals_its_definition(oracle):
    step = parse(oracle.__name__.replace("_", "-"))
    uniform = torch.from_numpy(np.random.default_rng(1).random((6, step.randoms)))
    for row in step.draw(uniform, (3, 13, 18)).tolist():
        np.testing.assert_allclose(applied(step, row), oracle(*row).clip(0, 1), atol=1e-6)


@pytest.mark.parametrize("quality", [5, 30, 75, 95])
@pytest.mark.parametrize("shape", [(32, 32, 3), (27, 41, 3), (27, 41, 1)])
def test_jpeg_loses_what_libjpeg_loses(shape, quality):
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), (1, 1, 0.7))
    pixels = (128 + 50 * smooth / smooth.std()).clip(0, 255).astype(np.uint8)
    Image.fromarray(pixels.squeeze()).save(file := io.BytesIO(), "JPEG", quality=quality)
    saved = np.asarray(Image.open(file), float).reshape(shape)
    ours = 255 * applied("jpeg:1", [quality], pixels / 255)
    # libjpeg rounds to whole levels between its stages, which tips a few coefficients.
    assert abs(ours - saved).mean() < 0.5 + 0.15 * abs(pixels - saved).mean()


def drawn(spec):
    step = parse(spec)
    uniform = np.random.default_rng(0).random((2000, step.randoms))
    return step.draw(torch.from_numpy(uniform), (3, 20, 40))


@pytest.mark.parametrize(
    ("spec", "low", "high"),
    [
        ("exposure:2", [-2], [2]),
        *((f"{name}:0.4:way=up", [0], [0.4]) for name in ("exposure", "gamma", "rotate")),
        *((f"{name}:0.4:way=down", [-0.4], [0]) for name in ("scale", "hue")),
        ("rotate:180:step=90:way=down", [-180], [0]),
        ("jitter:0.4:only=contrast:way=down", [0, -0.4, 0], [0, 0, 0]),
        ("white-balance:0.4", [-0.4] * 3, [0.4] * 3),
        ("sharpen:2", [0], [2]),
        ("low-resolution:3", [1], [3]),
        ("jpeg:30", [30], [100]),
        ("motion-blur:0.25:unit=side", [0, 0], [5, 180]),
    ],
)
def test_the_range_that_is_drawn(spec, low, high):
    rows = drawn(spec)
    assert rows.amin(0).tolist() == pytest.approx(low, abs=0.01 * max(1, *high))
    assert rows.amax(0).tolist() == pytest.approx(high, abs=0.01 * max(1, *high))


@pytest.mark.parametrize(
    ("spec", "words", "sign"),
    [
        ("exposure:1:way=down", "only darker by up to 1 stop", -1),
        ("gamma:0.3:way=up", "only darker midtones (gamma +30%)", -1),
        ("jitter:0.2:only=brightness:way=up", "brightness only raised, by up to 20%", 1),
    ],
)
def test_the_words_name_the_side_that_is_taken(spec, words, sign):
    assert in_words(spec) == words
    assert (sign * (parse(spec)(IMAGE, seed=0) - IMAGE)).min() >= -1e-12


@pytest.mark.parametrize("name", NAMES)
def test_a_ladder_climbs_in_small_steps_and_is_not_tried_unasked(name):
    rungs = [strength_of(parse(f"{name}:{rung}"), (3, 32, 32)) for rung in FAMILIES[name].sweep]
    assert all(1 < high / low < 1.61 for low, high in itertools.pairwise(rungs))
    assert not FAMILIES[name].candidates


@pytest.mark.parametrize("spec", ["low-resolution:0.5", "jpeg:0.5", "jpeg:101", "stain:way=up"])
def test_what_has_no_meaning_is_refused(spec):
    with pytest.raises(ow.Error, match=spec):
        parse(spec)
