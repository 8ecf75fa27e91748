"""transformers' vision models, and the vision towers of its image and text models."""

import inspect
import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load as read_safetensors
from torch import Tensor, nn

from orbitwise._core.errors import Error
from orbitwise._core.targets import Boxes, Masks, Numbers, Tags
from orbitwise._models.backbones.backbone import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    Backbone,
    per_channel,
)
from orbitwise._models.backbones.processors import Processor
from orbitwise._models.files.loaded import LoadedModel, class_names, sides

# Keys with these words can fetch kernels, code or other files, or change what forward returns.
_DROPPED = ("implementation", "auto_map", "quantization", "transformers_weights", "return_dict")
_NOT_NEEDED = ("_name_or_path", "id2label", "label2id", "dtype", "torch_dtype")
_OPTIONAL = re.compile("mask_token|^pooler.layernorm|num_batches_tracked")  # among the weights
_USUAL_SIDE = 224
_MOST_OTHER_TOKENS = 16  # class, distillation and register tokens

# The models that audit takes, by transformers' table of each; a classifier's config says more.
_HEADS = {
    "MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING": None,
    "MODEL_FOR_SEMANTIC_SEGMENTATION_MAPPING": Masks.task,
    "MODEL_FOR_OBJECT_DETECTION_MAPPING": Boxes.task,
}
_PROBLEMS = {"multi_label_classification": Tags.task, "regression": Numbers.task}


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
        holder = self.network if self.blueprint.get("own_pooling") else None
        parts = (holder or getattr(self.network, "embeddings", nn.Identity())).named_parameters()
        return hidden[:, 0] if any("cls_token" in name for name, _ in parts) else hidden.mean(1)

    def _maps(self, pixels: Tensor) -> list[Tensor]:
        output = self._run(pixels, output_hidden_states=True)
        maps = list(output.get("reshaped_hidden_states") or output.hidden_states)
        stages = {tokens.shape[1]: tokens for tokens in maps}  # the last block of each
        # Otherwise the first is only the input of the first block.
        maps = list(stages.values()) if maps[0].ndim == 3 and len(stages) > 1 else maps[1:] or maps
        if maps[0].ndim == 4:
            return maps
        return [self._as_grid(tokens, *pixels.shape[-2:]) for tokens in maps]

    def _as_grid(self, tokens: Tensor, height: int, width: int) -> Tensor:
        """Tokens that stand for no place come first. Each stage halves, rounding up or down."""
        grids = [(height // self._patch, width // self._patch)]
        for stride in (2**halvings for halvings in range(1, 8)):
            grids.append((-(-height // stride), -(-width // stride)))
            grids.append((height // stride, width // stride))
        for rows, columns in grids:
            if rows * columns and 0 <= tokens.shape[1] - rows * columns <= _MOST_OTHER_TOKENS:
                return tokens[:, -rows * columns :].mT.unflatten(2, (rows, columns))
        raise Error(
            f"The tokens of {type(self.network).__name__} lie on no grid that orbitwise knows. "
            "Give --features another backbone, such as timm/resnet18.a1_in1k."
        )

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
    config = whole = _configure(given)
    if f"{given.get('model_type')}_vision_model" in transformers.CONFIG_MAPPING:
        config = _configure(whole.vision_config.to_dict())
    network, processor = _network(name, config, own_pooling=True), Processor.of(name, whole)
    # The processor knows the size best: DINOv2 is configured for 518 pixels, and used at 224.
    size = (processor and processor.size) or sides(getattr(config, "image_size", None))
    channels = getattr(config, "num_channels", 3)
    blueprint = {
        "library": "transformers",
        "config": _plain(json.loads(config.to_json_string(use_diff=False))),
        "size": size[0] if size else _USUAL_SIDE,
        "mean": per_channel(processor.mean if processor else IMAGENET_MEAN, channels),
        "std": per_channel(processor.std if processor else IMAGENET_STD, channels),
        # The stored models that lack these two keys were trained without them.
        "blue_first": bool(processor and processor.blue_first),
        "own_pooling": True,
    }
    return _wrap(network, blueprint)


def load_with_head(given: dict[str, Any], name: str) -> LoadedModel:
    config = _configure(given)
    if given.get("id2label"):
        config.id2label = {int(number): label for number, label in given["id2label"].items()}
    saved_as = given.get("architectures")
    kind = next((k for k in _heads(config) if not saved_as or k.__name__ in saved_as), None)
    if kind is None:
        raise ValueError("it has no classification head, nor a segmenter's or a detector's")
    return describe(_pretrained(kind, name, config).eval(), name)


def describe(network: Any, name: str) -> LoadedModel:
    """``name`` is where it was loaded from, which is where its image processor is."""
    config = network.config
    if type(network) is transformers.MODEL_MAPPING.get(type(config), None):
        raise ValueError("it has no classification head")
    task = next((t for kind, t in _heads(config).items() if isinstance(network, kind)), None)
    loaded = LoadedModel(
        network,
        (getattr(config, "num_channels", 3), None, None),
        class_names(config.id2label),
        channels_first=True,
        size=sides(getattr(config, "image_size", None)),
        task=task or _PROBLEMS.get(config.problem_type),
        class_count=config.num_labels,
    )
    if (processor := Processor.of(name, config) if name else None) is None:
        return loaded
    return replace(
        loaded,
        size=processor.size or loaded.size,
        resize=processor.resize if processor.size else None,
        mean=processor.mean,
        std=processor.std,
        blue_first=processor.blue_first,
    )


def _heads(config: Any) -> dict[Any, str | None]:
    """The library's classes that put a head on this architecture, with their tasks."""
    found: dict[Any, str | None] = {}
    for table, task in _HEADS.items():
        kinds = getattr(transformers, table).get(type(config), ())
        found |= dict.fromkeys(kinds if isinstance(kinds, tuple) else (kinds,), task)
    return found


def rebuild(blueprint: dict[str, Any], weights: dict[str, Tensor]) -> Backbone:
    config, own_pooling = _configure(blueprint["config"]), blueprint.get("own_pooling", False)
    return _wrap(_network(None, config, own_pooling=own_pooling, state_dict=weights), blueprint)


def _network(name: str | None, config: Any, *, own_pooling: bool, **options: Any) -> Any:
    kind = transformers.MODEL_MAPPING.get(type(config), None)
    if getattr(kind, "main_input_name", None) != "pixel_values" or config.sub_configs:
        raise ValueError("it is not a vision model")
    if _takes(kind, "add_pooling_layer"):
        # Most poolers are a dense layer that no classifier uses. BEiT's is what its head reads.
        options["add_pooling_layer"] = own_pooling and hasattr(config, "use_mean_pooling")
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
    if missing := sorted(key for key in report["missing_keys"] if not _OPTIONAL.search(key)):
        raise ValueError(f"its weights lack {missing[0]}")
    return network


def _plain(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _plain(value) if key == "backbone_config" and isinstance(value, dict) else value
        for key, value in config.items()
        if key not in _NOT_NEEDED and not any(word in key for word in _DROPPED)
    }


def _configure(given: dict[str, Any]) -> Any:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    kind = given.get("model_type")
    if kind not in transformers.CONFIG_MAPPING:
        raise ValueError(f"transformers {transformers.__version__} has no architecture {kind!r}")
    if "timm" in str(kind) or _points_elsewhere(given):
        raise ValueError("it is built around another backbone")
    unmasked = {"mask_ratio": 0.0} if kind == "vit_mae" else {}
    return transformers.CONFIG_MAPPING[kind].from_dict({**_plain(given), **unmasked})


def _points_elsewhere(config: dict[str, Any]) -> bool:
    """A detector may name its backbone's architecture, but no repository or file to fetch."""
    name, inner = config.get("backbone"), config.get("backbone_config")
    if not re.fullmatch(r"[\w.]*", str(name or "")):
        return True
    return isinstance(inner, dict) and _points_elsewhere(inner)


def _takes(function: Any, argument: str) -> bool:
    return argument in inspect.signature(function).parameters


def _wrap(network: Any, blueprint: dict[str, Any]) -> Backbone:
    patch = getattr(network.config, "patch_size", 1)
    return TransformersBackbone(
        network,
        blueprint,
        patch=patch if isinstance(patch, int) else max(patch),
        # Its Swin shrinks the windows for good when it meets a small image.
        resizable=not hasattr(network.config, "window_size"),
    )
