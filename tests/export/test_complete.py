"""Complete exports, fixed pipelines, and code that carries targets."""

import inspect
from pathlib import Path

import numpy as np
import pytest
import timm.data
import torch
import yaml
from PIL import Image
from torchvision import tv_tensors

import orbitwise as ow
from orbitwise.transforms._grammar import write_policy

USUAL = "resized-crop:0.35+hflip+rotate:15:p=0.5+jitter:0.25:p=0.5"
EVERYTHING = (
    "d4+invert+channels+rotate:30:step=15+scale:0.2+shear:10+crop:4+resized-crop:0.5:p=0.5"
    "+randaugment:9+gamma:0.3+hue:0.1+grey:p=0.2+blur:1+noise:0.05+cutout:0.1"
    "+perspective+stain+exposure+white-balance+motion-blur:1+low-resolution+sharpen+jpeg:p=0.5"
)
PHOTO = np.random.default_rng(0).integers(0, 256, (70, 90, 3), np.uint8)
CALLS = {
    "torchvision": lambda transform, photo: transform(Image.fromarray(photo)),
    "timm": lambda transform, photo: transform(Image.fromarray(photo)),
    "albumentations": lambda transform, photo: transform(image=photo)["image"],
    "kornia": lambda transform, photo: transform(torch.tensor(photo).permute(2, 0, 1) / 255)[0],
}


def module(spec, **options):
    names = {}
    exec(ow.export(spec, **options).code, names)
    return names


@pytest.mark.parametrize("target", CALLS)
def test_a_photo_of_any_size_becomes_a_normalised_tensor(target):
    spec = "resized-crop:0.35+hflip+hue:0.1" if target == "timm" else EVERYTHING
    code = module(spec, to=target, complete=True, size=48, mean=0.5, std=[0.5, 0.25, 0.1])
    assert all(CALLS[target](code["train_transform"], PHOTO).shape == (3, 48, 48) for _ in range(6))
    white = CALLS[target](code["eval_transform"], np.full((99, 60, 3), 255, np.uint8))
    torch.testing.assert_close(white, torch.tensor([1.0, 2, 5]).view(3, 1, 1).expand(3, 48, 48))


@pytest.mark.parametrize("target", ["torchvision", "albumentations", "kornia"])
def test_the_usual_pipeline_is_short_and_owns_up_once(target):
    code = ow.export(USUAL, to=target, complete=True).code
    assert len(code.splitlines()) <= 40
    assert code.count("# Unlike the spec") == 1


@pytest.mark.parametrize("mode", ["L", "RGBA", "P", "CMYK"])
def test_torchvision_takes_any_kind_of_photo(mode):
    photo = Image.fromarray(PHOTO).convert(mode)
    assert module(USUAL, to="torchvision", complete=True)["train_transform"](photo).shape == (
        3,
        224,
        224,
    )
    grey = module(USUAL, to="torchvision", complete=True, mean=[0.5], std=[0.5])
    assert grey["eval_transform"](photo).shape == (1, 224, 224)


def test_timm_gets_only_arguments_that_it_has():
    code = "".join(ow.export(s, to="timm").code for s in ("vflip+hue:p=0.5+grey", "randaugment"))
    given = {
        line.split("=")[0].strip()
        for line in code.splitlines()
        if line.startswith("    ") and "=" in line
    }
    assert given <= set(inspect.signature(timm.data.create_transform).parameters)


def test_ultralytics_gets_every_key():
    settings = yaml.safe_load(ow.export("vflip+rotate:10", to="ultralytics").code)
    assert {key: value for key, value in settings.items() if value} == {
        "flipud": 0.5,
        "degrees": 10,
    }
    assert {"fliplr", "hsv_h", "mosaic", "translate", "scale", "erasing", "auto_augment"} <= set(
        settings
    )


def test_an_ultralytics_classifier_is_named_and_has_jitter_or_a_recipe():
    code = ow.export("resized-crop:0.7+randaugment", to="ultralytics", task="classification").code
    on = {key: value for key, value in yaml.safe_load(code).items() if value}
    assert on == {"task": "classify", "scale": 0.3, "auto_augment": "randaugment"}
    with pytest.raises(ow.Error, match="Cannot export 'jitter'"):
        ow.export("randaugment+jitter", to="ultralytics", task="classification")


def test_a_policy_for_classes_is_exported_for_a_classifier(tmp_path):
    ranking = ow.Ranking.load(Path(__file__).parents[1] / "stored/Ranking-1.safetensors")
    write_policy(tmp_path / "policy.json", "hflip", ranking.data, [])
    assert "task: classify" in ow.export(tmp_path / "policy.json", to="ultralytics").code


@pytest.mark.parametrize("target", ["timm", "ultralytics"])
def test_a_setting_does_not_serve_two_steps(target):
    with pytest.raises(ow.Error, match="Cannot export 'hue'"):
        ow.export("hue+hflip+hue", to=target)
    assert ow.export("hflip+hue+hflip", to=target).spec == "hflip+hue+hflip"


@pytest.mark.parametrize("target", ["timm", "ultralytics"])
@pytest.mark.parametrize(
    "spec", [EVERYTHING, "rot90+crop:4+rotate:10:p=0.5", "hflip:relabel=negate"]
)
def test_the_nearest_that_an_error_names_can_be_exported(spec, target):
    with pytest.raises(ow.Error, match="The nearest") as error:
        ow.export(spec, to=target)
    nearest = str(error.value).split("'")[-2]
    assert ow.export(nearest, to=target).spec == nearest


@pytest.mark.parametrize(
    "options",
    [
        {"mean": 0.5},
        {"complete": True, "std": 0},
        {"complete": True, "mean": [1, 2]},
        {"complete": True, "mean": "a"},
        {"task": "x"},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ow.Error, match=list(options)[-1]):
        ow.export("hflip", to="torchvision", **options)


def painted():
    mask = np.zeros((48, 48), np.uint8)
    mask[14:30, 10:24] = 1
    return np.repeat(mask[..., None], 3, 2) * 255, mask, [10.0, 14, 24, 30]


def through(target, transform, image, mask, box):
    if target == "albumentations":
        found = transform(
            image=image, mask=mask, **({"bboxes": [[*box, 0]]} if transform.processors else {})
        )
        image = (
            found["image"]
            if torch.is_tensor(found["image"])
            else torch.tensor(found["image"]).permute(2, 0, 1) / 255
        )
        return (
            image,
            torch.as_tensor(found["mask"]),
            torch.tensor(found.get("bboxes", [])).reshape(-1, 5)[:, :4],
        )
    boxes = tv_tensors.BoundingBoxes([box], format="XYXY", canvas_size=mask.shape)
    targets = {"mask": tv_tensors.Mask(mask[None]), "boxes": boxes, "labels": torch.tensor([0])}
    image, targets = transform(Image.fromarray(image), targets)
    return image, targets["mask"][0], targets["boxes"]


MOVES = [
    "d4",
    "rot180",
    "crop:6",
    "resized-crop:0.6",
    "scale:0.3",
    "shear:20",
    "rotate:40",
    "rotate:40:fill=zero",
    "perspective:0.5",
]


@pytest.mark.parametrize("task", [None, "segmentation", "detection"])
@pytest.mark.parametrize("target", ["torchvision", "albumentations"])
@pytest.mark.parametrize(
    "spec", [*MOVES, "hflip+gamma:0.2+blur:0.3+sharpen+jpeg:90+crop:4+hue:0.1"]
)
def test_masks_and_boxes_follow_the_image(spec, target, task):
    complete = {"complete": True, "mean": 0, "std": 1} if task else {}
    code = module(spec, to=target, size=48, task=task, **complete)
    torch.manual_seed(0)
    filled = False
    for _ in range(12):
        image, mask, boxes = through(
            target, code["train_transform" if task else "transform"], *painted()
        )
        shown, filled = image[0] > 0.5, filled or bool((mask == 255).any())
        assert set(mask.unique().tolist()) <= {0, 1, 255}
        assert (
            shown != (mask == 1)
        ).sum() <= 0.3 * shown.sum()  # the libraries round half a pixel apart
        rows, columns = shown.nonzero().T
        for box in boxes:
            tight = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
            assert (box - tight).abs().max() <= 2
        assert len(boxes) or task == "segmentation"
    assert task == "detection" or filled == (spec not in ("d4", "rot180", "resized-crop:0.6"))


@pytest.mark.parametrize("complete", [False, True])
@pytest.mark.parametrize("target", ["torchvision", "albumentations"])
@pytest.mark.parametrize(
    ("change", "label", "changed"),
    [
        ("0/2", 2, 0),
        ("0/2", 1, 1),
        ("negate", 0.5, -0.5),
        ("0/1", [1, 0, 1], [0, 1, 1]),
        ("negate/1", [1.0, 2], [1, -2]),
    ],
)
def test_labels_change_exactly_when_the_image_is_mirrored(change, label, changed, target, complete):
    code = module(f"hflip:relabel={change}", to=target, size=48, complete=complete)
    transform, seen = code["train_transform" if complete else "transform"], set()
    for _ in range(24):
        if target == "torchvision":
            given = torch.tensor(label) if isinstance(label, list) else label
            image, found = transform(Image.fromarray(painted()[0]), given)
        else:
            result = transform(
                image=painted()[0], label=np.array(label) if isinstance(label, list) else label
            )
            image, found = (
                result["image"] if complete else result["image"].transpose(2, 0, 1),
                result["label"],
            )
        is_mirrored = bool(image[0, 20, 30] > image[0, 20, 12])
        assert np.asarray(found).tolist() == (changed if is_mirrored else label)
        seen.add(is_mirrored)
    assert len(seen) == 2


@pytest.mark.parametrize(
    ("spec", "options"),
    [
        ("hflip:relabel=0/1", {"to": "kornia"}),
        ("hflip", {"to": "kornia", "task": "segmentation"}),
        ("trivialaugment", {"to": "albumentations", "task": "detection"}),
    ],
)
def test_code_that_would_leave_targets_behind_is_refused(spec, options):
    with pytest.raises(ow.Error, match="Cannot export"):
        ow.export(spec, **options)
