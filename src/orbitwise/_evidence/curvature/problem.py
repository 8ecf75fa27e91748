"""A model averaged over views, with the data that it must explain."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from orbitwise._core.form import to_float
from orbitwise._core.modules import log_probabilities, output_tensor
from orbitwise._evidence.curvature.likelihoods import Likelihood

Weights = dict[str, Tensor]

_BATCH_VALUES = 2**19


@dataclass(frozen=True, eq=False)
class Problem:
    model: nn.Module
    """A private copy in evaluation mode. The parameters that require a gradient are counted."""
    views: Tensor
    """N×V×…, as stored."""
    targets: Tensor
    likelihood: Likelihood
    over_probabilities: bool = False
    """Whether class probabilities are averaged over the views, rather than outputs."""
    needs_logits: bool = False
    """The model returns probabilities, or one score for two classes."""

    @property
    def weights(self) -> Weights:
        return {name: w for name, w in self.model.named_parameters() if w.requires_grad}

    @property
    def size(self) -> int:
        return sum(weight.numel() for weight in self.weights.values())

    @property
    def like(self) -> Tensor:
        """A tensor with the model's type and device."""
        return next(iter(self.weights.values()))

    def batch(self, rows: Tensor | slice) -> tuple[Tensor, Tensor]:
        views = to_float(self.views[rows], self.like.dtype).to(self.like)
        return views, self.targets[rows].to(self.like.device)

    def batches(self, most: int | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        step = max(1, min(_BATCH_VALUES // self.views[0].numel(), most or len(self.views)))
        for start in range(0, len(self.views), step):
            yield self.batch(slice(start, start + step))

    def outputs(self, views: Tensor, weights: Weights | None = None) -> Tensor:
        """N×K, with the model's own weights unless others are given."""
        x = views.flatten(0, 1)
        raw = torch.func.functional_call(self.model, weights, x) if weights else self.model(x)
        each = output_tensor(raw).reshape(*views.shape[:2], -1)
        each = log_probabilities(each) if self.needs_logits else each
        if self.over_probabilities:
            return each.log_softmax(2).logsumexp(1) - math.log(views.shape[1])
        return each.mean(1)

    @torch.no_grad()
    def output_count(self) -> int:
        return self.outputs(self.batch(slice(1))[0]).shape[1]

    @torch.no_grad()
    def loss(self) -> float:
        """Minus the log-likelihood of all the data."""
        losses = (self.likelihood.loss(self.outputs(x).double(), y) for x, y in self.batches())
        return math.fsum(map(float, losses))

    def squared_norm(self) -> float:
        return sum(float(w.detach().double().square().sum()) for w in self.weights.values())
