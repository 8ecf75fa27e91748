"""Where a distance pass may run, and how much it may hold."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass

import torch

from orbitwise._core.errors import Error
from orbitwise._core.executor import Executor
from orbitwise._orbits.checkpoint import Checkpoint

_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([mgt])i?b?)?\s*", re.IGNORECASE | re.ASCII)
_POWERS = {"m": 20, "g": 30, "t": 40}


@dataclass(frozen=True)
class Resources:
    device: torch.device
    memory: float = math.inf
    """Bytes, for the whole process."""
    executor: Executor = None
    checkpoint: Checkpoint | None = None


def parse_memory(size: float | str | None) -> float:
    """Bytes, from ``"800MiB"``, ``"2G"`` or a number of GiB."""
    if size is None:
        return math.inf
    found = _SIZE.fullmatch(str(size))
    if found is None or not float(found[1]):
        raise Error(f"--memory takes a size such as 2GiB or 800MiB, not {size!r}.")
    return float(found[1]) * 2.0 ** _POWERS[(found[2] or "g").lower()]
