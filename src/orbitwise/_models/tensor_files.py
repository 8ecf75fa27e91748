"""Stored documents whose arrays are tensors."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from orbitwise._core.storage import read_document, write_document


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
