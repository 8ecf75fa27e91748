"""The model file that ``train`` writes, and other stored documents whose arrays are tensors."""

import copy
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.form import Form
from orbitwise._core.randomness import seeded
from orbitwise._core.storage import read_document, write_document
from orbitwise._core.targets import Classes
from orbitwise._models.architectures import build_model, with_last_layers
from orbitwise._models.backbones import Backbone, rebuild_backbone, with_head
from orbitwise._models.files.loaded import LoadedModel
from orbitwise.transforms._averaging import average
from orbitwise.transforms._grammar import parse

MODEL_FILE = "model.safetensors"
MODEL_KIND, MODEL_FORMAT = "Model", 3

_ADDED = ("head.", "units.")  # the parts that follow a backbone


def write_model(folder: Path, network: nn.Module, data: Dataset, about: dict[str, Any]) -> None:
    """``about`` holds the run's fingerprint, architecture, transform and averaging."""
    body = {**about, "shape": data.form.shape, "classes": data.classes}
    version, weights = 1, network.state_dict()  # the oldest format that holds it
    if isinstance(backbone := getattr(network, "features", None), Backbone):
        version, body["backbone"] = 2, backbone.blueprint
        weights = {name: value for name, value in weights.items() if name.startswith(_ADDED)}
        weights |= {f"backbone.{name}": value for name, value in backbone.weights().items()}
    if data.targets is not None:
        version, body["task"] = 3, data.task
    write_tensors(folder / MODEL_FILE, MODEL_KIND, version, body, weights)


def read_own(file: Path, device: torch.device, architecture: nn.Module | None) -> LoadedModel:
    body, weights = read_tensors(file, MODEL_KIND, MODEL_FORMAT)
    try:
        shape, classes, spec = tuple(body["shape"]), tuple(body["classes"]), body["transform"]
        name, averaging = body["architecture"], body["averaging"]
        task = body.get("task", Classes.task)
        network: nn.Module
        if "backbone" in body:
            with seeded(0):
                backbone = rebuild_backbone(
                    f"in {file}", body["backbone"], under("backbone.", weights)
                )
                outputs = len(weights["head.bias"])
                network = with_last_layers(with_head(backbone, outputs), outputs, task)
            weights = {name: value for name, value in weights.items() if name.startswith(_ADDED)}
            weights |= backbone.state_dict(prefix="features.")
        elif architecture is not None:
            network = copy.deepcopy(architecture)
        elif name is None:
            raise Error(
                f"{file} holds weights for your own module. In Python, open it with "
                "orbitwise.load_model(path, architecture=module)."
            )
        else:
            with seeded(0):  # initialising must not advance the caller's generator
                network = build_model(name, Form(shape), len(classes), task)
        network.load_state_dict(weights)
    except (KeyError, TypeError, RuntimeError):
        raise Error(f"{file} does not fit the architecture, or is damaged. Check both.") from None
    network = network.to(device).eval()
    loaded = partial(LoadedModel, is_own=True, channels_first=True, task=task)
    if averaging is None or (spec is None and architecture is not None):
        return loaded(network, shape, classes, spec)
    if spec is None:
        raise Error(
            f"{file} was averaged over your own transformation, which a file cannot hold. Pass "
            "architecture= for the bare network, and average that again."
        )
    averaged, takes_views = average(network, spec, **averaging), parse(spec)._takes_views
    return loaded(averaged, shape, classes, spec, takes_views)


def write_tensors(
    path: Path, kind: str, version: int, body: Any, tensors: Mapping[str, Tensor]
) -> None:
    # NumPy has no bfloat16; float32 holds it exactly, and loading into a module casts it back.
    wide = {n: t.float() if t.dtype == torch.bfloat16 else t for n, t in tensors.items()}
    write_document(path, kind, version, body, {n: t.numpy(force=True) for n, t in wide.items()})


def under(prefix: str, state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): v for name, v in state.items() if name.startswith(prefix)}


def read_tensors(path: Path, kind: str, newest: int) -> tuple[Any, dict[str, Tensor]]:
    body, arrays = read_document(path, kind, newest)
    return body, {name: torch.from_numpy(array) for name, array in arrays.items()}
