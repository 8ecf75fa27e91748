"""Keypoints, from reading to training."""

import json

import numpy as np
import pytest
import torch

import orbitwise as ow
from orbitwise._core.targets.mirror_pairs import mirror_pairs

SIDE = 24
FACE = np.array([[0, 1], [-4, -3], [4, -3], [-2.5, 5], [2.5, 5]])  # a nose, eyes, a mouth's corners
FLIP_IDX = (0, 2, 1, 4, 3)


def scattered(shape, count=40, degrees=10):
    """count×K×3, each a little bent, turned and shifted."""
    rng = np.random.default_rng(0)
    points = (shape + rng.normal(0, 0.2, (count, *shape.shape))) @ [1, 1j]
    points = points * np.exp(1j * np.radians(rng.uniform(-degrees, degrees, (count, 1))))
    points += rng.uniform(9, SIDE - 9, (count, 1, 2)) @ [1, 1j]
    return np.dstack((points.real, points.imag, np.full(points.shape, 2)))


def faces(count=40):
    """The nose is red, the eyes are green, and the corners of the mouth are blue."""
    points = scattered(FACE, count)
    x = np.random.default_rng(0).integers(0, 60, (count, SIDE, SIDE, 3), np.uint8)
    for image, each in zip(x, points.astype(int), strict=True):
        for (column, row, _), colour in zip(each, (0, 1, 1, 2, 2), strict=True):
            image[row - 1 : row + 2, column - 1 : column + 2, colour] = 255
    return x, points


@pytest.mark.parametrize("spec", ["d4", "rotate:40+crop:0.3", "resized-crop:0.5+hflip"])
def test_a_point_goes_where_its_pixels_go(spec):
    x, points = faces(20)
    x[..., 0] = 255 * (x[..., 0] == 255)
    moved, found = ow.transforms.parse(spec)(x, keypoints=points, seed=0)
    for image, (column, row, seen) in zip(moved, found[:, 0], strict=True):
        assert bool(seen) == (0 <= column <= SIDE and 0 <= row <= SIDE)
        if 2 < min(column, row) <= max(column, row) < SIDE - 2:
            assert image[int(row), int(column), 0] > 100
    assert not np.allclose(found, points)


def test_a_flip_swaps_the_pairs_and_keeps_the_form_that_it_was_given():
    x, points = faces(8)
    flip = ow.transforms.parse("hflip:relabel=1/2,3/4")
    points[0, 1] = 0
    moved, found = flip(x, keypoints=points, seed=0)
    mirrored = np.where(points[..., 2:] > 0, points * [-1, 1, 1] + [SIDE, 0, 0], 0)[:, FLIP_IDX]
    is_flipped = (moved != x).any((1, 2, 3))
    assert 0 < is_flipped.sum() < 8
    np.testing.assert_allclose(found, np.where(is_flipped[:, None, None], mirrored, points))
    bare = flip(x, keypoints=torch.tensor(points[..., :2]), seed=0)[1]
    np.testing.assert_allclose(bare[1:], found[1:, :, :2])
    listed = flip(
        x, keypoints=[each[None].repeat(i % 3, 0) for i, each in enumerate(points)], seed=0
    )
    np.testing.assert_allclose(listed[1][5], found[[5, 5]])
    np.testing.assert_allclose(flip(x[3], keypoints=points[3], seed=0)[1], found[3])
    with pytest.raises(ow.Error, match="K×2 or K×3"):
        flip(x, keypoints=points[:4])


def test_an_object_takes_its_points_along_when_its_box_is_dropped():
    x = faces(12)[0]
    boxes = [np.array([[0.0, 0, 3, 3, 0], [8, 8, 16, 16, 1]])] * 12
    points = [np.array([[[1.0, 1, 2]], [[12, 12, 2]]])] * 12
    _, kept, found = ow.transforms.parse("crop:0.25")(x, boxes=boxes, keypoints=points, seed=0)
    assert {len(each) for each in kept} == {1, 2}
    for table, each in zip(kept, found, strict=True):
        assert len(table) == len(each)
        np.testing.assert_allclose(each[-1, 0, :2], table[-1, :2] + 4)


def test_points_follow_another_librarys_step_to_the_pixel():
    v2 = pytest.importorskip("torchvision.transforms.v2")
    x, points = faces(2)
    found = ow.transforms.wrap(v2.RandomVerticalFlip(1))(x, keypoints=points)[1]
    np.testing.assert_allclose(found, points * [1, -1, 1] + [0, SIDE, 0], atol=0.5)


CORNERS = np.array([[-4, -3], [4, -3], [4, 3], [-4, 3]])


@pytest.mark.parametrize(
    ("shape", "degrees", "left_right", "pairs"),
    [
        (FACE, 10, True, ((1, 2), (3, 4))),
        (FACE, 180, True, ((1, 2), (3, 4))),
        (FACE, 10, False, ((1, 2), (3, 4))),
        (FACE[1:3], 10, True, ((0, 1),)),
        (CORNERS, 10, True, ((0, 1), (2, 3))),
        (CORNERS, 10, False, ((0, 3), (1, 2))),
        (np.array([[0, -5], [0, 0], [0, 5]]), 180, True, ()),  # a spine
        (np.array([[0, 0], [6, 0], [0, 2], [1, -4], [4, 4]]), 10, True, ()),  # no symmetry
    ],
)
def test_the_pairs_that_a_flip_swaps(shape, degrees, left_right, pairs):
    points = scattered(shape, degrees=degrees)
    points[::3, -1] = 0  # hidden
    assert mirror_pairs(points, left_right=left_right) == pairs


def test_rank_gives_flip_idx_and_flips_only_with_it(tmp_path):
    x, points = faces()
    np.savez(tmp_path / "faces.npz", x=x, keypoints=points, x_test=x[:4], keypoints_test=points[:4])
    result = ow.rank(tmp_path / "faces.npz", transforms=["hflip", "d4"])
    assert (result.data.task, result.data.objects) == ("keypoints", {"object": 40})
    assert (result["hflip"].flip_idx, result["d4"].flip_idx) == (FLIP_IDX, None)
    assert result["hflip"].verdict == result["d4"].verdict == "harms"
    assert result.policy == "hflip:relabel=1/2,3/4"
    assert json.dumps(result.to_dict())
    assert len(result.example_boxes) == 5 * np.prod(result.policy_examples.shape[:2])


def test_arrays_of_every_form_are_read_and_resized():
    x, points = faces(6)
    several = [each[None].repeat(i % 3, 0) for i, each in enumerate(points)]
    for given in (points, points[..., :2], points[:, None], list(points), several):
        data = ow.load(ow.load(x, given), size=12)
        assert data.task == "keypoints"
        np.testing.assert_allclose(data.targets.values[1][0], points[1] * [0.5, 0.5, 1], rtol=1e-6)
    assert "Objects: 6 object" in str(ow.inspect(x, several))
    with pytest.raises(ow.Error, match="Give pixels"):
        ow.load(x, points[..., :2] / SIDE)


def test_a_network_learns_the_points_and_is_audited(tmp_path):
    x, points = faces()
    flip = "hflip:relabel=1/2,3/4"
    result = ow.train(x, points, transforms=flip, model="unet:8", epochs=40, out=tmp_path)
    assert (result.metric, result.test_accuracy > 0.8) == ("point AP", True)
    audited = ow.audit(tmp_path, x, points, transforms=[flip, "hflip"])
    assert audited[flip].consistency > 0.8 > 0.5 > audited["hflip"].consistency


@pytest.mark.parametrize(
    "answer",
    [
        lambda points: points[..., :2],
        lambda points: points[..., :2].flatten(1) / SIDE,
        lambda points: [
            {"boxes": p[:1], "keypoints": p[None] / torch.tensor([1, 1, 2])} for p in points
        ],
    ],
)
def test_audit_reads_coordinates(answer):
    x, points = faces(1)
    model = lambda batch: answer(torch.tensor(points).expand(len(batch), -1, -1))  # noqa: E731
    result = ow.audit(model, x, points, transforms="vflip")
    assert (result.accuracy, result["vflip"].consistency < 1) == (1, True)


def test_flip_idx_comes_from_whole_objects_where_windows_cut_them():
    shape = np.array([[0, -60], [-50, -30], [50, -30], [-20, 60], [20, 60]]) + 96
    points = shape + np.random.default_rng(0).normal(0, 2, (12, 5, 2))
    x = np.random.default_rng(0).integers(0, 60, (12, 192, 192, 3), np.uint8)
    for image, each in zip(x, points.astype(int), strict=True):
        for (left, top), shade in zip(each, (250, 180, 180, 120, 120), strict=True):
            image[top - 3 : top + 3, left - 3 : left + 3] = shade
    result = ow.rank(x, points, transforms="hflip", size=24, train_size=192, views=2)
    assert result["hflip"].flip_idx == FLIP_IDX
