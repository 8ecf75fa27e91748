"""Numbers to predict for each item."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orbitwise._core.targets.base import TensorTargets
from orbitwise._core.targets.objectives import (
    ExampleSampler,
    Move,
    Objective,
    ProxyObjective,
    jackknife,
)
from orbitwise._core.targets.relabelling import Relabelling

_TOLERANCE = 0.1  # in deviations: a change that costs a perfect model 0.01 of its R²


class Units(nn.Module):
    """From deviations about the mean to the targets' own units."""

    def __init__(self, columns: int) -> None:
        super().__init__()
        self.mean, self.std = nn.Buffer(torch.zeros(columns)), nn.Buffer(torch.ones(columns))

    def forward(self, x: Tensor) -> Tensor:
        return x * self.std + self.mean


class NumberObjective(Objective):
    """Outputs are in the targets' units, and errors are measured in their deviations."""

    wants, schedule, largest_gain = "one value per column", "adam", math.inf
    consistent = "items whose numbers all stay within a tenth of their deviation"
    takes_logits = False

    @staticmethod
    def obstacle(targets: Tensor) -> str | None:
        return "all have the same number" if (targets == targets[:1]).all() else None

    @staticmethod
    def last_layers(outputs: int) -> dict[str, nn.Module]:
        return {"units": Units(outputs)}

    @cached_property
    def spread(self) -> Tensor:
        deviation = self.values.double().std(0, correction=0).float()
        return torch.where(deviation > 0, deviation, 1)

    def start(self, network: Any) -> None:
        for parameter in network.head.parameters():
            nn.init.zeros_(parameter)
        network.units.mean.copy_(self.values.double().mean(0))
        network.units.std.copy_(self.spread)

    def accepts(self, shape: tuple[int, ...]) -> bool:
        return (shape or (1,)) == (self.outputs,)

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        return self._squared_errors(outputs, targets.to(outputs.device)).mean()

    def item_scores(self, outputs: Iterable[Tensor], targets: Tensor) -> np.ndarray:
        metric = partial(r_squared, torch.cat(list(outputs)).view_as(targets), targets)
        return jackknife(metric, len(targets))

    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor]:
        expected = move(Numbers(clean.float().view(len(clean), -1))).values
        errors = self._squared_errors(moved, expected)
        return errors.mean(1), (errors <= _TOLERANCE**2).all(1)

    def wavering(self, outputs: Tensor) -> Tensor:
        return super().wavering(outputs / self.spread)

    def _squared_errors(self, outputs: Tensor, targets: Tensor) -> Tensor:
        errors = outputs.float().view_as(targets) - targets
        return (errors / self.spread.to(errors.device)).square()


class Numbers(TensorTargets):
    """N×K, as ``float32``."""

    task, nouns, metric = "regression", ("number to predict", "numbers to predict"), "R²"
    label, skill = "column", "has an R² of {score:.2f}"
    objective = NumberObjective

    def describe(self, classes: Sequence[str]) -> str:
        return ", ".join(f"{number:g}" for number in self.values[0].tolist())

    def presence(self, classes: int) -> Tensor:
        return torch.ones_like(self.values, dtype=torch.bool)

    def for_proxy(self, sampler: ExampleSampler) -> ProxyObjective:
        return NumberProxy(self)

    @staticmethod
    def _mirror(relabelling: Relabelling, values: Tensor) -> Tensor:
        swapped = values[:, relabelling.order(values.shape[1])]
        negated = slice(None) if relabelling.negates is None else list(relabelling.negates)
        swapped[:, negated] = 0 - swapped[:, negated]  # which leaves no −0
        return swapped


class NumberProxy(ProxyObjective):
    """Squared error, as a share of each column's variance. A gain is a rise in R²."""

    has_signs = True

    def __init__(self, given: Numbers) -> None:
        deviation = given.values.double().std(0, correction=0)
        self.varies = deviation > 0
        self.unit = torch.where(self.varies, deviation, 1)
        super().__init__(given)

    @property
    def members(self) -> np.ndarray:
        return np.zeros((0, len(self.values)), bool)

    def calibrated(self, scores: Tensor) -> Tensor:
        slope = (scores * self.targets).sum(0) / (scores.square().sum(0) + 1e-12)
        return scores * slope.clamp(min=0)

    def losses(self, predictions: Tensor) -> Tensor:
        return (predictions - self.targets)[:, self.varies].square().mean(1)

    def skill(self, predictions: Tensor) -> float:
        return 1 - float(self.losses(predictions).mean())

    def _columns(self, values: Tensor) -> Tensor:
        return values.double() / self.unit


def r_squared(predicted: Tensor, numbers: Tensor, weights: Tensor) -> Tensor:
    """The mean over the columns that vary."""
    varies = (numbers != numbers[:1]).any(0)
    predicted, numbers = predicted[:, varies].double(), numbers[:, varies].double()
    spread = weights @ (numbers - weights @ numbers / weights.sum()).square()
    return (1 - weights @ (predicted - numbers).square() / spread).mean()
