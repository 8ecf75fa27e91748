"""Where a distance pass may run, how much it may hold, and where it keeps finished blocks."""

import contextlib
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from orbitwise._core.errors import Error
from orbitwise._core.executor import Executor
from orbitwise._core.storage import PathLike, check_folder, read_document, write_document

_KIND, _FORMAT = "DistanceBlock", 1


class Checkpoint:
    """A block's name is a hash of the data and of every setting, so no other run can match it."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.used: set[Path] = set()
        check_folder(folder, "--checkpoint")
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise Error(f"Cannot make {folder}: {error.strerror}. Change --checkpoint.") from None

    def load(self, name: str) -> dict[str, np.ndarray] | None:
        with contextlib.suppress(Error):  # a missing or damaged block is measured again
            body, arrays = read_document(self._path(name), _KIND, _FORMAT)
            return arrays if body == name else None
        return None

    def save(self, name: str, arrays: dict[str, np.ndarray]) -> None:
        write_document(self._path(name), _KIND, _FORMAT, name, arrays)

    def clear(self) -> None:
        """Remove this run's blocks, and nothing else."""
        for path in self.used:
            path.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        path = self.folder / f"{name}.safetensors"
        self.used.add(path)
        return path


@dataclass(frozen=True)
class Resources:
    device: torch.device
    memory: float = math.inf
    """Bytes, for the whole process."""
    executor: Executor = None
    checkpoint: Checkpoint | None = None
