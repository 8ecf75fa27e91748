"""Models on disk: what ``train`` writes, ``torch.export`` files and ONNX files."""

import os
import zipfile
from pathlib import Path

import torch
from torch import nn

from orbitwise._core.device import resolve_device
from orbitwise._core.errors import Error
from orbitwise._core.storage import PathLike
from orbitwise._models.files.export_archive import pickle_refusal, read_export
from orbitwise._models.files.loaded import Loaded
from orbitwise._models.files.onnx import read_onnx
from orbitwise._models.files.own import MODEL_FILE, read_own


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
) -> Loaded:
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
