"""The evidence of the proxy model's kernel, once it is made invariant."""

import math

import numpy as np
import torch
from scipy import optimize

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.orbit import Orbit
from orbitwise._rank.proxy.api import Proxy
from orbitwise._rank.proxy.features import PatchFeatures
from orbitwise._rank.proxy.model import EXACT_ITEMS
from orbitwise._rank.proxy.tasks import task_of

_FILTERS = 32  # few candidates are weighed, so it can afford more than the score does


class KernelEvidence:
    def __init__(self, data: Dataset, groups: np.ndarray, seed: int, device: torch.device) -> None:
        if len(data) > EXACT_ITEMS:
            raise Error(
                f"The kernel's evidence takes at most {EXACT_ITEMS} items. Lower --samples."
            )
        features = PatchFeatures(data, seed, device, _FILTERS)
        self.proxy = Proxy(task_of(data, seed, balance=False), groups, features)

    def __call__(self, orbit: Orbit) -> tuple[float, float]:
        """Fit and complexity of the invariant kernel's Gaussian process on one-hot labels.

        Their difference is the exact log evidence, at the best scale and noise.
        """
        targets = self.proxy.objective.targets
        n, classes = targets.shape
        values, axes = torch.linalg.eigh(self.proxy.invariant_kernel(orbit).double().cpu())
        energy = (axes.T @ targets).square().sum(1)

        def parts(log_ratio: float) -> tuple[float, float]:
            spread = 1 + values.clamp(min=0) * math.exp(log_ratio)  # signal over noise, plus one
            noise = float((energy / spread).sum()) / (n * classes)
            fit = -n * classes * (1 + math.log(2 * math.pi * noise)) / 2
            return fit, classes * float(spread.log().sum()) / 2

        def cost(log_ratio: float) -> float:
            fit, complexity = parts(log_ratio)
            return complexity - fit

        return parts(optimize.minimize_scalar(cost, bounds=(-8, 8), method="bounded").x)
