"""timm's networks."""

from pathlib import Path
from typing import Any

import timm
import timm.data
from torch import Tensor, nn

from orbitwise._models.backbones.backbone import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Backbone,
    per_channel,
)
from orbitwise._models.files.loaded import LoadedModel, class_names, sides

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
    return _build(_blueprint(config), weights)


def load_with_head(config: dict[str, Any], weights: Path) -> LoadedModel:
    blueprint = _blueprint(config)
    network = _network(blueprint, weights, num_classes=blueprint["config"]["num_classes"])
    given = config.get("pretrained_cfg", config)
    names = config.get("label_names") or given.get("label_names") or given.get("labels")
    return describe(network.eval(), {**given, "label_names": names})


def describe(network: Any, config: dict[str, Any]) -> LoadedModel:
    """Arguments such as ``img_size`` and ``in_chans`` change the layers, and not the config."""
    if not getattr(network, "num_classes", 1):
        raise ValueError("it has no classification head")
    convolutions = (layer for layer in network.modules() if isinstance(layer, nn.Conv2d))
    channels = next((layer.in_channels for layer in convolutions), 3)
    built_for = getattr(getattr(network, "patch_embed", None), "img_size", None)
    names = class_names(config.get("label_names"))
    if names is None and (subset := timm.data.infer_imagenet_subset(network)):
        names = tuple(timm.data.ImageNetInfo(subset).label_names())
    return LoadedModel(
        network,
        (3 if channels == 3 else None, None, None),
        names,
        channels_first=True,
        size=sides(built_for) or sides(config.get("input_size", ())[1:]),
        mean=tuple(per_channel(config.get("mean", IMAGENET_MEAN), channels)),
        std=tuple(per_channel(config.get("std", IMAGENET_STD), channels)),
    )


def _blueprint(config: dict[str, Any]) -> dict[str, Any]:
    given = dict(config.get("pretrained_cfg", config))
    arguments = config.get("model_args") or {}
    channels, *own = given.get("input_size", (3, 224, 224))
    channels, side = arguments.get("in_chans", channels), arguments.get("img_size", own)
    given["num_classes"] = config.get("num_classes", given.get("num_classes", 1000))
    return {
        "library": "timm",
        "architecture": config["architecture"],
        "arguments": arguments,
        "config": {key: given[key] for key in _KEPT if key in given},
        "size": side if isinstance(side, int) else max(side),
        "mean": per_channel(given.get("mean", IMAGENET_MEAN), channels),
        "std": per_channel(given.get("std", IMAGENET_STD), channels),
    }


def rebuild(blueprint: dict[str, Any], weights: dict[str, Tensor]) -> Backbone:
    backbone = _build(blueprint, None)
    backbone.network.load_state_dict(weights)
    return backbone


def _maker(architecture: str) -> Any:
    if not timm.is_model(architecture):
        raise ValueError(f"timm {timm.__version__} has no architecture {architecture!r}")
    # Not create_model, which takes a hub address for a name and a pickle for an argument.
    return timm.models.model_entrypoint(architecture)


def _network(blueprint: dict[str, Any], weights: Path | None, **changes: Any) -> Any:
    config = {key: value for key, value in blueprint["config"].items() if key in _KEPT}
    return _maker(blueprint["architecture"])(
        pretrained=weights is not None,
        pretrained_cfg={**config, "file": weights and str(weights)},
        pretrained_cfg_overlay=None,
        **{**blueprint["arguments"], **changes},
    )


def _build(blueprint: dict[str, Any], weights: Path | None) -> Backbone:
    any_size = _ANY_SIZE.get(_maker(blueprint["architecture"]).__module__.rpartition(".")[2], {})
    network = _network(blueprint, weights, **any_size, num_classes=0)
    patch = getattr(getattr(network, "patch_embed", None), "patch_size", 1)
    return TimmBackbone(
        network,
        blueprint,
        patch=patch if isinstance(patch, int) else max(patch),
        resizable=bool(any_size) or not blueprint["config"].get("fixed_input_size"),
    )
