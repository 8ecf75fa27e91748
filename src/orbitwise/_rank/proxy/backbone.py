"""Features from a pretrained network, for people who fine-tune."""

import os
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from orbitwise._core.errors import Error
from orbitwise._core.form import Form, to_float
from orbitwise._core.modules import in_mode, output_tensor
from orbitwise._rank.proxy.kernel import Features

_LEAST_SIDE = 56
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def backbone_features(source: Any, form: Form, device: torch.device) -> Features:
    """From a Hugging Face model's name or folder, or from any callable on float batches."""
    if isinstance(source, str | os.PathLike):
        if form.kind != "image" or form.shape[0] not in (1, 3) or not form.unit_range:
            raise Error("--features needs grey or colour images, not standardised. Drop the flag.")
        return _checked(_pretrained(os.fspath(source), device), device, device)
    if not callable(source):
        raise Error(f"features must be a model's name, a folder or a module; not {source!r}.")
    own = next(source.parameters(), None) if isinstance(source, nn.Module) else None
    return _checked(source, torch.device("cpu") if own is None else own.device, device)


def _checked(model: Callable[[Tensor], Any], home: torch.device, device: torch.device) -> Features:
    def features(x: Tensor) -> Tensor:
        with torch.no_grad(), in_mode(model, training=False):
            try:
                found = output_tensor(model(to_float(x.to(home)).to(torch.float32, copy=True)))
            except RuntimeError as error:
                raise Error(
                    f"The feature model fails on a batch of shape {tuple(x.shape)}: {error}. "
                    "Check --size."
                ) from error
        if found.shape[:1] != x.shape[:1] or not found.isfinite().all():
            raise Error("The feature model must return finite features, a row for each item.")
        return found.reshape(len(x), -1).to(device, torch.float32)

    return features


def _pretrained(name: str, device: torch.device) -> Callable[[Tensor], Tensor]:
    try:
        import transformers
        from transformers.image_processing_base import ImageProcessingMixin
    except ImportError:
        raise Error(
            "--features needs transformers. Install orbitwise with its features extra."
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:  # weights from safetensors only, and no code from the model's repository
        model = transformers.AutoModel.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False
        )
    except Exception as error:  # the hub's and the loaders' errors share no base class
        cause = str(error).strip().partition("\n")[0].rstrip(".")
        raise Error(
            f"Cannot load --features {name}: {cause}. Give a vision model with safetensors "
            "weights, such as facebook/dinov2-small."
        ) from None
    if model.main_input_name != "pixel_values":
        raise Error(f"--features {name} is not a vision model. Try facebook/dinov2-small.")
    try:
        settings, _ = ImageProcessingMixin.get_image_processor_dict(name)
    except OSError:
        settings = {}
    statistics = settings.get("image_mean", _IMAGENET[0]), settings.get("image_std", _IMAGENET[1])
    mean, std = (torch.tensor(values, device=device).view(-1, 1, 1) for values in statistics)
    model = model.to(device, torch.float32).eval()
    patch = getattr(model.config, "patch_size", 1)
    options = (
        {"interpolate_pos_encoding": True} if model.config.model_type in ("vit", "deit") else {}
    )

    def features(x: Tensor) -> Tensor:
        sides = [-(-max(side, _LEAST_SIDE) // patch) * patch for side in x.shape[-2:]]
        pixels = (functional.interpolate(x, sides, mode="bilinear") - mean) / std
        hidden = model(pixel_values=pixels, **options).last_hidden_state
        return (
            hidden.mean((2, 3))
            if hidden.ndim == 4
            else torch.cat((hidden[:, 0], hidden.mean(1)), 1)
        )

    return features
