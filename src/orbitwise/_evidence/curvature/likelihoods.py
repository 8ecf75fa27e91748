"""Likelihoods, with their second derivatives in a model's outputs."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional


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
