"""transformers' vision models, and the vision towers of its image and text models."""

import inspect
import json
import tempfile
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load as read_safetensors
from torch import Tensor
from transformers.image_processing_base import ImageProcessingMixin

from orbitwise._models.backbones.backbone import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Backbone,
    per_channel,
)
from orbitwise._models.files.loaded import LoadedModel, class_names, sides

# Keys with these words can fetch kernels, code or other files, or change what forward returns.
_DROPPED = ("implementation", "auto_map", "quantization", "transformers_weights", "return_dict")
_NOT_NEEDED = ("_name_or_path", "id2label", "label2id", "dtype", "torch_dtype")
_USUAL_SIDE = 224


class TransformersBackbone(Backbone):
    def weights(self) -> dict[str, Tensor]:
        """Under the names of its checkpoints, which last; its modules' names change."""
        network: Any = self.network
        state = {name: value.contiguous() for name, value in network.state_dict().items()}
        with tempfile.TemporaryDirectory() as folder:
            network.save_pretrained(folder, state_dict=state)
            shards = [read_safetensors(f.read_bytes()) for f in Path(folder).glob("*.safetensors")]
        return {name: value for shard in shards for name, value in shard.items()}

    def _embed(self, pixels: Tensor) -> Tensor:
        output = self._run(pixels)
        if output.get("pooler_output") is not None:
            return output.pooler_output.flatten(1)
        hidden = output.last_hidden_state
        if hidden.ndim == 4:
            return hidden.mean((2, 3))
        if self._is_mae:  # nothing trains its class token
            return hidden[:, 1:].mean(1)
        has_class_token = hasattr(getattr(self.network, "embeddings", None), "cls_token")
        return hidden[:, 0] if has_class_token else hidden.mean(1)

    def _maps(self, pixels: Tensor) -> list[Tensor]:
        output = self._run(pixels, output_hidden_states=True)
        maps = list(output.get("reshaped_hidden_states") or output.hidden_states)
        maps = maps[1:] or maps  # the first is the input of the first block
        if maps[0].ndim == 4:
            return maps
        rows, columns = (side // self._patch for side in pixels.shape[-2:])
        return [tokens[:, -rows * columns :].mT.unflatten(2, (rows, columns)) for tokens in maps]

    @property
    def _is_mae(self) -> bool:
        return self.blueprint["config"]["model_type"] == "vit_mae"

    def _run(self, pixels: Tensor, **options: Any) -> Any:
        if _takes(self.network.forward, "interpolate_pos_encoding"):
            options["interpolate_pos_encoding"] = True
        if self._is_mae:  # it sorts the patches by this noise
            patches = (pixels.shape[-2] // self._patch) * (pixels.shape[-1] // self._patch)
            options["noise"] = torch.arange(patches, device=pixels.device).expand(len(pixels), -1)
        return self.network(pixel_values=pixels, **options)


def load(given: dict[str, Any], name: str) -> Backbone:
    if f"{given.get('model_type')}_vision_model" in transformers.CONFIG_MAPPING:
        given = _configure(given).vision_config.to_dict()
    config = _configure(given)
    network = _network(name, config)
    processor = _processor(name)
    if not processor.get("do_normalize", True):
        processor |= {"image_mean": [0], "image_std": [1]}
    channels = getattr(config, "num_channels", 3)
    blueprint = {
        "library": "transformers",
        "config": _plain(json.loads(config.to_json_string(use_diff=False))),
        "size": _own_side(processor, config),
        "mean": per_channel(processor.get("image_mean") or IMAGENET_MEAN, channels),
        "std": per_channel(processor.get("image_std") or IMAGENET_STD, channels),
    }
    return _wrap(network, blueprint)


def load_classifier(given: dict[str, Any], name: str) -> LoadedModel:
    config = _configure(given)
    if given.get("id2label"):
        config.id2label = {int(number): label for number, label in given["id2label"].items()}
    kinds = transformers.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING.get(type(config), ())
    kinds = kinds if isinstance(kinds, tuple) else (kinds,)
    saved_as = given.get("architectures") or [kind.__name__ for kind in kinds]
    kind = next((kind for kind in kinds if kind.__name__ in saved_as), None)
    if kind is None:
        raise ValueError("it has no classification head")
    return describe(_pretrained(kind, name, config).eval(), name)


def describe(network: Any, name: str) -> LoadedModel:
    """``name`` is where it was loaded from, which is where its image processor is."""
    config = network.config
    if type(network) is transformers.MODEL_MAPPING.get(type(config), None):
        raise ValueError("it has no classification head")
    processor, channels = _processor(name) if name else {}, getattr(config, "num_channels", 3)
    cropped = processor.get("crop_size") if processor.get("do_center_crop", True) else None
    mean, std = _normalisation(processor, channels) if processor else (None, None)
    return LoadedModel(
        network,
        (channels, None, None),
        class_names(config.id2label),
        channels_first=True,
        size=sides(cropped or processor.get("size") or getattr(config, "image_size", None)),
        mean=mean,
        std=std,
        blue_first=bool(processor.get("do_flip_channel_order")),
    )


def _processor(name: str) -> dict[str, Any]:
    try:
        return dict(ImageProcessingMixin.get_image_processor_dict(name)[0])
    except OSError:
        return {}


def _normalisation(
    processor: dict[str, Any], channels: int
) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """A processor's rescaling and normalising together, for values in [0, 1]."""
    normalises = processor.get("do_normalize", True)
    mean = per_channel((normalises and processor.get("image_mean")) or 0, channels)
    std = per_channel((normalises and processor.get("image_std")) or 1, channels)
    rescales = processor.get("do_rescale", True)
    white = 255 * processor.get("rescale_factor", 1 / 255) if rescales else 255
    offset = rescales and bool(processor.get("rescale_offset"))
    if processor.get("include_top"):  # EfficientNet's divides a second time
        std = [
            a * b for a, b in zip(std, per_channel(processor["image_std"], channels), strict=True)
        ]
    return tuple((m + offset) / white for m in mean), tuple(s / white for s in std)


def rebuild(blueprint: dict[str, Any], weights: dict[str, Tensor]) -> Backbone:
    return _wrap(_network(None, _configure(blueprint["config"]), state_dict=weights), blueprint)


def _network(name: str | None, config: Any, **options: Any) -> Any:
    kind = transformers.MODEL_MAPPING.get(type(config), None)
    if getattr(kind, "main_input_name", None) != "pixel_values" or config.sub_configs:
        raise ValueError("it is not a vision model")
    if _takes(kind, "add_pooling_layer"):  # a classifier's checkpoint has no weights for it
        options["add_pooling_layer"] = False
    return _pretrained(kind, name, config, **options)


def _pretrained(kind: Any, name: str | None, config: Any, **options: Any) -> Any:
    network, report = kind.from_pretrained(
        name,
        config=config,
        dtype=torch.float32,
        use_safetensors=True,
        trust_remote_code=False,
        output_loading_info=True,
        **options,
    )
    if missing := sorted(key for key in report["missing_keys"] if "mask_token" not in key):
        raise ValueError(f"its weights lack {missing[0]}")
    return network


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in config.items()
        if key not in _NOT_NEEDED and not any(word in key for word in _DROPPED)
    }


def _configure(given: dict[str, Any]) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = given.get("model_type")
    if kind not in transformers.CONFIG_MAPPING:
        raise ValueError(f"transformers {transformers.__version__} has no architecture {kind!r}")
    if "timm" in str(kind) or given.get("backbone") or given.get("backbone_config"):
        raise ValueError("it is built around another backbone")
    unmasked = {"mask_ratio": 0.0} if kind == "vit_mae" else {}
    return transformers.CONFIG_MAPPING[kind].from_dict({**_plain(given), **unmasked})


def _takes(function: Any, argument: str) -> bool:
    return argument in inspect.signature(function).parameters


def _own_side(processor: dict[str, Any], config: Any) -> int:
    """The processor knows best: DINOv2 is configured for 518 pixels, and used at 224."""
    cropped = processor.get("crop_size") if processor.get("do_center_crop", True) else None
    side = cropped or processor.get("size") or getattr(config, "image_size", _USUAL_SIDE)
    if isinstance(side, dict):
        side = side.get("height") or side.get("shortest_edge") or _USUAL_SIDE
    return side if isinstance(side, int) else max(side)


def _wrap(network: Any, blueprint: dict[str, Any]) -> Backbone:
    patch = getattr(network.config, "patch_size", 1)
    return TransformersBackbone(
        network,
        blueprint,
        patch=patch if isinstance(patch, int) else max(patch),
        # Its Swin shrinks the windows for good when it meets a small image.
        resizable=not hasattr(network.config, "window_size"),
    )
