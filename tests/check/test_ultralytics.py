"""Ultralytics' settings, read and mended. test_in_ultralytics.py asks the real library."""

import importlib.util

import albumentations as A
import numpy as np
import pytest
import torch
import yaml
from pipelines import DATA, PIXELS, WITH_BOXES, WITH_MASKS, Opened

import orbitwise as ow
from orbitwise._check.steps import Effect
from orbitwise._check.ultralytics.transformations import MosaicTile
from orbitwise._export import ULTRALYTICS_DEFAULTS

OFF = {**dict.fromkeys(ULTRALYTICS_DEFAULTS, 0), "auto_augment": None, "augmentations": []}
OFF["imgsz"] = 32


def names(settings, data=WITH_BOXES):
    """Of the steps that train."""
    return [step.name for step in Opened(settings, data).steps if step.chance]


def test_each_task_has_its_own_keys_and_defaults():
    assert names({"task": "detect", "fliplr": 0, "imgsz": 32}) == [
        *("mosaic", "scale", "translate", "Blur", "MedianBlur", "ToGray", "CLAHE"),
        *("hsv_h", "hsv_s", "hsv_v"),
    ]
    assert Opened({"task": "classify"}).meanings() == [
        *("resized-crop:0.5", "hflip", "randaugment:9", "cutout:0.175:p=0.4")
    ]


def test_a_classifier_without_a_recipe_jitters_contrast_with_brightness():
    opened = Opened({**OFF, "task": "classify", "auto_augment": "None", "hsv_v": 0.3})
    assert opened.meanings() == ["jitter:0.3:only=brightness+jitter:0.3:only=contrast"]


@pytest.mark.parametrize(
    ("settings", "data", "has_erasing", "warns"),
    [
        ({"fliplr": 0.5}, DATA, True, False),
        ({"fliplr": 0.5}, WITH_BOXES, False, False),
        ({"degrees": 5}, DATA, False, True),
        ({"degrees": 5, "model": "runs/yolo11n-cls.pt"}, DATA, True, False),
    ],
)
def test_without_a_task_the_model_the_keys_and_the_data_decide(settings, data, has_erasing, warns):
    opened = Opened({**settings, "imgsz": 32}, data)
    opened.mend()
    assert any(step.name == "erasing" for step in opened.steps) == has_erasing
    assert (yaml.safe_load(opened.code).get("task") == "classify") == has_erasing
    assert bool(opened.pipeline.warnings) == warns


@pytest.mark.parametrize(
    ("settings", "key", "why"),
    [
        ({"task": "classify", "degrees": 90}, "degrees", "classify does not use"),
        ({"task": "classify", "auto_augment": "randaugment", "hsv_h": 0.3}, "hsv_h", "its place"),
        ({"erasing": 0.9}, "erasing", "detect does not use"),
        ({"copy_paste": 0.3}, "copy_paste", "outlines"),
        ({"mosaic": 1.0, "rect": True}, "mosaic", "rect"),
        ({"mosaic": 1.0, "epochs": 10}, "mosaic", "close_mosaic"),
    ],
)
def test_a_key_that_does_nothing_says_why(settings, key, why):
    step = Opened(OFF | settings, WITH_BOXES)[key]
    assert (step.action, step.chance, step.effects) == ("keep", 0, ())
    assert why in step.remark


@pytest.mark.parametrize(
    ("task", "key", "value", "weaker"),
    [
        ("classify", "erasing", 0.8, 0.4),
        ("classify", "scale", 0.9, 0.45),
        ("classify", "hsv_v", 0.8, 0.4),
        ("detect", "hsv_s", 0.7, 0.35),
        ("detect", "translate", 0.02, 0.01),
        ("detect", "mosaic", 1.0, 0.5),
        ("detect", "perspective", 0.001, 0.0005),
        ("detect", "bgr", 0.5, 0.25),
        ("detect", "multi_scale", True, 0.25),
        ("detect", "scale", [0.5, 2], [0.71, 1.41]),
    ],
)
def test_a_weakened_step_is_written_as_its_weaker_value(task, key, value, weaker):
    given = {**OFF, "task": task, key: value}
    opened = Opened(given, WITH_BOXES)
    assert opened.mend(weaken=[key]) == given | {key: weaker} == yaml.safe_load(opened.code)
    assert [(change.action, change.done) for change in opened.changes] == [("weaken", True)]


def test_dropping_the_recipe_does_not_turn_colour_jitter_on():
    mended = Opened({"task": "classify", "hsv_h": 0}).mend(drop=["auto_augment"])
    assert mended == {"task": "classify", "auto_augment": None, "hsv_h": 0, "hsv_s": 0, "hsv_v": 0}
    assert names(mended) == ["scale", "fliplr", "erasing"]


@pytest.mark.parametrize(
    ("settings", "spec", "keys"),
    [
        ({}, "crop:4", {"translate": 0.125}),
        ({"translate": 0.3}, "crop:4", None),
        ({}, "jitter:0.25", None),  # a detector cannot change contrast
        ({}, "hue:0.1:p=0.5", None),
        ({}, "rot90", None),
        ({"task": "classify"}, "jitter:0.25", {"hsv_v": 0.25, "hsv_s": 0.25}),
        ({"task": "classify"}, "resized-crop:0.35", {"scale": 0.65}),
        ({"task": "classify"}, "rotate:10", None),
        ({"task": "classify", "auto_augment": "randaugment"}, "hue:0.1", None),
        ({"task": "classify", "hsv_h": 0.1}, "randaugment:9", None),
    ],
)
def test_a_step_is_added_only_if_it_trains_as_it_was_judged(settings, spec, keys):
    opened = Opened(OFF | settings, WITH_BOXES)
    assert opened.pipeline.fits(ow.transforms.parse(spec)) == bool(keys)
    assert opened.mend(add=[spec]) == OFF | settings | (keys or {})


def test_perspective_counts_in_pixels_of_the_training_size():
    opened = Opened(OFF | {"perspective": 0.0005, "imgsz": 640}, WITH_BOXES)
    assert opened.meanings() == ["perspective:0.32"]


def test_a_range_of_scales_is_that_range():
    (effect,) = Opened(OFF | {"scale": [0.5, 2]}, WITH_BOXES)["scale"].effects
    boxes = [torch.tensor([[14.0, 14, 18, 18, 0]])] * 400
    torch.manual_seed(0)
    moved = torch.cat(effect.transformation(torch.zeros(400, 1, 32, 32), boxes=boxes)[1])
    zooms = (moved[:, 2] - moved[:, 0]) / 4
    assert [zooms.min(), zooms.mean(), zooms.max()] == pytest.approx([0.5, 1.25, 2], abs=0.06)
    assert Opened(OFF | {"scale": [0.7, 1.3]}, WITH_BOXES).meanings() == ["scale:0.3"]


def test_a_mask_follows_a_mosaic_tile_of_which_four_ninths_show():
    mask = torch.randint(9, (300, 24, 32), generator=torch.Generator().manual_seed(0)).byte()
    images, moved = MosaicTile()(mask[:, None], mask=mask, seed=0)
    assert (images[:, 0] == moved)[moved != 255].all()
    assert float((moved != 255).float().mean()) == pytest.approx(4 / 9, abs=0.05)


def test_mosaic_is_judged_for_masks_and_boxes_alone():
    steps = [Opened(OFF | {"mosaic": 1}, data)["mosaic"] for data in (WITH_MASKS, WITH_BOXES, DATA)]
    assert [step.action for step in steps] == [None, None, "not-judged"]


def test_its_own_albumentations_steps_are_there_only_with_that_library(monkeypatch):
    opened = Opened(OFF | {"augmentations": None}, WITH_BOXES)
    assert opened.chances() == [0.01] * 4
    assert names(opened.mend(drop=["ToGray"])) == ["Blur", "MedianBlur", "CLAHE"]
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert names(OFF | {"augmentations": None}) == []


def test_the_listed_augmentations_are_judged_and_edited_in_the_file(tmp_path):
    entries = [A.to_dict(step) for step in (A.VerticalFlip(p=0.5), A.RandomGamma((40, 160), p=1))]
    text = "# mine\n" + yaml.safe_dump(OFF | {"augmentations": entries}) + "lr0: 1e-2  # tuned\n"
    (path := tmp_path / "args.yaml").write_text(text)
    opened = Opened(path, WITH_BOXES)
    assert opened.meanings() == ["vflip", "gamma:0.6"]
    opened.mend(drop=["VerticalFlip"], weaken=["RandomGamma"])
    path.write_text(written := opened.written())
    assert (written[:7], written[-19:]) == ("# mine\n", "lr0: 1e-2  # tuned\n")
    assert Opened(path, WITH_BOXES).meanings() == ["gamma:0.3"]
    assert Opened(OFF | {"augmentations": ["Blur(p=0.5)"]}).meanings() == ["not-judged"]


def test_a_flip_that_would_change_labels_is_turned_off_and_left_to_the_user():
    opened = Opened(OFF | {"fliplr": 0.5})
    flip = Effect(ow.transforms.parse("hflip:relabel=0/1"))
    mended = opened.pipeline.mend({opened["fliplr"]: [flip]}, [], bool)
    assert (yaml.safe_load(mended.code)["fliplr"], mended.changes[0].done) == (0, False)


def test_a_pose_models_flips_swap_its_keypoints():
    rng = np.random.default_rng(0)
    points = np.array([[16, 6], [8, 20], [24, 20]]) + rng.normal(0, 0.5, (30, 3, 2))
    data = ow.load(np.tile(PIXELS, (5, 1, 1, 1)), points, task="keypoints")
    code = ow.export("hflip:relabel=1/2", to="ultralytics", task="keypoints").code
    assert "flip_idx" in code
    settings = yaml.safe_load(code) | {"augmentations": []}
    assert Opened(settings, data).meanings() == ["hflip:relabel=1/2"]


def test_the_other_recipes_are_torchvisions_own():
    step = Opened({**OFF, "task": "classify", "auto_augment": "autoaugment"}).steps[0]
    assert (step.name, step.effects[0].is_called) == ("auto_augment", True)


@pytest.mark.parametrize(
    "settings",
    [
        {"fliplr": 2},
        {"degrees": "many"},
        {"hsv_h": float("nan")},
        {"scale": [1]},
        {"scale": [0.5, 2], "task": "classify"},
        {"task": "classification"},
        {"auto_augment": "trivial", "task": "classify"},
        {"augmentations": "blur"},
        {"imgsz": "large", "augmentations": None},
    ],
)
def test_a_bad_value_is_named(settings):
    with pytest.raises(ow.Error, match=f"{next(iter(settings))} is "):
        Opened(OFF | settings, WITH_BOXES)


def test_mosaic_is_objected_to_where_an_objects_place_gives_its_class():
    rng = np.random.default_rng(0)
    x, boxes = rng.integers(0, 60, (80, 24, 24, 3), np.uint8), []
    for at, image in enumerate(x):
        top, left = (0, 18)[at % 2], rng.integers(0, 18)
        image[top : top + 6, left : left + 6] = 255
        boxes.append(np.array([[left, top, left + 6, top + 6, at % 2]], np.float32))
    result = ow.check(x, boxes, pipeline=OFF | {"mosaic": 1}, add=False, views=6)
    assert result.steps[0].action in ("drop", "weaken")
    assert result.pipeline["mosaic"] < 1
