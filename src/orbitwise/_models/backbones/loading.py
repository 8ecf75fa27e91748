"""Finding a backbone's files. Only JSON and safetensors are read, and no code is fetched."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from torch import Tensor

from orbitwise._core.errors import Error, is_out_of_memory
from orbitwise._core.randomness import seeded
from orbitwise._models.backbones.backbone import Backbone
from orbitwise._models.files.loaded import LoadedModel

_WAY_OUT = (
    "Give the name or the folder of a vision model with safetensors weights, such as "
    "timm/resnet18.a1_in1k or facebook/dinov2-small."
)
_CLASSIFIER_WAY_OUT = (
    "Check the path, or name a classifier, segmenter or detector with safetensors weights, such as "
    "timm/resnet18.a1_in1k or microsoft/resnet-50."
)


def load_backbone(name: str) -> Backbone:
    """A pretrained backbone in evaluation mode, from a Hugging Face name or a folder."""
    with _explained(f"backbone {name}", _WAY_OUT):
        library, config, source = _find(name)
        with seeded(0):  # building draws random weights, and the caller's draws must not shift
            return cast(Backbone, library.load(config, source))


def load_with_head(name: str) -> LoadedModel:
    """The same with its own head. It takes images that are normalised as it says."""
    with _explained(f"model {name}", _CLASSIFIER_WAY_OUT):
        library, config, source = _find(name)
        with seeded(0):
            return cast(LoadedModel, library.load_with_head(config, source))


def describe_module(model: Any) -> LoadedModel:
    """What a module of timm or transformers says about itself. Others say nothing."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(model).__mro__}
    try:
        if "timm" in libraries and isinstance(getattr(model, "pretrained_cfg", None), dict):
            from orbitwise._models.backbones import from_timm

            return from_timm.describe(model, model.pretrained_cfg)
        if "transformers" in libraries and hasattr(model, "name_or_path"):
            from orbitwise._models.backbones import from_transformers

            return from_transformers.describe(model, model.name_or_path)
    except ValueError as error:
        raise Error(
            f"Cannot use this {type(model).__name__}: {error}. Pass a classifier."
        ) from None
    return LoadedModel(model)


def _find(name: str) -> tuple[ModuleType, dict[str, Any], Path | str]:
    """Our file for the model's library, the configuration, and where the weights are."""
    # Else transformers asks a remote service to convert weights that are pickled.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    config = json.loads(_fetch(name, "config.json").read_text(encoding="utf-8"))
    if "architecture" in config and config.get("model_type") in (None, "timm_wrapper"):
        from orbitwise._models.backbones import from_timm

        return from_timm, config, _fetch(name, "model.safetensors")
    from orbitwise._models.backbones import from_transformers

    return from_transformers, config, name


def rebuild_backbone(name: str, blueprint: dict[str, Any], weights: dict[str, Tensor]) -> Backbone:
    """A backbone from its own ``blueprint`` and ``weights()``. Nothing is downloaded."""
    way_out = "Check the file, or install the library release that trained it."
    with _explained(f"backbone {name}", way_out):
        if blueprint["library"] == "timm":
            from orbitwise._models.backbones import from_timm

            return from_timm.rebuild(blueprint, weights)
        from orbitwise._models.backbones import from_transformers

        return from_transformers.rebuild(blueprint, weights)


def _fetch(name: str, file: str) -> Path:
    if Path(name).is_dir():
        if not (path := Path(name) / file).is_file():
            raise ValueError(f"the folder has no {file}")
        return path
    if Path(name).exists() or name.startswith((".", "~")) or Path(name).is_absolute():
        raise ValueError("that is not a folder")
    from huggingface_hub import errors, hf_hub_download

    try:
        return Path(hf_hub_download(name, file))
    except errors.GatedRepoError:
        raise ValueError("it is gated, so accept its terms and log in to Hugging Face") from None
    except (errors.RepositoryNotFoundError, errors.HFValidationError):
        raise ValueError("no folder and no Hugging Face model has that name") from None
    except errors.LocalEntryNotFoundError:
        raise ValueError("Hugging Face is out of reach, or does not offer that name") from None
    except errors.EntryNotFoundError:
        raise ValueError(f"it has no {file}") from None


@contextmanager
def _explained(what: str, way_out: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise Error(
            f"The {what} needs {error.name or 'timm and transformers'}. Install "
            "orbitwise with its features extra."
        ) from None
    except Exception as error:  # the hub's and the libraries' errors share no base class
        if is_out_of_memory(error):
            raise
        cause = str(error).strip().partition("\n")[0].rstrip(".:") or type(error).__name__
        raise Error(f"Cannot load the {what}: {cause}. {way_out}") from None
