"""How well the stand-in model does on held-out items, once it ignores a transformation."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.dataset import Dataset, keys_of
from orbitwise._core.orbit import Orbit
from orbitwise._probe.features import PatchFeatures
from orbitwise._probe.ridge import held_out_predictions

_BATCH = 100


@dataclass(frozen=True)
class Outcome:
    merit: np.ndarray
    """Per item; higher is better."""
    beliefs: np.ndarray
    """Items × classes; each row sums to 1."""


class Probe:
    def __init__(self, data: Dataset, groups: np.ndarray, seed: int, device: torch.device) -> None:
        assert data.y is not None
        self.data, self.groups = data, torch.from_numpy(groups)
        self.features = PatchFeatures(data, seed, device)
        self.targets = functional.one_hot(data.y, len(data.classes)).double()

    def judge(self, orbit: Orbit) -> Outcome:
        predictions = held_out_predictions(self._averaged(orbit), self.targets, self.groups)
        merit = -(predictions - self.targets).square().sum(1)
        beliefs = functional.one_hot(predictions.argmax(1), self.targets.shape[1]).double()
        return Outcome(merit.numpy(), beliefs.numpy())

    def _averaged(self, orbit: Orbit) -> Tensor:
        means = []
        for at in range(0, len(self.data), _BATCH):
            batch = slice(at, at + _BATCH)
            views = orbit.views(self.data.x[batch], keys_of(self.data)[batch], torch.float32)
            means.append(torch.stack([self.features(view) for view in views]).mean(0).cpu())
        return torch.cat(means)
