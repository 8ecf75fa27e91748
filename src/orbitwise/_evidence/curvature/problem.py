"""A model averaged over views, its likelihood, and the curvature of that in the weights."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from orbitwise._core.form import to_float
from orbitwise._core.modules import log_probabilities, output_tensor

Weights = dict[str, Tensor]

_BATCH_VALUES = 2**19


class Categorical:
    """Outputs are logits, and targets class indices."""

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Minus the log-likelihood, summed over items."""
        return functional.cross_entropy(outputs, targets, reduction="sum")

    def curve(self, outputs: Tensor, direction: Tensor) -> Tensor:
        """Each item's Hessian in the outputs, times its direction."""
        p = outputs.softmax(-1)
        return p * (direction - (p * direction).sum(-1, keepdim=True))

    def root(self, outputs: Tensor, column: int) -> Tensor:
        """One column of each item's matrix L, where L Lᵀ is that Hessian."""
        p = outputs.softmax(-1)
        return p[..., column, None].sqrt() * (_unit(outputs, column) - p)


@dataclass(frozen=True)
class Gaussian:
    """Outputs are the targets' means."""

    variance: float

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        squares = (outputs - targets.to(outputs)).square().sum() / self.variance
        return (squares + outputs.numel() * math.log(2 * math.pi * self.variance)) / 2

    def curve(self, outputs: Tensor, direction: Tensor) -> Tensor:
        return direction / self.variance

    def root(self, outputs: Tensor, column: int) -> Tensor:
        return _unit(outputs, column).expand_as(outputs) / math.sqrt(self.variance)


Likelihood = Categorical | Gaussian


def _unit(outputs: Tensor, column: int) -> Tensor:
    return (torch.arange(outputs.shape[-1], device=outputs.device) == column).to(outputs.dtype)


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


def curvature_product(problem: Problem, vector: np.ndarray, *, hessian: bool) -> np.ndarray:
    """With the Hessian of the summed loss, or else with its Gauss-Newton matrix."""
    weights = list(problem.weights.values())
    direction = torch.tensor(vector).to(problem.like).flatten()
    total = torch.zeros(len(direction), dtype=torch.float64)
    for views, targets in problem.batches():
        outputs = problem.outputs(views)
        if hessian:
            slope = _gradient(problem.likelihood.loss(outputs, targets), weights, again=True)
            scalar = slope @ direction
        else:
            # Jᵀu is linear in u, so its derivative in u gives J times the direction.
            dummy = torch.zeros_like(outputs, requires_grad=True)
            pulled = _gradient((outputs * dummy).sum(), weights, again=True)
            pushed = _gradient(pulled @ direction, [dummy]).view_as(outputs)
            scalar = (outputs * problem.likelihood.curve(outputs.detach(), pushed)).sum()
        total += _gradient(scalar, weights).cpu()
    return total.numpy()


def _gradient(scalar: Tensor, leaves: list[Tensor], *, again: bool = False) -> Tensor:
    parts = torch.autograd.grad(
        scalar, leaves, create_graph=again, retain_graph=True, materialize_grads=True
    )
    return torch.cat([part.flatten() for part in parts])
