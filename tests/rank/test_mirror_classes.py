"""Classes that a flip swaps, where the proxy model can tell them by their backgrounds."""

import numpy as np
import pytest
import torch
from scipy import ndimage

import orbitwise as ow
from orbitwise._rank.mirror_classes import mirror_classes


def signs(kinds, each=8, frames=4):
    """Frames of several physical signs of each kind. A sign's frames share their scene."""
    rng, (down, across) = np.random.default_rng(0), np.mgrid[-12:12, -12:12] + 0.5
    shapes = {
        "left": (abs(down) < (across + 7) / 2) & (across < 7),
        "right": (abs(down) < (7 - across) / 2) & (across > -7),
        "ahead": (abs(across) < (down + 7) / 2) & (down < 7),
        "slash": (abs(down + across) < 3) & (abs(down) < 7),
    }
    x, y = [], []
    for kind in np.repeat(kinds, each):
        scene = 90 + 400 * ndimage.gaussian_filter(rng.normal(size=(24, 24, 3)), (3, 3, 0))
        for _ in range(frames):
            sign = np.roll(shapes[kind], rng.integers(-1, 2, 2), (0, 1))[..., None]
            x.append(rng.uniform(0.6, 1.2) * (scene + 30 * sign) + rng.normal(0, 3, scene.shape))
            y.append(kind)
    return np.array(x).clip(0, 255).astype(np.uint8), np.array(y)


def test_every_step_that_flips_them_harms_and_the_swap_is_offered():
    result = ow.rank(*signs(["left", "right", "ahead"]), transforms=["hflip", "hflip+crop:1"])
    assert result["hflip"].relabel == (("left", "right"),)
    for spec in ("hflip", "hflip+crop:1"):
        assert (result[spec].verdict, result[spec].confuses) == ("harms", (("left", "right"),))
    assert "hflip" not in result.policy


@pytest.mark.parametrize("kinds", [["left", "ahead"], ["left", "slash"], ["right", "right"]])
def test_a_class_without_a_mirror_image_has_no_partner(kinds):
    x, _ = signs(kinds)
    labels = np.arange(len(x)) * 2 // len(x)
    assert mirror_classes(torch.from_numpy(x).movedim(3, 1), labels, np.arange(len(x))) == []


@pytest.mark.parametrize("name", ["mnist", "cifar100", "photos/signdigits", "photos/bloodcells"])
def test_real_datasets_have_none(real_data, name):
    data = ow.load(real_data / f"{name}.npz", samples=600)
    assert mirror_classes(data.x, data.y.numpy(), np.arange(len(data))) == []


def test_frames_that_share_a_scene_are_warned_of_until_they_are_named():
    def warns(*data, **options):
        return "--group" in "".join(ow.rank(*data, transforms="none", **options).warnings)

    x, y = signs(["left", "ahead"])
    assert warns(x, y)
    assert not warns(x, y, group=np.arange(len(y)) // 4)
    assert not warns(*signs(["left", "ahead"], each=32, frames=1))
