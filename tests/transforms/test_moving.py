"""Masks and boxes against the same shapes painted into the image, and moved with it."""

import numpy as np
import pytest
import torch
from torch.nn import functional

import orbitwise as ow
from orbitwise._core.form import Form
from orbitwise._core.orbit import Orbit
from orbitwise._core.targets import IGNORE, Boxes, Masks
from orbitwise._core.transformation import move
from orbitwise.transforms import parse
from orbitwise.transforms._registry import FAMILIES

EXACT = ["hflip", "vflip", "rot180", "hflip+vflip", "crop:9:fill=zero", "crop:0.3:fill=zero:p=0.5"]
SQUARE = ["rot90", "d4", "hflip+rot90", "rot90+crop:5:fill=zero+vflip"]
NEAREST = [
    f"{step}:interp=nearest:fill=zero"
    for step in ("rotate:180", "rotate:80:step=40", "scale:0.6", "shear:40", "rotate:40:p=0.5")
]
BLENDED = [
    "rotate:60:fill=zero",
    "perspective:0.6:fill=zero",
    "perspective:0.4:fill=zero+rotate:30:fill=zero+perspective:0.4:fill=zero:p=0.5",
    "resized-crop:0.2",
    "resized-crop:0.3:p=0.5+vflip",
    "hflip+rotate:45:fill=zero+scale:0.4:fill=zero+shear:20:fill=zero+crop:8:fill=zero",
    "crop:12:fill=zero+crop:12:fill=zero",
]
SIZES = [(40, 40), (33, 52), (52, 33)]
CASES = [(spec, size) for spec in EXACT + NEAREST + BLENDED for size in SIZES]
CASES += [(spec, SIZES[0]) for spec in SQUARE]
COUNT = 24


def drawn(step, shape, count=COUNT):
    generator = torch.Generator().manual_seed(0)
    return step.draw(torch.rand(count, step.randoms, generator=generator).double(), shape)


def random_boxes(size, count=COUNT):
    rng, whole = np.random.default_rng(1), np.array(size[::-1])
    sides = rng.integers(8, 24, (count, 2))
    starts = rng.integers(0, whole - sides + 1)
    return torch.tensor(np.c_[starts, starts + sides, np.full(count, 3)], dtype=torch.float32)


def painted(boxes, size):
    images = torch.zeros(len(boxes), 1, *size, dtype=torch.float64)
    for image, (x1, y1, x2, y2, _) in zip(images, boxes.long(), strict=True):
        image[:, y1:y2, x1:x2] = 1
    return images


def outline(seen):
    down, across = seen.nonzero().T
    return torch.stack((across.min(), down.min(), across.max() + 1, down.max() + 1)).float()


def away_from_edges(values):
    planes = values[:, None].float()
    return (functional.max_pool2d(planes, 3, 1, 1) == -functional.max_pool2d(-planes, 3, 1, 1))[
        :, 0
    ]


def assert_masks_follow(step, params, size):
    """Blending makes a pixel beside an edge doubtful; no other may differ."""
    shapes = painted(random_boxes(size, len(params)), size)
    masks = move(step, Masks(shapes[:, 0].byte() * 7), params, (1, *size)).values
    assert set(masks.unique().tolist()) <= {0, 7, IGNORE}
    expected = 7 * (step.apply(shapes, params)[:, 0] > 0.5)
    expected[step.apply(torch.ones_like(shapes), params)[:, 0] < 0.5] = IGNORE
    differs = masks != expected
    assert not (differs & away_from_edges(expected) & away_from_edges(masks)).any()
    assert differs.float().mean() < 0.01


def assert_boxes_follow(step, params, size, within):
    boxes = random_boxes(size, len(params))
    moved = move(step, Boxes(tuple(boxes[:, None])), params, (1, *size)).values
    images = step.apply(painted(boxes, size), params)[:, 0]
    assert sum(map(len, moved)) > len(boxes) / 2
    for image, before, found in zip(images, boxes, moved, strict=True):
        if len(found):
            assert found[0, 4] == 3
            assert (found[0, :4] - outline(image > 0.3)).abs().max() <= within
        else:
            assert image.sum() < 0.2 * 4 * (before[2:4] - before[:2]).prod()  # zoomed twofold


@pytest.mark.parametrize(("spec", "size"), CASES)
def test_a_mask_agrees_with_its_painted_shape(spec, size):
    step = parse(spec)
    params = drawn(step, (1, *size))
    assert_masks_follow(step, params, size)
    if spec not in BLENDED:
        masks = torch.randint(200, (COUNT, *size), generator=torch.Generator().manual_seed(2))
        expected = step.apply(masks[:, None] + 1.0, params)[:, 0].long() - 1
        moved = move(step, Masks(masks.byte()), params, (1, *size)).values
        ties = 1e-3 if spec in NEAREST else 0
        assert (moved != expected % 256).float().mean() <= ties


@pytest.mark.parametrize(("spec", "size"), CASES)
def test_a_box_agrees_with_its_painted_shape(spec, size):
    step = parse(spec)
    within = 0 if spec in EXACT + SQUARE else 2.5  # a sharp corner holds no pixel's centre
    assert_boxes_follow(step, drawn(step, (1, *size)), size, within)


@pytest.mark.parametrize("size", SIZES[1:])
@pytest.mark.parametrize("spec", ["trivialaugment", "randaugment:9"])
def test_targets_follow_the_stock_recipes(spec, size):
    step = parse(spec)
    params = drawn(step, (1, *size), 400)
    params = params[(params[:, ::2] <= 5).all(1)][:40]  # the others change the paint
    assert set(params[:, 0].tolist()) == set(range(6))
    assert_masks_follow(step, params, size)
    assert_boxes_follow(step, params, size, within=2.5)


@pytest.mark.parametrize("spec", ["d4", "hflip+crop:2:fill=zero", "vflip+rotate:30:fill=zero"])
@pytest.mark.parametrize("even", [False, True])
def test_masks_follow_the_views_of_an_orbit(spec, even):
    orbit = Orbit.plan(parse(spec), Form((1, 40, 40)), most=8, drawn=8, seed=0)
    for params in (orbit.evenly_spread() if even else orbit).parameters(np.arange(4, dtype="u8")):
        assert_masks_follow(orbit.transformation, params, (40, 40))


@pytest.mark.parametrize("name", sorted(set(FAMILIES) - {"views"}))
def test_every_family_says_where_pixels_go(name):
    step = parse(name)
    shape = (3, 16) if step.kind == "signal" else (3, 16, 16)
    assert all(m.shape == (5, 3, 3) for m in step._moves(drawn(step, shape, 5), shape))


def test_keypoints_follow_a_change_of_perspective():
    x = torch.zeros(8, 1, 40, 60)
    x[..., 9:12, 14:17] = 1
    torch.manual_seed(0)
    moved, points = parse("perspective:0.6")(x, keypoints=torch.tensor([[[15.5, 10.5]]] * 8))
    centres = torch.cartesian_prod(torch.arange(40.0), torch.arange(60.0)).flip(1) + 0.5
    found = moved.flatten(1) @ centres / moved.sum((1, 2, 3))[:, None]
    assert (found - points[:, 0, :2]).abs().max() < 0.2
    assert found.std(0).min() > 0.5


def test_what_an_edge_fill_invents_is_ignored():
    params = torch.tensor([[1.0, -2.0]], dtype=torch.float64)
    masks = Masks(torch.arange(12).byte().view(1, 3, 4))
    moved = move(parse("crop:2"), masks, params, (1, 3, 4)).values
    assert moved.tolist() == [[[255] * 4, [2, 3, 255, 255], [6, 7, 255, 255]]]


def test_a_box_is_clipped_and_then_dropped():
    shifts = torch.tensor([[0, -5], [0, -8], [0, -9], [0, -12]], dtype=torch.float64)
    boxes = Boxes((torch.tensor([[0.0, 2, 10, 8, 1], [14, 0, 16, 4, 0]]),) * 4)
    moved = move(parse("crop:12"), boxes, shifts, (1, 20, 20)).values
    assert [each.tolist() for each in moved] == [
        [[0, 2, 5, 8, 1], [9, 0, 11, 4, 0]],
        [[0, 2, 2, 8, 1], [6, 0, 8, 4, 0]],
        [[5, 0, 7, 4, 0]],
        [[2, 0, 4, 4, 0]],
    ]


def test_a_box_that_fills_a_small_crop_stays():
    params = torch.tensor([[8, 8, 4, 4]], dtype=torch.float64)
    boxes = Boxes((torch.tensor([[1.0, 1, 19, 19, 0]]),))
    (moved,) = move(parse("resized-crop:0.01"), boxes, params, (1, 20, 20)).values
    assert moved.tolist() == [[0, 0, 20, 20, 0]]


def test_a_function_of_unknown_motion_is_refused():
    step = ow.transforms.product("hflip", lambda x: x.roll(1, -1))
    with pytest.raises(ow.Error, match="cannot follow <lambda>"):
        move(step, Masks(torch.zeros(2, 8, 8).byte()), drawn(step, (1, 8, 8), 2), (1, 8, 8))


def test_a_direct_call_returns_a_pair_in_the_types_given():
    x = torch.zeros(40, 1, 4, 6)
    x[..., 0] = 1
    flip, mask = ow.transforms.parse("hflip"), x[:, 0].numpy().astype("uint8")
    moved, masks = flip(x, mask=mask)
    assert (masks == moved[:, 0].numpy()).all()
    moved, boxes = flip(x, boxes=[torch.tensor([[0.0, 0, 1, 4, 3]])] * 40)
    assert [box[0, 0] for box in boxes] == [5 * image[0, 0, -1] for image in moved]
    moved, y = ow.transforms.parse("hflip:relabel=0/1")(x, y=torch.zeros(40, dtype=torch.long))
    assert y.tolist() == moved[:, 0, 0, -1].tolist()
    assert 0 < y.sum() < 40
