"""Whatever a user calls a model: a file, a published name, or an object."""

import os
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from orbitwise._core.device import resolve_device
from orbitwise._core.errors import Error
from orbitwise._core.storage import PathLike, read_header
from orbitwise._models.backbones import describe_module, load_with_head
from orbitwise._models.files.export_archive import pickle_refusal, read_export
from orbitwise._models.files.loaded import LoadedModel
from orbitwise._models.files.onnx import read_onnx
from orbitwise._models.files.own import MODEL_FILE, MODEL_FORMAT, MODEL_KIND, read_own
from orbitwise.transforms._averaging import AveragedModel

_HUB_NAME = re.compile(r"(\w[\w.-]*)/\w[\w.-]*", re.ASCII)
_FILE_ENDINGS = (".onnx", ".pt2", ".pt", ".pth", ".bin", ".ckpt", ".safetensors", ".h5", ".keras")


def load_model(
    path: PathLike, *, architecture: nn.Module | None = None, device: str | torch.device = "cpu"
) -> nn.Module:
    """A model, in evaluation mode, from a ``train`` folder, a ``torch.export`` or an ONNX file.

    Nothing is unpickled, so a folder trained from your own module needs one like it, as
    ``architecture``. A copy of it gets the weights.
    """
    return open_model(path, resolve_device(device), architecture).module


def open_model(
    path: PathLike, device: torch.device, architecture: nn.Module | None = None
) -> LoadedModel:
    file = Path(path) / MODEL_FILE if os.path.isdir(path) else Path(path)  # noqa: PTH112
    if not os.path.isfile(file):  # noqa: PTH113 (these take a name that is too long)
        raise Error(
            f"{file}: no such file. MODEL is a folder that train wrote, a torch.export file or "
            "an ONNX file. audit also takes a name such as timm/resnet18.a1_in1k."
        )
    if file.suffix == ".safetensors":
        return read_own(file, device, architecture)
    if zipfile.is_zipfile(file):
        return read_export(file, device)
    if file.suffix.lower() == ".onnx":
        return read_onnx(file)
    with file.open("rb") as content:
        if content.read(4) in (b"PK\x03\x04", b""):  # an archive's index comes last
            raise Error(f"{file} is damaged or cut short. Copy or export it again.")
    raise pickle_refusal(file)


def open_any(model: Any, device: torch.device) -> tuple[LoadedModel, torch.device]:
    """The model, and the device that it runs on. An object stays where it lies."""
    if isinstance(model, str | os.PathLike):
        if not _is_published(model):
            return open_model(model, device), device
        loaded = load_with_head(os.fspath(model))
        loaded.module.to(device)
        return loaded, device
    if not callable(model):
        raise Error(f"The model must be a path or a callable, not {type(model).__name__}.")
    tensors = [*model.parameters(), *model.buffers()] if isinstance(model, nn.Module) else []
    takes_views = isinstance(model, AveragedModel) and model._plans.transformation._takes_views
    inner: Any = model.model if isinstance(model, AveragedModel) else model
    loaded = replace(describe_module(inner), module=model, takes_views=takes_views)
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
