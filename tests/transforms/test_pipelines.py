"""Whole pipelines of other libraries, wrapped."""

import warnings

import numpy as np
import pytest
import torch
from torch import nn

import orbitwise as ow
from orbitwise.transforms import wrap

from support import bars, random_images


@pytest.mark.parametrize("nested", [False, True])
def test_the_steps_of_an_albumentations_pipeline_draw_apart(nested):
    import albumentations as A

    last = A.Sequential([A.VerticalFlip(p=0.5)], p=1) if nested else A.VerticalFlip(p=0.5)
    flips = wrap(A.Compose([A.HorizontalFlip(p=0.5), last]))
    torch.manual_seed(0)
    assert len(flips(torch.rand(1, 3, 6, 6).expand(40, -1, -1, -1)).unique(dim=0)) == 4


def flip_then_normalize(library):
    module = pytest.importorskip(library)
    if library == "albumentations":
        return module.Compose([module.HorizontalFlip(p=0.5), module.Normalize()])
    steps = module.RandomHorizontalFlip(p=0.5), module.Normalize([0.5] * 3, [0.25] * 3)
    return module.AugmentationSequential(*steps) if "kornia" in library else module.Compose(steps)


@pytest.mark.parametrize(
    "library",
    [
        "albumentations",
        "kornia.augmentation",
        "torchvision.transforms",
        "torchvision.transforms.v2",
    ],
)
def test_normalize_is_left_out_of_an_analysis_and_kept_in_a_call(library):
    x, pipeline = random_images(4), flip_then_normalize(library)
    with pytest.warns(UserWarning, match="without its Normalize"):
        found = ow.distances(x, pipeline, views=16).direct
    np.testing.assert_allclose(found, ow.distances(x, "hflip").direct, atol=1e-5)
    assert wrap(pipeline)(x / 255).min() < -1


@pytest.mark.parametrize(
    "hidden",
    [lambda x: (x.flip(-1) - 0.13) / 0.31, lambda x: 255 * x, lambda x: x - x.mean() - 0.3],
)
def test_standardising_that_cannot_be_left_out_is_named(hidden):
    with pytest.raises(ow.Error, match="Leave out Normalize"):
        ow.rank(bars(20), transforms=hidden)


@pytest.mark.parametrize("fair", [lambda x: x + torch.randn_like(x), torch.neg, lambda x: 2 * x])
def test_other_ways_to_leave_the_range_are_judged(fair):
    assert ow.distances(random_images(3), fair, views=2).matrix.shape == (3, 3)


def test_pipelines_of_one_name_are_told_apart():
    import albumentations as A

    flips = [A.Compose([kind(p=1)]) for kind in (A.HorizontalFlip, A.VerticalFlip)]
    others = [lambda x: x, lambda x: x.flip(-1), wrap(lambda x: x, name="hflip"), "hflip"]
    x = torch.tensor([[[[0.0, 1], [0, 1]]], [[[1, 0], [1, 0]]]])
    result = ow.audit(lambda b: b[:, 0, 0], x, transforms=flips + others, layout="NCHW")
    found = {candidate.transform: candidate.consistency for candidate in result.candidates[1:]}
    names = ["Compose", "Compose#2", "<lambda>", "<lambda>#2", "hflip#2", "hflip"]
    assert found == dict(zip(names, [0, 1, 1, 0, 1, 0], strict=True))


@pytest.mark.parametrize(
    ("model", "spec", "shape"),
    [
        (nn.Conv2d(3, 2, 1), "hflip", (3, 6, 6)),
        (lambda x: {"out": x[:, 0, ::2, ::2]}, "jitter+rotate:10", (3, 6, 6)),
        (nn.Conv1d(2, 3, 1), "reverse", (2, 8)),
    ],
)
def test_averaging_a_segmenter_warns_once(model, spec, shape):
    averaged = ow.average(model, spec)
    with pytest.warns(UserWarning, match="segmentation") as caught:
        averaged(torch.rand(2, *shape)), averaged(torch.rand(2, *shape))
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("model", "spec"), [(nn.Conv2d(3, 2, 1), "invert+noise:p=0.5"), (nn.Conv2d(3, 2, 6), "d4")]
)
def test_maps_that_stay_in_place_and_single_scores_do_not_warn(model, spec):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ow.average(model, spec)(torch.rand(2, 3, 6, 6))
    assert not caught
