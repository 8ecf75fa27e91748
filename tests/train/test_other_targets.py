"""Training with masks, numbers and tags."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

import orbitwise as ow

from support import bars, box_of

STORED = Path(__file__).parents[1] / "stored"


def spots(count=160):
    """A bright spot, and how far right of the middle it is."""
    rng = np.random.default_rng(0)
    x, left = rng.integers(0, 90, (count, 12, 12), np.uint8), rng.integers(0, 10, count)
    for image, at in zip(x, left, strict=True):
        image[4:8, at : at + 3] = 255
    return x, 100 * (left - 4.5)


@pytest.mark.parametrize("method", ["augment", "regularise", "average"])
def test_a_unet_learns_masks_and_reloads(method, tmp_path):
    x = bars(60, side=16)[0]
    np.savez(tmp_path / "data.npz", x=x, mask=(x == 255).astype(np.uint8))
    options = {"transforms": "hflip+vflip", "method": method, "model": "unet:4", "epochs": 40}
    result = ow.train(tmp_path / "data.npz", out=tmp_path / "run", **options)
    assert (result.metric, result.test_accuracy > 0.85) == ("mean IoU", True)
    batch = torch.tensor(x[:2, None]) / 255
    torch.testing.assert_close(ow.load_model(tmp_path / "run")(batch), result.model(batch))


def test_a_flip_spoils_a_signed_number_unless_it_is_negated():
    options = {"model": "mlp:32", "schedule": "adam", "epochs": 60, "task": "regression"}
    plain, negated = (
        ow.train(spots(), transforms=s, **options) for s in ("hflip", "hflip:relabel=negate")
    )
    assert (negated.metric, plain.test_accuracy < 0.3 < 0.8 < negated.test_accuracy) == ("R²", True)


def test_tags_are_learned_and_compared():
    x, right = spots()
    tags = np.c_[right > 0, np.abs(right) < 200].astype(int)
    result = ow.compare(
        x, tags, transforms="hflip", seeds=1, model="mlp:32", schedule="adam", epochs=60
    )
    assert result["hflip"].gain < -0.05


def test_a_detector_is_trained_reloaded_and_audited(tmp_path):
    x, y = bars(60, side=16)
    boxes = [np.array([[*box_of(image), label]]) for image, label in zip(x, y, strict=True)]
    result = ow.train(x, boxes, transforms="hflip", model="unet:8", epochs=30, out=tmp_path)
    assert (result.metric, result.test_accuracy > 0.7) == ("AP", True)
    audited = ow.audit(tmp_path, x, boxes, transforms=["hflip", "rot90"])
    assert audited["hflip"].consistency > 0.8 > 0.2 > audited["rot90"].consistency
    with pytest.raises(ow.Error, match="--method average does not suit detection"):
        ow.train(x, boxes, method="average")


@pytest.mark.parametrize("task", ["segmentation", "regression", "detection", "keypoints"])
def test_a_stored_model_of_format_3_gives_its_stored_outputs(task):
    case = json.loads((STORED / "models-3" / task / "outputs.json").read_text())
    x = torch.linspace(0, 1, torch.Size(case["shape"]).numel()).reshape(case["shape"]) ** 3
    found = ow.load_model(STORED / "models-3" / task)(x)
    stored = torch.tensor(case["outputs"])  # of many detections or heatmaps, the first
    torch.testing.assert_close(found[:, : stored.shape[1]], stored, atol=1e-4, rtol=1e-4)
