"""timm's networks."""

from pathlib import Path
from typing import Any

import timm
from torch import Tensor

from orbitwise._models.backbones.backbone import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Backbone,
    per_channel,
)

# The other keys of a pretrained configuration can name files and addresses to read from.
_KEPT = ("input_size", "fixed_input_size", "num_classes", "classifier", "first_conv", "tag")

# By timm's source file: the argument that frees a network from its own input size.
_ANY_SIZE = {
    "deit": {"dynamic_img_size": True},
    "eva": {"dynamic_img_size": True},
    "vision_transformer": {"dynamic_img_size": True},
    "swin_transformer": {"strict_img_size": False},
    "swin_transformer_v2": {"strict_img_size": False},
}


class TimmBackbone(Backbone):
    def _embed(self, pixels: Tensor) -> Tensor:
        return self.network(pixels)

    def _maps(self, pixels: Tensor) -> list[Tensor]:
        network: Any = self.network
        return list(network.forward_intermediates(pixels, intermediates_only=True))


def load(config: dict[str, Any], weights: Path) -> Backbone:
    given = dict(config.get("pretrained_cfg", config))
    arguments = config.get("model_args") or {}
    channels, *sides = given.get("input_size", (3, 224, 224))
    channels, side = arguments.get("in_chans", channels), arguments.get("img_size", sides)
    given["num_classes"] = config.get("num_classes", given.get("num_classes", 1000))
    blueprint = {
        "library": "timm",
        "architecture": config["architecture"],
        "arguments": arguments,
        "config": {key: given[key] for key in _KEPT if key in given},
        "size": side if isinstance(side, int) else max(side),
        "mean": per_channel(given.get("mean", IMAGENET_MEAN), channels),
        "std": per_channel(given.get("std", IMAGENET_STD), channels),
    }
    return _build(blueprint, weights)


def rebuild(blueprint: dict[str, Any], weights: dict[str, Tensor]) -> Backbone:
    backbone = _build(blueprint, None)
    backbone.network.load_state_dict(weights)
    return backbone


def _build(blueprint: dict[str, Any], weights: Path | None) -> Backbone:
    architecture = blueprint["architecture"]
    if not timm.is_model(architecture):
        raise ValueError(f"timm {timm.__version__} has no architecture {architecture!r}")
    # Not create_model, which takes a hub address for a name and a pickle for an argument.
    make = timm.models.model_entrypoint(architecture)
    any_size = _ANY_SIZE.get(make.__module__.rpartition(".")[2], {})
    config = {key: value for key, value in blueprint["config"].items() if key in _KEPT}
    network = make(
        pretrained=weights is not None,
        pretrained_cfg={**config, "file": weights and str(weights)},
        pretrained_cfg_overlay=None,
        **{**blueprint["arguments"], **any_size, "num_classes": 0},
    )
    patch = getattr(getattr(network, "patch_embed", None), "patch_size", 1)
    return TimmBackbone(
        network,
        blueprint,
        patch=patch if isinstance(patch, int) else max(patch),
        resizable=bool(any_size) or not config.get("fixed_input_size"),
    )
