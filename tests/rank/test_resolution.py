"""Large images, whose targets lie in detail that a thumbnail hides."""

import numpy as np
import pytest
import torch
from PIL import Image

import orbitwise as ow
from orbitwise._core.targets.masks import _square_sizes
from orbitwise._rank.proxy.two_scales import in_a_window, when_shrunk
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms import parse
from orbitwise.transforms._grammar import spec_of

from support import bars

SIDE = 384
ARROW = np.abs(np.arange(11) - 5)[:, None] * 2 <= np.arange(11)


def backdrops(count, rng):
    coarse = (Image.fromarray(rng.uniform(80, 170, (5, 5)).astype("f")) for _ in range(count))
    smooth = np.stack([image.resize((SIDE, SIDE), Image.Resampling.BICUBIC) for image in coarse])
    return smooth + 8 * rng.standard_normal(smooth.shape, np.float32)


def stripes(count=40, width=2):
    """Lying or standing by class, and too fine for a thumbnail."""
    rng, y = np.random.default_rng(0), np.arange(count) % 2
    x = backdrops(count, rng)
    for image, label in zip(x, y, strict=True):
        phase = rng.integers(2 * width)
        (image.T if label else image)[:] += 40 * ((np.arange(SIDE) + phase) // width % 2) - 20
    return x.clip(0, 255).astype(np.uint8), y


@pytest.fixture(scope="module")
def arrows():
    """Shapes of 11 pixels that point left or right, which is their class."""
    rng = np.random.default_rng(0)
    x, masks, boxes = backdrops(24, rng), np.zeros((24, SIDE, SIDE), np.uint8), []
    for image, mask in zip(x, masks, strict=True):
        corners, labels = rng.integers(0, SIDE - 11, (5, 2)), rng.integers(0, 2, 5)
        for (left, top), label in zip(corners, labels, strict=True):
            shape, place = np.fliplr(ARROW) if label else ARROW, np.s_[top:, left:]
            image[place][:11, :11][shape], mask[place][:11, :11][shape] = 250, 1 + label
        boxes.append(np.c_[corners, corners + 11, labels].astype("f"))
    return x.clip(0, 255).astype(np.uint8), {"boxes": boxes, "masks": masks}


@pytest.fixture(autouse=True)
def few_windows(monkeypatch):
    monkeypatch.setitem(vars(SETTINGS), "dense_windows", 96)
    monkeypatch.setitem(vars(SETTINGS), "points", 400)


def harmful(result):
    return {c.transform for c in result.candidates if c.verdict == "harms"}


@pytest.mark.parametrize("width", [1, 2])
def test_turns_and_blur_harm_a_fine_texture_and_flips_do_not(width):
    tried = ["hflip", "vflip", "rot90", "blur:3", "noise:0.02"]
    result = ow.rank(*stripes(width=width), transforms=tried, views=6)
    assert harmful(result) == {"rot90", "blur:3"}
    assert "--train-size" in result.data.assumed[0].flag
    assert result.data.visible is None


@pytest.mark.parametrize("kind", ["boxes", "masks"])
def test_a_flip_swaps_the_classes_of_small_objects(arrows, kind, tmp_path):
    result = ow.rank(arrows[0], arrows[1][kind], transforms=["hflip", "vflip"])
    assert harmful(result) == {"hflip"}
    assert len(result["hflip"].relabel) == 1
    assert result.data.visible > 0.95
    assert result.warnings == ()
    result.save_report(tmp_path / "page.html")


def test_check_looks_as_closely(arrows):
    result = ow.check(arrows[0], arrows[1]["boxes"], pipeline="hflip+vflip", add=False)
    assert [step.action for step in result.steps] == ["drop", "keep"]


@pytest.mark.parametrize("options", [{"size": 64}, {"train_size": 48}])
def test_objects_that_are_lost_at_the_size_given_are_warned_of(arrows, options):
    result = ow.rank(arrows[0], arrows[1]["boxes"], transforms="none", **options)
    assert (result.data.visible, result.data.assumed) == (0, ())
    assert any(warning.startswith("Only 0% of the objects") for warning in result.warnings)


def test_strengths_in_pixels_are_for_what_the_model_sees(arrows):
    options = {"transforms": "none", "require": "crop:16+blur:2", "views": 2}
    cropped = ow.rank(arrows[0], arrows[1]["masks"], train_crop=128, **options)
    assert (cropped.policy, cropped.train_crop) == ("crop:0.125+blur:0.01562:unit=side", 128)
    assert ow.rank(*bars(20), train_size=160, **options).policy == "crop:0.1+blur:0.0125:unit=side"


def test_detail_that_training_shrinks_away_is_not_judged():
    result = ow.rank(*stripes(width=1), train_size=96, transforms="rot90")
    assert result["rot90"].verdict == "unknown"


def test_classes_that_a_thumbnail_shows_need_no_windows():
    x, y = stripes()
    result = ow.rank(x // 2 + (100 * y[:, None, None]).astype(np.uint8), y, transforms="none")
    assert (result.train_size, result.data.assumed) == (None, ())


def test_a_step_acts_on_both_views_as_at_the_training_size():
    step = parse("hflip+crop:32+blur:2+noise:0.08:p=0.5")
    whole = when_shrunk(step, (3, 256, 256), 4)
    assert spec_of(whole) == "hflip+crop:0.125+blur:0.007812:unit=side+noise:0.02:p=0.5"
    assert whole.spec == step.spec
    window = spec_of(in_a_window(whole, (3, 64, 64), 4))
    assert window == "hflip+crop:0.125+blur:1.999872+noise:0.08:p=0.5"


@pytest.mark.parametrize("spec", ["sharpen:2", "low-resolution:3:p=0.9", "jpeg:10"])
def test_a_step_on_single_pixels_fades_from_the_whole_view_alone(spec):
    step, x = parse(spec), np.random.default_rng(0).random((8, 3, 16, 16))
    whole = when_shrunk(step, (3, 64, 64), 4)
    assert 0 < abs(whole(x, seed=0) - x).mean() < 0.26 * abs(step(x, seed=0) - x).mean()
    assert np.array_equal(in_a_window(whole, (3, 16, 16), 4)(x, seed=0), step(x, seed=0))


@pytest.mark.parametrize("seed", range(5))
def test_the_largest_squares_equal_their_definition(seed):
    cells = torch.rand(1, 1, 4, 5, generator=torch.Generator().manual_seed(seed))
    mask = (3 * torch.nn.functional.interpolate(cells, (14, 17), mode="bilinear")[0, 0]).int()
    for (row, column), size in np.ndenumerate(_square_sizes(mask.numpy())):
        squares = (
            mask[row - n : row + 1, column - n : column + 1] for n in range(min(row, column) + 1)
        )
        assert size == sum(len(square.unique()) == 1 for square in squares)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"train_size": 0}, "--train-size"),
        ({"train_crop": 10**6}, "--train-crop"),
        ({"train_size": 64, "train_crop": 128}, "no larger"),
    ],
)
def test_a_bad_scale_is_named(options, words):
    with pytest.raises(ow.Error, match=words):
        ow.rank(*bars(20), **options)
