"""The model file that ``train`` writes."""

import copy
from pathlib import Path
from typing import Any

import torch
from torch import nn

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.form import Form
from orbitwise._core.seeding import seeded
from orbitwise._models.architectures import build_model
from orbitwise._models.backbones import Backbone, rebuild_backbone, with_head
from orbitwise._models.files.loaded import Loaded
from orbitwise._models.tensor_files import read_tensors, under, write_tensors
from orbitwise.transforms._averaging import average
from orbitwise.transforms._grammar import parse

MODEL_FILE = "model.safetensors"
MODEL_KIND, MODEL_FORMAT = "Model", 2


def write_model(folder: Path, network: nn.Module, data: Dataset, about: dict[str, Any]) -> None:
    """``about`` holds the run's fingerprint, architecture, transform and averaging."""
    body = {**about, "shape": data.form.shape, "classes": data.classes}
    version, weights = 1, network.state_dict()  # only a backbone needs a newer reader
    if isinstance(backbone := getattr(network, "features", None), Backbone):
        version, body["backbone"] = 2, backbone.blueprint
        weights = {name: value for name, value in weights.items() if name.startswith("head.")}
        weights |= {f"backbone.{name}": value for name, value in backbone.weights().items()}
    write_tensors(folder / MODEL_FILE, MODEL_KIND, version, body, weights)


def read_own(file: Path, device: torch.device, architecture: nn.Module | None) -> Loaded:
    body, weights = read_tensors(file, MODEL_KIND, MODEL_FORMAT)
    try:
        shape, classes, spec = tuple(body["shape"]), tuple(body["classes"]), body["transform"]
        name, averaging = body["architecture"], body["averaging"]
        network: nn.Module
        if "backbone" in body:
            with seeded(0):
                backbone = rebuild_backbone(
                    f"in {file}", body["backbone"], under("backbone.", weights)
                )
                network = with_head(backbone, len(weights["head.bias"]))
            weights = {name: value for name, value in weights.items() if name.startswith("head.")}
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
                network = build_model(name, Form(shape), len(classes))
        network.load_state_dict(weights)
    except (KeyError, TypeError, RuntimeError):
        raise Error(f"{file} does not fit the architecture, or is damaged. Check both.") from None
    network = network.to(device).eval()
    if averaging is None or (spec is None and architecture is not None):
        return Loaded(network, shape, classes, spec, is_own=True, channels_first=True)
    if spec is None:
        raise Error(
            f"{file} was averaged over your own transformation, which a file cannot hold. Pass "
            "architecture= for the bare network, and average that again."
        )
    averaged, takes_views = average(network, spec, **averaging), parse(spec)._takes_views
    return Loaded(averaged, shape, classes, spec, takes_views, is_own=True, channels_first=True)
