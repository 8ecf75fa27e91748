"""Optimisers and learning rates: ours, and both papers'."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn


@dataclass(frozen=True, kw_only=True)
class Schedule:
    optimiser: str
    """``nesterov``, ``sgd``, ``adam`` or ``adamw``."""
    rate: float
    low_rate: float | None = None
    """The rate for a backbone that needs a low one, such as a transformer."""
    head_rate: float | None = None
    """The rate of a backbone's fresh head, where it is not ``rate``."""
    batch: int
    epochs: int
    least_steps: int = 0
    """Small data gets more epochs, until it has had this many steps."""
    weight_decay: float = 0.0
    smoothing: float = 0.0
    one_cycle: bool = False
    rising: float = 0.25
    """The share of a cycle in which the rate rises."""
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
        rising = self.rising
        if done < rising:
            return self.rate * (0.04 + 0.96 * done / rising)
        return self.rate * (1 + math.cos(math.pi * (done - rising) / (1 - rising))) / 2

    def set_rates(self, optimiser: torch.optim.Optimizer, done: float) -> None:
        for group in optimiser.param_groups:
            group["lr"] = replace(self, rate=group["peak"]).rate_at(done)

    def optimise(self, trained: list[nn.Parameter]) -> torch.optim.Optimizer:
        """A head's weight and bias are the last two parameters."""
        parameters: list[dict[str, Any]] = [{"params": trained, "peak": self.rate}]
        if self.head_rate is not None:
            parameters[0]["params"] = trained[:-2]
            parameters.append({"params": trained[-2:], "peak": self.head_rate})
        if self.optimiser == "adam":
            return torch.optim.Adam(parameters, self.rate, fused=True)
        if self.optimiser == "adamw":
            return torch.optim.AdamW(
                parameters, self.rate, weight_decay=self.weight_decay, fused=True
            )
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
    "finetune": Schedule(
        optimiser="adamw",
        rate=1.5e-3,
        low_rate=5e-5,
        batch=32,
        epochs=10,
        least_steps=120,
        weight_decay=0.01,
        smoothing=0.1,
        one_cycle=True,
        rising=0.15,
    ),
    "dense": Schedule(
        optimiser="adamw",
        rate=0.01,
        batch=8,
        epochs=10,
        least_steps=1200,
        weight_decay=0.01,
        one_cycle=True,
        rising=0.15,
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
