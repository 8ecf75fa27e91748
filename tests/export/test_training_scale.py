"""Exported code is for the scale of training: a crop of a large image stays a crop."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from PIL import Image
from torchvision import tv_tensors

import orbitwise as ow
from orbitwise._report.pages import _listings
from orbitwise._report.terminal.ranking import next_steps

STORED = Path(__file__).parents[1] / "stored"
POLICY = STORED / "policy-2.json"  # crops of 16 from images of 48
LIBRARIES = ["torchvision", "albumentations", "kornia", "timm"]


def ramps(height, width):
    """Red counts the rows and green the columns, from 1."""
    down, across = np.indices((height, width)) + 1
    return np.dstack((down, across, down)).astype(np.uint8)


def pipelines(spec, to, **options):
    names = {}
    exec(ow.export(spec, to=to, complete=True, mean=0, std=1 / 255, **options).code, names)
    return names["train_transform"], names["eval_transform"]


def run(library, transform, photo):
    if library == "albumentations":
        return transform(image=photo)["image"]
    if library == "kornia":
        return transform(torch.tensor(photo).permute(2, 0, 1) / 255)[0]
    return transform(Image.fromarray(photo))


def pixel_size(view):
    """In pixels of the photo."""
    return float(view[0, -1, 0] - view[0, 0, 0]) / (view.shape[1] - 1)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(("size", "pixel"), [(None, 1), (48, 2)])
def test_windows_are_cut_at_the_scale_of_training(library, size, pixel):
    train, evaluate = pipelines("hflip", library, train_size=size, train_crop=16)
    views = [run(library, t, ramps(96, 120)) for t in [evaluate] + [train] * 12]
    assert {view.shape for view in views} == {(3, 16, 16)}
    assert [pixel_size(view) for view in views] == pytest.approx([pixel] * 13, abs=0.1)
    assert views[0][0].mean() == pytest.approx(48.5, abs=1)
    assert np.ptp([view[0].mean() for view in views]) > 16


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_small_image_is_padded_and_not_enlarged(library):
    for transform in pipelines("none", library, train_crop=16):
        view = run(library, transform, ramps(10, 40))
        assert (view.shape, int((view[1] > 0.5).sum())) == ((3, 16, 16), 160)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_resized_crop_is_cut_from_the_window(library):
    train, _ = pipelines("resized-crop:0.5", library, train_crop=16)
    assert all(0.5 < pixel_size(run(library, train, ramps(96, 96))) < 1.05 for _ in range(8))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("task", ["segmentation", "detection"])
@pytest.mark.parametrize("library", LIBRARIES[:2])
def test_targets_follow_the_window_and_are_evaluated_whole(library, task):
    photo, box = ramps(10, 40), [0.0, 2, 40, 6]

    def through(transform):
        if library == "albumentations":
            boxes = {"bboxes": [[*box, 0]]} if task == "detection" else {}
            found = transform(image=photo, mask=photo[..., 1], **boxes)
            return found["image"], found["mask"], [each[:4] for each in found.get("bboxes", [])]
        boxes = tv_tensors.BoundingBoxes([box], format="XYXY", canvas_size=(10, 40))
        given = {"mask": tv_tensors.Mask(photo[None, ..., 1]), "boxes": boxes}
        image, found = transform(Image.fromarray(photo), given | {"labels": torch.tensor([0])})
        return image, found["mask"][0], found["boxes"]

    train, evaluate = pipelines("none", library, train_crop=16, task=task)
    image, mask, boxes = through(train)
    if task == "segmentation":
        assert torch.equal(mask.long(), image[1].round().long().where(image[1] > 0.5, 255))
    else:
        top = int((image[0, :, 0].round() == 3).nonzero())
        np.testing.assert_allclose(boxes, [[0, top, 16, top + 4]], atol=1e-3)
    image, mask, _ = through(evaluate)
    assert (image.shape, mask.tolist()) == ((3, 10, 40), photo[..., 1].tolist())


@pytest.mark.parametrize("library", LIBRARIES[2:])
def test_windows_that_would_leave_targets_behind_are_refused(library):
    with pytest.raises(ow.Error, match="images alone"):
        pipelines("hue", library, train_crop=16, task="segmentation")


@pytest.mark.parametrize(
    ("options", "size", "said"),
    [
        ({}, 16, "crops of 16 pixels from images of 48"),
        ({"size": 32}, 32, "crops of 32 pixels from images of 48"),
        ({"train_crop": 24}, 24, "crops of 24 pixels from the images as they are"),
        ({"train_size": 64}, 64, "v2.Resize(64)"),
    ],
)
def test_a_policy_of_version_2_sets_the_scale_unless_it_is_given(options, size, said):
    result = ow.export(POLICY, to="torchvision", complete=True, **options)
    assert (result.size, result.spec) == (size, "hflip+crop:0.125")
    assert said in result.code
    assert f"padding={size // 8}" in result.code


def test_the_pixels_of_a_plain_spec_are_those_that_the_model_gets():
    assert "pixels=4," in ow.export("crop:4", to="kornia", train_crop=256).code


@pytest.mark.parametrize(
    "options", [{"size": 64}, {"size": 32, "train_crop": 16}, {"train_size": 8, "train_crop": 16}]
)
def test_sizes_that_disagree_are_refused(options):
    with pytest.raises(ow.Error, match="size"):
        ow.export(POLICY, to="kornia", **options)


def test_a_bad_scale_names_its_policy(tmp_path):
    content = json.loads(POLICY.read_text()) | {"train_crop": "16"}
    (tmp_path / "p.json").write_text(json.dumps(content))
    with pytest.raises(ow.Error, match=r"p\.json.*crop"):
        ow.export(tmp_path / "p.json", to="kornia")


@pytest.mark.parametrize(
    ("options", "imgsz", "perspective"),
    [
        ({}, 640, 0.0005),
        ({"train_size": 320}, 320, 0.001),
        ({"train_size": 1280, "train_crop": 320}, 1280, 0.00025),
        ({"train_crop": 320}, None, 0.001),
    ],
)
def test_ultralytics_gets_the_size_of_a_whole_image(options, imgsz, perspective):
    code = ow.export("perspective:0.32", to="ultralytics", **options).code
    settings = yaml.safe_load(code)
    assert (settings.get("imgsz"), settings["perspective"]) == (imgsz, perspective)
    assert ("cannot train on crops" in code) == ("train_crop" in options)


@pytest.mark.parametrize("kind", [ow.Ranking, ow.Check])
@pytest.mark.parametrize(("crop", "version"), [(None, 1), (16, 2)])
def test_only_a_scale_needs_the_newer_format(kind, crop, version, tmp_path):
    result = kind.load(STORED / f"{kind.__name__}-1.safetensors")
    replace(result, train_crop=crop).save_policy(path := tmp_path / "p.json")
    assert json.loads(path.read_text())["version"] == version
    assert ow.export(path, to="torchvision", complete=True).size == (crop or 224)


def test_the_report_and_the_hint_follow_the_scale():
    ranking = ow.Ranking.load(STORED / "Ranking-1.safetensors")
    ranking = replace(ranking, policy="hflip", judged=True, train_size=48, train_crop=16)
    assert "--train-size 48 --train-crop 16" in str(next(iter(next_steps(ranking, {}))))
    listings = [code for _, code in _listings(ranking)]
    assert ["Training takes crops of 16" in code for code in listings] == [True] * 4 + [False]
    assert "imgsz: 48" in listings[-1]
