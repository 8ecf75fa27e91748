"""Finding a backbone's files. Only JSON and safetensors are read, and no code is fetched."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torch import Tensor

from orbitwise._core.errors import Error
from orbitwise._core.seeding import seeded
from orbitwise._models.backbones.backbone import Backbone

_WAY_OUT = (
    "Give the name or the folder of a vision model with safetensors weights, such as "
    "timm/resnet18.a1_in1k or facebook/dinov2-small."
)


def load_backbone(name: str) -> Backbone:
    """A pretrained backbone in evaluation mode, from a Hugging Face name or a folder."""
    # Else transformers asks a remote service to convert weights that are pickled.
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
    with _explained(name, _WAY_OUT):
        config = json.loads(_fetch(name, "config.json").read_text(encoding="utf-8"))
        if "architecture" in config and config.get("model_type") in (None, "timm_wrapper"):
            from orbitwise._models.backbones import from_timm

            weights = _fetch(name, "model.safetensors")
            with seeded(0):  # building draws random weights, and the caller's draws must not shift
                return from_timm.load(config, weights)
        from orbitwise._models.backbones import from_transformers

        with seeded(0):
            return from_transformers.load(config, name)


def rebuild_backbone(name: str, blueprint: dict[str, Any], weights: dict[str, Tensor]) -> Backbone:
    """A backbone from its own ``blueprint`` and ``weights()``. Nothing is downloaded."""
    with _explained(name, "Check the file, or install the library release that trained it."):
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
def _explained(name: str, way_out: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise Error(
            f"The backbone {name} needs {error.name or 'timm and transformers'}. Install "
            "orbitwise with its features extra."
        ) from None
    except Exception as error:  # the hub's and the libraries' errors share no base class
        cause = str(error).strip().partition("\n")[0].rstrip(".:") or type(error).__name__
        raise Error(f"Cannot load the backbone {name}: {cause}. {way_out}") from None
