"""Where a distance pass may run, and how much it may hold."""

import math
from dataclasses import dataclass

import torch

from orbitwise._core.executor import Executor
from orbitwise._cover.orbits.checkpoint import Checkpoint


@dataclass(frozen=True)
class Resources:
    device: torch.device
    memory: float = math.inf
    """Bytes, for the whole process."""
    executor: Executor = None
    checkpoint: Checkpoint | None = None
