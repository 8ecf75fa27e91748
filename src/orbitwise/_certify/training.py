"""Learning a prior on one part of the data, and a posterior on the rest by descending the bound."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._certify.stochastic import AveragingClassifier, Gaussians
from orbitwise._core.dataset import Dataset, keys_of, subset
from orbitwise._core.errors import Error
from orbitwise._core.form import to_float
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.transformation import render
from orbitwise._samples.copies import independent_groups

PRIOR_SCALES = tuple(2 ** (step / 2) for step in range(-14, 10))
"""The prior's deviation is one of these times a weight's natural scale. Training picks one."""

_BATCH = 128
_LEAST_STEPS_PER_EPOCH = 20

Price = Callable[[float, float], float]
"""From an error and a KL to the error that the bound would trade for one nat."""


@dataclass(frozen=True, eq=False)
class BoundTrainer:
    predictor: AveragingClassifier
    augmentation: Orbit | None
    generator: torch.Generator

    @torch.enable_grad()
    def train(
        self, for_prior: Dataset, examples: Dataset, epochs: int, price: Price
    ) -> tuple[Gaussians, float]:
        """The distributions and the prior's scale. With no items for it, the prior is data-free."""
        if not len(for_prior):
            start = self.predictor.initial_weights()
            return self._posterior(examples, start, 1.0, epochs, 0.03, price)
        centre = self._prior_centre(for_prior, epochs, 0.006)
        # Near a good prior, little is left to gain, and long strides only add KL.
        return self._posterior(examples, centre, 1 / 16, math.ceil(epochs / 5), 1e-3, price)

    def _prior_centre(self, data: Dataset, epochs: int, rate: float) -> Tensor:
        """Weights fitted by cross-entropy."""
        weights = self.predictor.initial_weights().requires_grad_()
        optimiser = torch.optim.AdamW([weights], weight_decay=0.05)
        for _, views, labels in self._steps("Learning the prior", data, epochs, rate, optimiser):
            log_probs = self.predictor.log_probabilities(weights, views)
            functional.nll_loss(log_probs, labels).backward()
        return weights.detach()

    def _posterior(
        self, data: Dataset, centre: Tensor, scale: float, epochs: int, rate: float, price: Price
    ) -> tuple[Gaussians, float]:
        """The distributions, and the member of ``PRIOR_SCALES`` reached from ``scale``."""
        natural = self.predictor.natural_scales()
        shift, log_ratio = (torch.zeros_like(centre, requires_grad=True) for _ in range(2))
        log_scale = centre.new_tensor(math.log(scale)).requires_grad_()
        # A deviation's gradient is mostly noise, and wandering costs KL: so they move slowly.
        optimiser = torch.optim.Adam([shift], eps=1e-12)
        optimiser.add_param_group({"params": [log_ratio, log_scale], "pace": 0.1})
        error = None
        for done, views, labels in self._steps("Lowering the bound", data, epochs, rate, optimiser):
            weights = Gaussians(centre, natural * log_scale.exp(), shift, log_ratio)
            log_probs = self.predictor.log_probabilities(weights.draw(1, self.generator)[0], views)
            wrong = float((log_probs.argmax(1) != labels).float().mean())
            error = wrong if error is None else 0.95 * error + 0.05 * wrong
            # 1 − p^q is near cross-entropy for small q, and a smooth 0-1 loss at q = 1.
            power = min(1.0, 0.2 + 1.6 * done)
            loss = -(power * log_probs.gather(1, labels[:, None])).expm1().mean() / power**0.5
            kl = weights.kl()
            if not (loss + kl).isfinite():
                raise Error(
                    f"Training on {data.source} diverged. Scale its values to about [0, 1]."
                )
            (loss + price(error, float(kl.detach())) * kl).backward()
        reached = float(log_scale.detach())
        scale = min(PRIOR_SCALES, key=lambda option: abs(math.log(option) - reached))
        return Gaussians(centre, natural * scale, shift.detach(), log_ratio.detach()), scale

    def _steps(
        self, title: str, data: Dataset, epochs: int, rate: float, optimiser: torch.optim.Optimizer
    ) -> Iterator[tuple[float, Tensor, Tensor]]:
        """The share of training done, and a batch. Steps once the caller has set gradients."""
        assert data.y is not None
        per_epoch = max(math.ceil(len(data) / _BATCH), _LEAST_STEPS_PER_EPOCH)
        total = epochs * per_epoch
        waiting: list[Tensor] = []
        with progress(title, total) as advance:
            for step in range(total):
                if not waiting:
                    order = torch.randperm(len(data), generator=self.generator)
                    waiting = list(order.tensor_split(math.ceil(len(data) / _BATCH)))
                rows, done = waiting.pop(), (step + 1) / (total + 1)
                for group in optimiser.param_groups:
                    group["lr"] = rate * group.get("pace", 1) * min(20 * done, 1 - done)
                optimiser.zero_grad()
                yield done, self._inputs(data, rows), data.y[rows].to(self.predictor.device)
                optimiser.step()
                advance(1)

    def _inputs(self, data: Dataset, rows: Tensor) -> Tensor:
        if self.augmentation is None:
            return self.predictor.views(data, rows)
        family, x = self.augmentation.transformation, data.x[rows]
        x = x[:, 0] if data.has_views and not family._takes_views else x
        draws = torch.rand(len(x), family.randoms, generator=self.generator, dtype=torch.float64)
        return to_float(render(family, x, family.draw(draws, data.form.shape)))[:, None]


def split_for_bound(data: Dataset, prior_share: float, seed: int) -> tuple[Dataset, Dataset]:
    """The prior's items, and one item from each other group of copies or relatives.

    Only chance decides. A split that balanced the classes would tie the two parts together.
    """
    rng, groups = np.random.default_rng(seed), independent_groups(data)
    count = int(groups.max()) + 1
    for_prior = (rng.permutation(count) < round(prior_share * count))[groups]
    others = rng.permutation(np.flatnonzero(~for_prior))
    originals = others[np.unique(groups[others], return_index=True)[1]]
    return subset(data, np.flatnonzero(for_prior)), subset(data, np.sort(originals))


def fingerprint(data: Dataset) -> str:
    """Of the items and their labels, in order."""
    assert data.y is not None
    content = keys_of(data).astype("<u8").tobytes() + data.y.numpy().astype("<i8").tobytes()
    return hashlib.sha256(content).hexdigest()
