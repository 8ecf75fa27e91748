"""Which keys a task trains with, and what each of them does."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from orbitwise._check.objects.known import Aspect
from orbitwise._check.objects.odds import Gate, behind
from orbitwise._check.steps import Effect
from orbitwise._check.ultralytics.transformations import MosaicTile, SwapRedAndBlue, ZoomBetween
from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error, suggest
from orbitwise._core.targets import KINDS
from orbitwise._core.transformation import Transformation
from orbitwise._export import ULTRALYTICS_DEFAULTS
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._moving import relabelled, swapped_by

Value = float | list[float] | str | None
"""A key's: a number, the two ends of ``scale``, or the name of ``auto_augment``. Off if false."""

DEFAULTS = {**ULTRALYTICS_DEFAULTS, "multi_scale": 0}
COLOURS = ("hsv_h", "hsv_s", "hsv_v")
MIXERS = ("mosaic", "copy_paste", "mixup", "cutmix")
LIBRARY_KEY = "augmentations"

_FOR_DETECTORS = (
    *("mosaic", "copy_paste", "perspective", "degrees", "scale", "shear", "translate"),
    *("mixup", "cutmix", LIBRARY_KEY, *COLOURS, "flipud", "fliplr", "bgr", "multi_scale"),
)
_FOR_CLASSIFIERS = ("scale", "fliplr", "flipud", "auto_augment", *COLOURS, "erasing")
_TASKS = ("detect", "segment", "semantic", "depth", "classify", "pose", "obb")
_WITH_OUTLINES = ("segment", "semantic", "obb")
_RECIPES = ("randaugment", "autoaugment", "augmix")
_MOST = {"degrees": 180, "shear": 180}
_MOST_ZOOM, _LEAST_ZOOM = 100, 0.05

_FLIPS = {"flipud": "vflip", "fliplr": "hflip"}
_MEAN_ERASING = "cutout:0.175"  # it covers from 2% to 33% of the area
_BY_STRENGTH = {
    "degrees": "rotate", "translate": "crop", "scale": "scale", "multi_scale": "scale",
    "shear": "shear", "hsv_h": "hue", "hsv_s": "saturation", "hsv_v": "brightness",
}  # fmt: skip
_WEAKER_SHARES = (0.5, 0.25, 0.1)


def describes(content: Any) -> bool:
    if not isinstance(content, Mapping):
        return False
    return content.get("task") in _TASKS or not content.keys().isdisjoint({*DEFAULTS, LIBRARY_KEY})


class TrainingKeys:
    """A file's keys, with the defaults for those that it leaves out."""

    def __init__(self, content: Mapping[str, Any], file: str, data: Dataset) -> None:
        self.content, self.file, self.data, self.targets = content, file, data, KINDS[data.task]
        self.task = self._task()
        self.is_classifier = self.task == "classify"
        self.order = _FOR_CLASSIFIERS if self.is_classifier else _FOR_DETECTORS
        """The task's keys, as it applies them."""

    def updated(self, edits: Mapping[str, Any]) -> "TrainingKeys":
        return TrainingKeys({**self.content, "task": self.task, **edits}, self.file, self.data)

    @property
    def side(self) -> int:
        """Of the images as they are augmented."""
        given = self.content.get("imgsz") or (224 if self.is_classifier else 640)
        sides = given if isinstance(given, list | tuple) else [given]
        if not all(isinstance(side, int | float) and 8 <= side < math.inf for side in sides):
            raise self.error("imgsz", "Give the side in pixels, such as 640.")
        return int(max(sides))

    def value(self, key: str) -> Value:
        given: Any = self.content.get(key, DEFAULTS[key])
        if key == "auto_augment":
            if not given or str(given).lower() == "none":
                return None
            if given not in _RECIPES:
                raise self.error(key, suggest(str(given)[:40], _RECIPES))
            return str(given)
        if key == "scale" and isinstance(given, list | tuple):
            if self.is_classifier or len(given) != 2:
                raise self.error(key, "Give one number, or for a detector the two ends of a range.")
            ends = sorted(self._number(key, end, _MOST_ZOOM) for end in given)
            return ends if ends != [1, 1] else 0
        if key == "multi_scale" and given is True:  # as it was before it took a number
            return 0.5
        return self._number(key, given, _MOST.get(key, 1))

    def why_unused(self, key: str) -> str | None:
        """Why a key does nothing in this training, whatever its value."""
        if key not in self.order or (key in MIXERS and self.task == "depth"):
            return f"the task {self.task} does not use it"
        if key in COLOURS and self.is_classifier and self.value("auto_augment"):
            return "auto_augment takes its place"
        if key == "copy_paste" and self.task not in _WITH_OUTLINES:
            return f"it pastes outlines, which the task {self.task} does not load"
        if key in MIXERS and key != "copy_paste" and self.content.get("rect"):
            return "rect turns it off"
        closing = self._number("close_mosaic", self.content.get("close_mosaic", 10), math.inf)
        epochs = self._number("epochs", self.content.get("epochs") or 100, math.inf)
        return (
            "close_mosaic turns it off in every epoch"
            if key in MIXERS and closing >= epochs
            else None
        )

    def chance(self, key: str) -> float:
        is_chance = key in (*_FLIPS, *MIXERS, "erasing", "bgr")
        return value if is_chance and isinstance(value := self.value(key), float) else 1

    def effect(self, key: str) -> Effect | None:
        """Of a key that is on. None where orbitwise has nothing that does the same."""
        chance, step = self.chance(key), self._transformation(key, self.value(key))
        return Effect(behind((Gate(key, 0, chance),) * (chance < 1), step)) if step else None

    def weaker(self, key: str) -> list[Effect]:
        """The key at lower values. A flip is no safer for being rare, and a recipe has no value."""
        value, found = self.value(key), []
        for share in () if key in (*_FLIPS, "auto_augment") else _WEAKER_SHARES:
            if isinstance(value, list):
                edits: dict[str, Any] = {key: [round(end**share, 2) for end in value]}
            else:
                edits = {key: float(f"{float(value or 0) * share:.2g}")}
            if (weaker := self.updated(edits)).value(key) and (effect := weaker.effect(key)):
                found.append(replace(effect, edits=edits))
        return found

    def off(self, key: str) -> dict[str, Any]:
        """Without a recipe a classifier jitters colours, which nobody asked for or judged."""
        if key != "auto_augment":
            return {key: 0}
        return {key: None, **{colour: 0 for colour in COLOURS if self.value(colour)}}

    def error(self, key: str, way_out: str) -> Error:
        return Error(f"In {self.file}, {key} is {self.content[key]!r:.40}. {way_out}")

    def _task(self) -> str:
        """Ultralytics takes it from the model, and trains nothing else on classes than classify."""
        if (task := self.content.get("task")) is not None:
            if task not in _TASKS:
                raise self.error("task", suggest(str(task)[:40], _TASKS))
            return str(task)
        suffix = Path(str(self.content.get("model"))).stem.rpartition("-")[2]
        named = {"cls": "classify", "seg": "segment", "pose": "pose", "obb": "obb"}
        if suffix in named:
            return named[suffix]
        has_detector_keys = self.content.keys() & ({*_FOR_DETECTORS} - {*_FOR_CLASSIFIERS})
        has_range = isinstance(self.content.get("scale"), list | tuple)
        if self.targets.is_default and not (has_detector_keys or has_range):
            return "classify"
        if self.targets.always_relabels:
            return "pose"
        return "segment" if self.targets.is_map else "detect"

    def _transformation(self, key: str, value: Value) -> Transformation | None:
        if key in _FLIPS:  # either one swaps keypoints by the one flip_idx
            return relabelled(parse(_FLIPS[key]), swapped_by(parse("hflip"), self.data))
        if key == "erasing" or value == "randaugment":
            return parse(_MEAN_ERASING if key == "erasing" else "randaugment:9")
        if key == "bgr":
            return SwapRedAndBlue()
        if key == "mosaic":  # a label of the whole image would belong to no one tile
            return MosaicTile() if self.targets.has_places else None
        if key == "perspective" and isinstance(value, float):  # it counts in pixels
            return parse(_spec(key, value * self.side))
        if isinstance(value, list):
            least, most = (max(end, _LEAST_ZOOM) for end in value)
            return (
                parse(_spec("scale", most - 1))
                if math.isclose(least + most, 2)
                else ZoomBetween(least, most)
            )
        if key not in _BY_STRENGTH or not isinstance(value, float):
            return None
        if self.is_classifier and key == "scale":
            return parse(_spec("resized-crop", max(1 - value, 1e-3)))
        if self.is_classifier and key == "hsv_v":
            return parse(f"{_spec('brightness', value)}+{_spec('contrast', value)}")
        return parse(_spec(_BY_STRENGTH[key], value))

    def _number(self, key: str, given: Any, most: float) -> float:
        try:
            if 0 <= (number := float(given or 0)) <= most:
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        limit = f"from 0 to {most:g}" if most < math.inf else "of 0 or more"
        raise self.error(key, f"Give a number {limit}.")


def _spec(family: str, strength: float) -> str:
    return str(Aspect(family, strength).spec(1))
