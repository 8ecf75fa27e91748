"""What exporters say about a model in an ONNX file's metadata. It is parsed, never evaluated."""

import ast
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from orbitwise._models.files.loaded import Loaded, class_names, numbers, sides

_NAME_KEYS = ("names", "id2label", "class_names", "classes", "labels", "label_names", "categories")
_LONGEST_VALUE = 2**21

# ONNX's own Image.NominalPixelRange, as the mean and deviation that lead there from [0, 1].
_RANGES = {
    "nominalrange_0_255": (0.0, 1 / 255),
    "normalized_0_1": (0.0, 1.0),
    "normalized_1_1": (0.5, 0.5),
    "nominalrange_16_235": (-16 / 219, 1 / 219),
}


def with_metadata(loaded: Loaded, metadata: Mapping[str, str]) -> Loaded:
    given = {key.lower(): text for key, text in metadata.items() if len(text) <= _LONGEST_VALUE}

    def first(*keys: str) -> Any:
        return next((_parse(given[key]) for key in keys if key in given), None)

    mean, std = numbers(first("mean", "image_mean")), numbers(first("std", "image_std"))
    if mean is None or std is None or min(std) <= 0:
        nominal = _RANGES.get(given.get("image.nominalpixelrange", "").lower())
        mean, std = (None, None) if nominal is None else ((nominal[0],), (nominal[1],))
    elif max(mean) > 1:  # in 8-bit levels
        mean, std = tuple(m / 255 for m in mean), tuple(s / 255 for s in std)
    return replace(
        loaded,
        classes=class_names(first(*_NAME_KEYS)),
        size=sides(first("imgsz", "image_size")),
        mean=mean,
        std=std,
        blue_first=given.get("image.bitmappixelformat", "").lower() == "bgr8",
    )


def _parse(text: str) -> Any:
    """JSON, a Python literal as Ultralytics writes, or a plain list."""
    for parser in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parser(text.strip())
    return [entry.strip() for entry in text.strip().split("\n" if "\n" in text.strip() else ",")]
