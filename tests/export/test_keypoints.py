"""Keypoints must stay on the spots that are painted for them, and keep their meaning in a flip."""

import random

import numpy as np
import pytest
import torch

import orbitwise as ow
from orbitwise.transforms._families.base import Assumption
from orbitwise.transforms._registry import FAMILIES

POINTS = np.array([[24, 14], [15, 27], [33, 27]], np.float32)  # a nose, and two eyes
STEPS = [
    family.name
    for family in FAMILIES.values()
    if (step := ow.transforms.parse(family.name)).kind == "image"
    and step.moves_pixels
    and step.assumes is not Assumption.NO_TARGETS
]


def outputs(spec, to, complete, points=POINTS, edit=str):
    """Images with a spot in channel k for point k, and their points, after the exported code."""
    size = 48 if complete else None
    module = {}
    exec(edit(ow.export(spec, to=to, task="keypoints", complete=complete, size=size).code), module)
    transform, image = module["train_transform" if complete else "transform"], np.zeros((48, 48, 3))
    for channel, (x, y) in enumerate(POINTS.astype(int)):
        image[y - 2 : y + 3, x - 2 : x + 3, channel] = 255
    torch.manual_seed(0), random.seed(0)
    if to == "albumentations":
        transform.set_random_state(np.random.default_rng(0), random.Random(0))
    for _ in range(8):
        if to == "albumentations":
            found = transform(image=image.astype(np.uint8), keypoints=points)
            moved = torch.as_tensor(found["image"])
            yield moved if complete else moved.permute(2, 0, 1), torch.tensor(found["keypoints"])
        else:
            from torchvision import tv_tensors

            planes = tv_tensors.Image(torch.tensor(image).byte().permute(2, 0, 1))
            yield transform(planes, tv_tensors.KeyPoints(points, canvas_size=(48, 48)))


def spots(image):
    lit = [(plane > (plane.min() + plane.max()) / 2).nonzero().flip(1) for plane in image.float()]
    return torch.stack([pixels.float().mean(0) for pixels in lit])


@pytest.mark.parametrize("complete", [False, True])
@pytest.mark.parametrize("to", ["torchvision", "albumentations"])
def test_points_follow_every_step(to, complete):
    for name in [*STEPS, "blur"]:
        spec = {"resized-crop": "resized-crop:0.7"}.get(name, name)
        for image, points in outputs(spec, to, complete):
            assert (spots(image) - points).abs().max() <= 1.5, spec


@pytest.mark.parametrize("complete", [False, True])
@pytest.mark.parametrize("to", ["torchvision", "albumentations"])
def test_a_flip_swaps_the_pairs(to, complete):
    were_flipped = set()
    for image, points in outputs("hflip:relabel=1/2", to, complete):
        were_flipped.add(bool(spots(image)[1, 0] > 24))
        assert (points - torch.tensor(POINTS)).abs().max() <= 1  # the face is its own mirror image
    assert were_flipped == {False, True}


def test_albumentations_swaps_within_each_object():
    both = np.concatenate((POINTS, POINTS + np.float32([0, 9])))
    found = outputs(
        "hflip:relabel=1/2",
        "albumentations",
        False,
        both,
        lambda code: code.replace("per_object=None", "per_object=3"),
    )
    assert all((points - torch.tensor(both)).abs().max() <= 1 for _, points in found)
