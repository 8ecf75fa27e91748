"""Any number of tags for each item."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from orbitwise._core.modules import divergences
from orbitwise._core.targets.base import TensorTargets
from orbitwise._core.targets.objectives import (
    ExampleSampler,
    Move,
    Objective,
    ProxyObjective,
    jackknife,
)
from orbitwise._core.targets.relabelling import Relabelling


class TagObjective(Objective):
    wants, schedule = "one logit per tag", "adam"
    consistent = "items whose views all get the same tags"

    @staticmethod
    def obstacle(targets: Tensor) -> str | None:
        return None if targets.any() else "have no tags"

    def start(self, network: Any) -> None:
        """At each tag's frequency: most are rare, and the first steps would only learn that."""
        nn.init.zeros_(network.head.weight)
        network.head.bias.data.copy_(((self.values.sum(0) + 0.5) / (len(self.values) + 1)).logit())

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        wanted = targets.to(outputs.device).float()
        return functional.binary_cross_entropy_with_logits(outputs.float(), wanted)

    def item_scores(self, outputs: Iterable[Tensor], targets: Tensor) -> np.ndarray:
        metric = partial(mean_average_precision, torch.cat(list(outputs)), targets)
        return jackknife(metric, len(targets))

    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor]:
        expected = move(Tags(clean)).values
        each = divergences(expected[..., None], moved[..., None])
        return each.mean(1), ((expected > 0) == (moved > 0)).all(1)

    def wavering(self, outputs: Tensor) -> Tensor:
        return (outputs > 0).ne(outputs[0] > 0).any(0).nonzero()[:, 0]


class Tags(TensorTargets):
    """N×K zeros and ones, as ``uint8``."""

    task, nouns, label, metric = "multilabel", ("tag", "tags"), "tag", "mean AP"
    skill = "has a mean AP of {score:.0%} (chance: {chance:.0%})"
    gains_from_variety = True
    objective = TagObjective

    def presence(self, classes: int) -> Tensor:
        return self.values.bool()

    def for_proxy(self, sampler: ExampleSampler) -> ProxyObjective:
        return TagProxy(self, sampler.balance)

    @staticmethod
    def _mirror(relabelling: Relabelling, values: Tensor) -> Tensor:
        relabelling.require_no_signs()
        return values[:, relabelling.order(values.shape[1])]


class TagProxy(ProxyObjective):
    """The mean Brier loss of the tags. With ``balance``, each is as often present as absent."""

    def __init__(self, given: Tags, balance: bool) -> None:
        super().__init__(given)
        share = self.values.mean(0)
        self.varies = (share > 0) & (share < 1)
        self.chance = float(share[self.varies].mean())
        self.prior = torch.full_like(share, 0.5) if balance else share
        present, absent = self.prior / share, (1 - self.prior) / (1 - share)
        self.cell_weights = torch.where(self.values > 0, present, absent) * self.varies

    def calibrated(self, scores: Tensor) -> Tensor:
        """By each tag's linear discriminant."""
        has, lacks = self.values, 1 - self.values
        high, low = ((s * scores).sum(0) / s.sum(0).clamp(min=1) for s in (has, lacks))
        variance = (scores - has * high - lacks * low).square().mean(0) + 1e-12
        slope = (high - low).clamp(min=0) / variance
        return (slope * (scores - (high + low) / 2) + self.prior.logit()).sigmoid()

    def losses(self, predictions: Tensor) -> Tensor:
        errors = self.cell_weights * (predictions - self.values).square()
        return 2 * errors.sum(1) / self.varies.sum()

    def skill(self, predictions: Tensor) -> float:
        right = self.values.gather(0, predictions.argsort(0, descending=True))[:, self.varies]
        precision = right.cumsum(0) / torch.arange(1, len(right) + 1)[:, None]
        return float(((right * precision).sum(0) / right.sum(0)).mean())


def mean_average_precision(scores: Tensor, tags: Tensor, weights: Tensor) -> Tensor:
    """Over the tags that some item has. Equal scores share one threshold."""
    present = tags.any(0).bool()
    ordered, order = scores[:, present].T.contiguous().sort(descending=True)
    taken = weights[order]
    right = taken * tags[:, present].T.gather(1, order)
    last_of_tie = torch.searchsorted(-ordered, -ordered, right=True) - 1
    precision = (right.cumsum(1) / taken.cumsum(1)).gather(1, last_of_tie)
    return ((right * precision).sum(1) / right.sum(1)).mean()
