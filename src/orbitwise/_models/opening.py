"""Whatever a user calls a model: a file, a published name, or an object."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from orbitwise._core.errors import Error
from orbitwise._core.storage import PathLike, read_header
from orbitwise._models.backbones import describe_classifier, load_classifier
from orbitwise._models.files.loaded import Loaded
from orbitwise._models.files.opening import open_model
from orbitwise._models.files.own import MODEL_FILE, MODEL_FORMAT, MODEL_KIND
from orbitwise.transforms._averaging import AveragedModel

_HUB_NAME = re.compile(r"(\w[\w.-]*)/\w[\w.-]*", re.ASCII)
_FILE_ENDINGS = (".onnx", ".pt2", ".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".h5", ".keras")


def open_any(model: Any, device: torch.device) -> tuple[Loaded, torch.device]:
    """The model, and the device that it runs on. An object stays where it lies."""
    if isinstance(model, str | os.PathLike):
        if not _is_published(model):
            return open_model(model, device), device
        loaded = load_classifier(os.fspath(model))
        loaded.module.to(device)
        return loaded, device
    if not callable(model):
        raise Error(f"The model must be a path or a callable, not {type(model).__name__}.")
    tensors = [*model.parameters(), *model.buffers()] if isinstance(model, nn.Module) else []
    takes_views = isinstance(model, AveragedModel) and model._plans.transformation._takes_views
    inner: Any = model.model if isinstance(model, AveragedModel) else model
    loaded = replace(describe_classifier(inner), module=model, takes_views=takes_views)
    return loaded, tensors[0].device if tensors else torch.device("cpu")


def _is_published(path: PathLike) -> bool:
    """A mistyped path is not sent to the hub, if its folder or its ending gives it away."""
    if os.path.isfile(Path(path, "config.json")):  # noqa: PTH113 (it never raises)
        try:
            read_header(Path(path, MODEL_FILE), MODEL_KIND, MODEL_FORMAT)
        except Error:
            return True
        return False
    if not isinstance(path, str) or not (found := _HUB_NAME.fullmatch(path)):
        return False
    return not os.path.exists(found[1]) and not path.lower().endswith(_FILE_ENDINGS)  # noqa: PTH110
