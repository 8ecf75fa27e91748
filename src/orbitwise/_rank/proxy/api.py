"""How much the proxy model gains on held-out items, once it ignores a transformation."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import optimize
from torch import Tensor
from torch.nn import functional

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.orbit import Orbit
from orbitwise._rank.effects import Outcome, estimate
from orbitwise._rank.proxy.features import PatchFeatures
from orbitwise._rank.proxy.kernel import FeatureKernel, Features
from orbitwise._rank.proxy.model import EXACT_ITEMS, KernelModel
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms import parse


@dataclass(frozen=True)
class Outcomes:
    augmented: Outcome
    invariant: Outcome
    decisive: Outcome
    """The augmented model's, unless the invariant one shows clear, greater harm.

    The augmented model predicts gains best, but its untransformed rows shield it from a
    transformation that erases the classes; a network has no such shield.
    """


class Proxy:
    def __init__(
        self,
        data: Dataset,
        groups: np.ndarray,
        seed: int,
        device: torch.device,
        features: Features | None = None,
    ) -> None:
        assert data.y is not None
        self.labels, self.groups = data.y, groups
        self.one_hot = functional.one_hot(data.y, len(data.classes)).double()
        self.kernel = FeatureKernel(features or PatchFeatures(data, seed, device), data)
        still = Orbit.plan(parse("none"), data.form, most=1, drawn=1, seed=seed)
        targets = (self.one_hot - self.one_hot.mean(0)).to(device)
        self.model = KernelModel(self.kernel, still, targets, torch.from_numpy(groups).to(device))

    def outcomes(self, orbit: Orbit) -> Outcomes:
        predictions = self.model.predict(orbit)
        before = self._calibrate(self.model.baseline(orbit.size))

        def outcome(scores: Tensor) -> Outcome:
            after = self._calibrate(scores)
            gains = self._brier(before) - self._brier(after)
            return Outcome(gains.numpy(), after.float().numpy(), before.float().numpy())

        augmented, invariant = outcome(predictions.augmented), outcome(predictions.invariant)
        is_clear = estimate(invariant.gains, self.groups, SETTINGS.clear_harm).high < 0
        is_greater = invariant.gains.mean() < augmented.gains.mean()
        return Outcomes(augmented, invariant, invariant if is_clear and is_greater else augmented)

    def log_evidence(self, orbit: Orbit) -> tuple[float, float]:
        """Fit and complexity of the invariant kernel's Gaussian process on one-hot labels.

        Their difference is the exact log evidence, at the best scale and noise.
        """
        n, classes = self.one_hot.shape
        if n > EXACT_ITEMS:
            raise Error(
                f"The kernel's evidence takes at most {EXACT_ITEMS} items. Lower --samples."
            )
        values, axes = torch.linalg.eigh(self.model.invariant_kernel(orbit).double().cpu())
        energy = (axes.T @ (self.one_hot - self.one_hot.mean(0))).square().sum(1)

        def parts(log_ratio: float) -> tuple[float, float]:
            spread = 1 + values.clamp(min=0) * math.exp(log_ratio)  # signal over noise, plus one
            noise = float((energy / spread).sum()) / (n * classes)
            fit = -n * classes * (1 + math.log(2 * math.pi * noise)) / 2
            return fit, classes * float(spread.log().sum()) / 2

        def cost(log_ratio: float) -> float:
            fit, complexity = parts(log_ratio)
            return complexity - fit

        return parts(optimize.minimize_scalar(cost, bounds=(-8, 8), method="bounded").x)

    def _calibrate(self, scores: Tensor) -> Tensor:
        """Class probabilities, at the likeliest temperature."""

        def loss(sharpness: float) -> float:
            return float(functional.cross_entropy(sharpness * scores, self.labels))

        best = optimize.minimize_scalar(loss, bounds=(0, 100), method="bounded")
        return (best.x * scores).softmax(1)

    def _brier(self, probabilities: Tensor) -> Tensor:
        return (probabilities - self.one_hot).square().sum(1)
