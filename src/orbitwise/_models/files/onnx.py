"""Running an ONNX file, and reading its metadata, which is parsed and never evaluated."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.errors import Error
from orbitwise._core.targets import Boxes
from orbitwise._models.files.loaded import (
    FileModel,
    LoadedModel,
    class_names,
    item_shape,
    numbers,
    sides,
)

_DTYPES = {
    "tensor(float)": torch.float32,
    "tensor(float16)": torch.float16,
    "tensor(double)": torch.float64,
}
_SCORES = re.compile("logit|prob|score|softmax|sigmoid|pred", re.I)
_BOXES = re.compile("boxes|^dets$", re.I)
_NOT_SCORES = re.compile("aux|embed|feat|hidden|pool", re.I)
_NAME_KEYS = ("names", "id2label", "class_names", "classes", "labels", "label_names", "categories")
_ULTRALYTICS_TASKS = {"detect": Boxes.task, "obb": "obb", "pose": "pose", "segment": "segment"}
_LONGEST_VALUE = 2**21

# ONNX's own Image.NominalPixelRange, as the mean and deviation that lead there from [0, 1].
_RANGES = {
    "nominalrange_0_255": (0.0, 1 / 255),
    "normalized_0_1": (0.0, 1.0),
    "normalized_1_1": (0.5, 0.5),
    "nominalrange_16_235": (-16 / 219, 1 / 219),
}


def read_onnx(path: Path) -> LoadedModel:
    try:
        import onnxruntime
    except ImportError:
        raise Error(f"{path} needs onnxruntime. Install orbitwise with its onnx extra.") from None
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # torch runs between
    try:
        session = onnxruntime.InferenceSession(str(path), options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        cause = str(error).strip().splitlines()[0].rpartition(":")[2].strip(" .")
        raise Error(f"{path} cannot be read as ONNX: {cause}. Export it again.") from None
    masks = [entry for entry in session.get_inputs() if entry.name == "pixel_mask"]  # DETR's
    inputs = [entry for entry in session.get_inputs() if entry.name != "pixel_mask"]
    if len(inputs) != 1 or inputs[0].type not in _DTYPES or len(inputs[0].shape) < 2:
        found = ", ".join(f"{entry.type} {entry.shape}" for entry in inputs)
        raise Error(f"{path} takes {found}. Export a model that takes one batch of floats.")
    (entry,) = inputs
    outputs = [output.name for output in session.get_outputs() if output.type in _DTYPES]
    if not outputs:
        raise Error(f"{path} has no float output. Export a model that returns logits.")
    answer = min(
        outputs, key=lambda name: (bool(_NOT_SCORES.search(name)), not _SCORES.search(name))
    )

    names = [output.name for output in session.get_outputs() if output.type.startswith("tensor")]
    # torchvision exports its detectors for one image, with no axis for the batch.
    is_single = len(entry.shape) == len(names) == 3 == entry.shape[0]
    shape = [1, *entry.shape] if is_single else entry.shape

    def run(x: Tensor) -> dict[str, Tensor]:
        batch = x.to(_DTYPES[entry.type]).contiguous().numpy(force=True)
        given = {entry.name: batch[0] if is_single else batch}
        for mask in masks:  # no pixel is padding
            stated = zip(item_shape(mask.shape), x.shape[-2:], strict=True)
            given[mask.name] = np.ones((len(x), *(n or side for n, side in stated)), np.int64)
        found = zip(names, session.run(names, given), strict=True)
        return {name: torch.from_numpy(value) for name, value in found if value.dtype != object}

    (fixed,) = item_shape([None, shape[0]])
    task = Boxes.task if is_single or any(map(_BOXES.search, names)) else None
    loaded = LoadedModel(FileModel(run, answer, fixed or 1, fixed), item_shape(shape), task=task)
    return with_metadata(loaded, session.get_modelmeta().custom_metadata_map)


def with_metadata(loaded: LoadedModel, metadata: Mapping[str, str]) -> LoadedModel:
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
        task=_ULTRALYTICS_TASKS.get(given.get("task", ""), loaded.task),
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
