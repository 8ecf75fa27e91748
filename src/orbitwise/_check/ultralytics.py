"""Ultralytics' training settings: which steps they stand for, and which keys change those."""

from collections.abc import Mapping, Sequence
from typing import Any

from orbitwise._check.objects.known import Aspect
from orbitwise._check.steps import PipelineStep, effects_of
from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.transformation import Transformation
from orbitwise._export import FIXED, ULTRALYTICS_DEFAULTS, ModelInput, as_yaml, plan
from orbitwise.transforms._grammar import product

_COLOURS = ("hsv_h", "hsv_s", "hsv_v")
_FOR_DETECTORS = (
    *("mosaic", "copy_paste", "degrees", "translate", "scale", "shear", "perspective"),
    *("mixup", "cutmix", *_COLOURS, "flipud", "fliplr", "bgr"),
)
_FOR_CLASSIFIERS = ("scale", "fliplr", "flipud", "auto_augment", *_COLOURS, "erasing")
_BY_CHANCE = {"flipud": "vflip", "fliplr": "hflip", "bgr": "channels", "erasing": "cutout:0.175"}
_BY_STRENGTH = {
    "degrees": "rotate", "translate": "crop", "scale": "scale", "shear": "shear",
    "hsv_h": "hue", "hsv_s": "saturation", "hsv_v": "brightness",
}  # fmt: skip


def describes(content: Any) -> bool:
    return isinstance(content, Mapping) and not content.keys().isdisjoint(ULTRALYTICS_DEFAULTS)


def steps_of(content: Mapping[str, Any], file: str, data: Dataset, side: int) -> list[PipelineStep]:
    """Those that are on, in the order in which it applies them."""
    values, is_classifier = {**ULTRALYTICS_DEFAULTS, **content}, content.get("task") == "classify"
    recipe = values["auto_augment"] if str(values["auto_augment"]).lower() != "none" else None
    found = []
    for key in _FOR_CLASSIFIERS if is_classifier else _FOR_DETECTORS:
        if is_classifier and recipe and key in _COLOURS:  # the recipe takes their place
            continue
        if not (value := recipe if key == "auto_augment" else _number(values[key], key, file)):
            continue
        chance, spec = value if key in _BY_CHANCE else 1, _spec(key, value, is_classifier)
        remark = "Ultralytics' default" if key not in content else None
        step = PipelineStep(name=key, action="not-judged", remark="orbitwise has no such step")
        if spec:
            effects = effects_of([spec], chance)
            step = PipelineStep(name=key, effects=effects, chance=chance, remark=remark)
        found.append(step)
    return found


def fits(content: Mapping[str, Any], step: Transformation, side: int) -> bool:
    """Whether a step can be added, or be what another is weakened to, in just that form."""
    planned = plan(step, side, side)
    return len(_target(content, side).fill(planned)[1]) == len(planned)


def settings_for(
    content: Mapping[str, Any],
    step: PipelineStep | None,
    replacement: Sequence[Transformation],
    side: int,
) -> dict[str, Any]:
    """The keys to set so that ``step`` becomes ``replacement``. Without a step, that is added."""
    off = {step.name: None if step.name == "auto_augment" else 0} if step else {}
    return off | _target(content, side).fill(plan(product(*replacement), side, side))[0]


def as_code(content: Mapping[str, Any]) -> str:
    values = {**content, **ULTRALYTICS_DEFAULTS, **content}  # theirs come first
    return as_yaml(values, ["Mended by orbitwise. Every augmentation key is set."])


def _target(content: Mapping[str, Any], side: int) -> Any:
    task = "classification" if content.get("task") == "classify" else None
    return FIXED["ultralytics"](ModelInput(side), task)


def _spec(key: str, value: Any, is_classifier: bool) -> str | None:
    if key == "scale" and is_classifier:
        return Aspect("resized-crop", max(1 - value, 1e-3)).spec(1)
    if key == "auto_augment":
        return "randaugment:9" if value == "randaugment" else None
    return Aspect(_BY_STRENGTH[key], value).spec(1) if key in _BY_STRENGTH else _BY_CHANCE.get(key)


def _number(value: Any, key: str, file: str) -> float:
    try:
        if key == "scale" and isinstance(value, list):
            return max(abs(float(end) - 1) for end in value)
        if 0 <= (number := float(value or 0)) <= (180 if key in ("degrees", "shear") else 1):
            return number
    except (TypeError, ValueError):
        pass
    raise Error(
        f"In {file}, {key} is {value!r:.40}. Give a number within Ultralytics' range for it."
    )
