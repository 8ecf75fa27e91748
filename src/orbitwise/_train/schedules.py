"""Optimisers and learning rates: ours, and both papers'."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import nn


@dataclass(frozen=True, kw_only=True)
class Schedule:
    optimiser: str
    """``nesterov``, ``sgd`` or ``adam``."""
    rate: float
    batch: int
    epochs: int
    least_steps: int = 0
    """Small data gets more epochs, until it has had this many steps."""
    weight_decay: float = 0.0
    smoothing: float = 0.0
    one_cycle: bool = False
    tenth_every: float = math.inf
    """The share of the run after which the rate falls tenfold, again and again."""

    def steps_per_epoch(self, items: int) -> int:
        return max(1, min(round(items / self.batch), items // 2))

    def epochs_for(self, items: int) -> int:
        return max(self.epochs, math.ceil(self.least_steps / self.steps_per_epoch(items)))

    def rate_at(self, done: float) -> float:
        """The learning rate once this share of the run is done."""
        if not self.one_cycle:
            return self.rate * 0.1 ** math.floor(done / self.tenth_every + 1e-9)
        rising = 0.25
        if done < rising:
            return self.rate * (0.04 + 0.96 * done / rising)
        return self.rate * (1 + math.cos(math.pi * (done - rising) / (1 - rising))) / 2

    def optimise(self, parameters: Iterable[nn.Parameter]) -> torch.optim.Optimizer:
        if self.optimiser == "adam":
            return torch.optim.Adam(parameters, self.rate, fused=True)
        return torch.optim.SGD(
            parameters,
            self.rate,
            momentum=0.9,
            nesterov=self.optimiser == "nesterov",
            weight_decay=self.weight_decay,
            foreach=True,
        )


SCHEDULES = {
    "quick": Schedule(
        optimiser="nesterov",
        rate=0.05,
        batch=64,
        epochs=10,
        least_steps=800,
        weight_decay=5e-4,
        smoothing=0.1,
        one_cycle=True,
    ),
    "zhu": Schedule(
        optimiser="sgd", rate=0.01, batch=128, epochs=110, weight_decay=5e-4, tenth_every=50 / 110
    ),
    "zhu-strong": Schedule(optimiser="sgd", rate=0.001, batch=128, epochs=500),
    "lyle": Schedule(optimiser="adam", rate=0.001, batch=64, epochs=1, least_steps=100_000),
    "adam": Schedule(
        optimiser="adam", rate=0.003, batch=64, epochs=10, least_steps=800, one_cycle=True
    ),
}
