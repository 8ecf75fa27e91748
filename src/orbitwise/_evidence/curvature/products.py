"""The curvature times a vector, without forming the matrix."""

import numpy as np
import torch
from torch import Tensor

from orbitwise._evidence.curvature.problem import Problem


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
