"""Pipelines in files: albumentations' JSON or YAML, and Ultralytics' YAML. None is run."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orbitwise._check.nodes import Node, container, plain
from orbitwise._core.errors import Error
from orbitwise._export import ULTRALYTICS_DEFAULTS

_CLASS = "__class_fullname__"
_MOST_STEPS = 200  # YAML can repeat a part endlessly

_COLOURS = ("hsv_h", "hsv_s", "hsv_v")
_FOR_DETECTORS = (
    *("mosaic", "copy_paste", "degrees", "translate", "scale", "shear", "perspective"),
    *("mixup", "cutmix", *_COLOURS, "flipud", "fliplr", "bgr"),
)
_FOR_CLASSIFIERS = ("scale", "fliplr", "flipud", "auto_augment", *_COLOURS, "erasing")
_CHANCES = ("flipud", "fliplr", "bgr", "erasing")


def names_a_file(pipeline: object) -> bool:
    if not isinstance(pipeline, str):
        return isinstance(pipeline, Path)
    return pipeline.lower().endswith((".json", ".yaml", ".yml", ".py", ".pkl", ".pt", ".txt"))


def from_file(path: Path) -> Node | None:
    """None for a policy, which is read as any spec is."""
    content = _content(path)
    if isinstance(content, dict) and content.get("kind") == "orbitwise-policy":
        return None
    return from_mapping(content, str(path))


def from_mapping(content: Any, name: str) -> Node:
    if (
        isinstance(content, Mapping)
        and isinstance(root := content.get("transform", content), Mapping)
        and _CLASS in root
    ):
        return _albumentations(root, name, iter(range(_MOST_STEPS)))
    if isinstance(content, Mapping) and not content.keys().isdisjoint(ULTRALYTICS_DEFAULTS):
        return Node("YAML", content, tuple(_ultralytics(content, name)), "ultralytics")
    raise Error(
        f"{name} holds no pipeline. Give a file from albumentations' save(), a YAML file with "
        "Ultralytics' augmentation keys, such as fliplr, or a policy."
    )


def _content(path: Path) -> Any:
    import yaml

    loader: Any = type("Loader", (yaml.SafeLoader,), {})  # older albumentations marks its tuples
    loader.add_constructor("tag:yaml.org,2002:python/tuple", loader.construct_sequence)
    if path.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise Error(
            f"Cannot read the pipeline {path}: only JSON and YAML are read, and no code is run. "
            "In Python, pass the pipeline itself to orbitwise.check."
        )
    try:
        stored = path.read_bytes()
        return json.loads(stored) if path.suffix.lower() == ".json" else yaml.load(stored, loader)
    except OSError as error:
        raise Error(f"Cannot read the pipeline {path}: {error.strerror}. Check the path.") from None
    except (ValueError, yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise Error(
            f"Cannot read the pipeline {path}: {cause}. Mend it, or save it again."
        ) from None


def _albumentations(entry: Any, file: str, budget: Iterator[int]) -> Node:
    name = str(entry.get(_CLASS)).rpartition(".")[2] if isinstance(entry, Mapping) else ""
    is_sound = (
        name.isidentifier() and _CLASS in entry and all(str(key).isidentifier() for key in entry)
    )
    if (
        not is_sound
        or next(budget, None) is None
        or not isinstance(entry.get("transforms", []), list)
    ):
        raise Error(
            f"{file} is not as albumentations writes a pipeline. Save it with A.save again."
        )
    arguments = {key: value for key, value in entry.items() if key not in (_CLASS, "transforms")}
    if not (isinstance(chance := arguments.get("p", 1), int | float) and 0 <= chance <= 1):
        raise Error(f"In {file}, p of {name} is {chance!r}. Give a number from 0 to 1.")
    if "transforms" not in entry:
        return Node(name, {"p": 0.5, **plain(arguments)}, library="albumentations")
    children = [_albumentations(child, file, budget) for child in entry["transforms"]]
    return container(name, plain(arguments), children, library="albumentations")


def _ultralytics(content: Mapping[str, Any], file: str) -> Iterator[Node]:
    """The steps that are on, in the order in which it applies them."""
    values, is_classifier = {**ULTRALYTICS_DEFAULTS, **content}, content.get("task") == "classify"
    recipe = values["auto_augment"] if str(values["auto_augment"]).lower() != "none" else None
    for key in _FOR_CLASSIFIERS if is_classifier else _FOR_DETECTORS:
        if is_classifier and recipe and key in _COLOURS:  # the recipe takes their place
            continue
        value = recipe if key == "auto_augment" else _number(values[key], key, file)
        if value:
            arguments = {"p" if key in _CHANCES else "value": value, "classifier": is_classifier}
            yield Node(key, {**arguments, "default": key not in content}, library="ultralytics")


def _number(value: Any, key: str, file: str) -> float:
    try:
        if key == "scale" and isinstance(value, list):
            return max(abs(float(end) - 1) for end in value)
        if 0 <= (number := float(value or 0)) <= (180 if key in ("degrees", "shear") else 1):
            return number
    except (TypeError, ValueError):
        pass
    raise Error(f"In {file}, {key} is {value!r}. Give a number within Ultralytics' range for it.")
