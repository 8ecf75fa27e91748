"""What a proxy model gains on left-out items, once it is trained with a transformation."""

import copy
import math

import numpy as np
import torch
from scipy import optimize
from torch import Tensor
from torch.nn import functional

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.orbit import Orbit
from orbitwise._rank.effects import Outcome
from orbitwise._rank.proxy.features import PatchFeatures
from orbitwise._rank.proxy.kernel import FeatureKernel, Features
from orbitwise._rank.proxy.model import EXACT_ITEMS, UNSEEN, Gram, KernelModel

_MOST_ROWS = 3000  # the solve is cubic in them


class Proxy:
    """One set of features, and the models that are fitted on them."""

    def __init__(
        self,
        data: Dataset,
        groups: np.ndarray,
        seed: int,
        device: torch.device,
        features: Features | None = None,
        weights: np.ndarray | None = None,
    ) -> None:
        assert data.y is not None
        self.labels = data.y
        self.weights = torch.from_numpy(np.ones(len(data)) if weights is None else weights)
        self.one_hot = functional.one_hot(data.y, len(data.classes)).double()
        self.kernel = FeatureKernel(features or PatchFeatures(data, seed, device), data)
        targets = (self.one_hot - self.one_hot.mean(0)).to(device)
        own_groups = torch.from_numpy(groups).to(device)
        self.model = KernelModel(self.kernel, targets, self.weights.float(), own_groups)
        self._baselines: dict[int, Tensor] = {}
        self.plain = self._outcome(None, 1)
        self._likeness = float(self.model.plain.blocks.mean())

    def outcomes(
        self, orbit: Orbit, *, with_shift: bool
    ) -> tuple[Outcome, Outcome, np.ndarray, float]:
        """The augmented and the invariant model's outcomes, the shift's cost, and the spread.

        The augmented model is fitted on the item and the mean of its views. A network under a
        continuous step meets the views alone, and the shift's cost is what it loses by that.
        """
        gram, views = self.model.gram(orbit), orbit.size
        invariant = gram.mixed([1 / views, 1 - 1 / views])
        augmented = self._outcome(self.model.predict(gram, [1, views - 1]), views)
        own = 1 / views if orbit.whole else 0
        # With half of its rows unchanged, a network is as well off as the augmented model.
        unseen = max(0, 1 - 2 * (own + (1 - own) * gram.unchanged))
        shift = np.zeros(len(self.labels))
        if unseen and with_shift:
            alone = self.model.predict(gram.mixed([1, 0], [own, 1 - own]), [UNSEEN, views])
            shift = unseen * (self._outcome(alone, views).gains - augmented.gains)
        averaged = self._outcome(self.model.predict(invariant, [views]), views)
        return augmented, averaged, shift, self._spread(invariant, orbit)

    def trained_on_views(self, orbit: Orbit, features: Features) -> Outcome:
        """The outcome of fitting just what a network would meet.

        ``features`` are this proxy's, as they are once those views have passed through them.
        """
        model = self.model
        if features is not self.kernel.features:
            kernel = copy.copy(self.kernel)
            kernel.features = features
            model = KernelModel(kernel, model.targets, model.weights, model.groups)
        others = orbit.size - 1
        parts = max(1, min(others, _MOST_ROWS // model.n - 1))
        counts = [len(range(part, others, parts)) for part in range(parts)]
        scores = model.predict(model.gram(orbit, parts), [float(orbit.whole) or UNSEEN, *counts])
        return self._outcome(scores, others + orbit.whole)

    def strangeness(self, orbit: Orbit) -> np.ndarray:
        """Per item, how much less its views resemble the other items than it does itself."""
        blocks = self.model.gram(orbit).blocks
        return (blocks[0, :, 0] - blocks[1, :, 0]).fill_diagonal_(0).mean(1).double().cpu().numpy()

    def log_evidence(self, orbit: Orbit) -> tuple[float, float]:
        """Fit and complexity of the invariant kernel's Gaussian process on one-hot labels.

        Their difference is the exact log evidence, at the best scale and noise.
        """
        n, classes = self.one_hot.shape
        if n > EXACT_ITEMS:
            raise Error(
                f"The kernel's evidence takes at most {EXACT_ITEMS} items. Lower --samples."
            )
        values, axes = torch.linalg.eigh(self.invariant_kernel(orbit).double().cpu())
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

    def invariant_kernel(self, orbit: Orbit) -> Tensor:
        """The kernel averaged over both items' views: Lyle's averaging."""
        mean = [1 / orbit.size, 1 - 1 / orbit.size]
        gram = self.model.plain if orbit.size == 1 else self.model.gram(orbit).mixed(mean)
        return gram.blocks[0, :, 0]

    def _spread(self, mean: Gram, orbit: Orbit) -> float:
        """How unlike each other an item's views are, where 1 is as unlike as two items."""
        unbiased = 1 if orbit.whole else orbit.size / (orbit.size - 1)
        return min(1, unbiased * (1 - float(mean.own.mean())) / max(1 - self._likeness, 1e-6))

    def _outcome(self, scores: Tensor | None, views: int) -> Outcome:
        """Against the same model with that many views all equal to the item."""
        if views not in self._baselines:
            self._baselines[views] = self._calibrate(self.model.predict(self.model.plain, [views]))
        before = self._baselines[views]
        after = before if scores is None else self._calibrate(scores)
        gains = self.weights * (self._brier(before) - self._brier(after))
        return Outcome(gains.numpy(), after.float().numpy(), before.float().numpy())

    def _calibrate(self, scores: Tensor) -> Tensor:
        """Probabilities at the likeliest temperature, with no head start for large classes."""
        scores = scores + ((1 - self.weights[:, None]) * scores).mean(0)

        def loss(sharpness: float) -> float:
            losses = functional.cross_entropy(sharpness * scores, self.labels, reduction="none")
            return float(self.weights @ losses)

        best = optimize.minimize_scalar(loss, bounds=(0, 100), method="bounded")
        return (best.x * scores).softmax(1)

    def _brier(self, probabilities: Tensor) -> Tensor:
        return (probabilities - self.one_hot).square().sum(1)
