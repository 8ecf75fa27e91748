"""Models on disk: what ``train`` writes, ``torch.export`` files and ONNX files."""

from __future__ import annotations

import copy
import zipfile
from pathlib import Path

import torch
from torch import nn

from orbitwise._core.device import resolve_device
from orbitwise._core.errors import Error
from orbitwise._core.form import Form
from orbitwise._core.seeding import seeded
from orbitwise._core.storage import PathLike
from orbitwise._learn.export_file import pickle_refusal, read_export
from orbitwise._learn.loaded import Loaded
from orbitwise._learn.models import build_model
from orbitwise._learn.onnx_file import read_onnx
from orbitwise._learn.tensor_files import read_tensors, write_tensors
from orbitwise._learn.trainer import Trainer
from orbitwise.transforms._averaging import average
from orbitwise.transforms._grammar import parse, spec_of

MODEL_FILE = "model.safetensors"
KIND, FORMAT = "Model", 1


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
    file = Path(path) / MODEL_FILE if Path(path).is_dir() else Path(path)
    if not file.is_file():
        raise Error(
            f"{file}: no such file. MODEL is a folder that train wrote, a torch.export file or "
            "an ONNX file."
        )
    if file.suffix == ".safetensors":
        return _read_own(file, device, architecture)
    if zipfile.is_zipfile(file):
        return read_export(file, device)
    if file.suffix.lower() == ".onnx":
        return read_onnx(file)
    raise pickle_refusal(file)


def write_model(folder: Path, trainer: Trainer, fingerprint: str) -> None:
    recipe, form = trainer.recipe, trainer.data.form
    averaging = {"over": recipe.averaged_space, "views": recipe.views, "seed": recipe.seed}
    body = {
        "fingerprint": fingerprint,
        "architecture": recipe.model if isinstance(recipe.model, str) else None,
        "shape": form.shape,
        "classes": trainer.data.classes,
        "transform": spec_of(recipe.transformation),
        "averaging": averaging if recipe.method == "average" else None,
    }
    write_tensors(folder / MODEL_FILE, KIND, FORMAT, body, trainer.network.state_dict())


def _read_own(file: Path, device: torch.device, architecture: nn.Module | None) -> Loaded:
    body, weights = read_tensors(file, KIND, FORMAT)
    try:
        shape, classes, spec = tuple(body["shape"]), tuple(body["classes"]), body["transform"]
        name, averaging = body["architecture"], body["averaging"]
        if architecture is not None:
            network = copy.deepcopy(architecture)
        elif name is None:
            raise Error(
                f"{file} holds weights for your own module. In Python, open it with "
                "orbitwise.load_model(path, architecture=module)."
            )
        else:
            with seeded(0):  # initialising must not advance the caller's generator
                network = build_model(name, Form(shape), len(classes))
        network.load_state_dict(weights)
    except (KeyError, TypeError, RuntimeError):
        raise Error(f"{file} does not fit the architecture, or is damaged. Check both.") from None
    network = network.to(device).eval()
    if averaging is None or (spec is None and architecture is not None):
        return Loaded(network, shape, classes, spec)
    if spec is None:
        raise Error(
            f"{file} was averaged over your own transformation, which a file cannot hold. Pass "
            "architecture= for the bare network, and average that again."
        )
    return Loaded(
        average(network, spec, **averaging), shape, classes, spec, parse(spec)._takes_views
    )
