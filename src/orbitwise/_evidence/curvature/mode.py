"""Moving a model's weights to a mode of the posterior."""

import math

import torch
from torch import Tensor

from orbitwise._core.progress import progress
from orbitwise._evidence.curvature.problem import Problem

_BATCH = 64
_LEAST_BATCHES = 8
_RATE = 0.01


def find_mode(problem: Problem, variance: float, *, epochs: int, seed: int) -> None:
    """Adam for ``epochs`` passes, then up to a third as many steps of L-BFGS."""
    weights, count = list(problem.weights.values()), len(problem.views)
    generator = torch.Generator().manual_seed(seed % 2**63)
    parts = min(count, max(math.ceil(count / _BATCH), _LEAST_BATCHES))
    adam = torch.optim.Adam(weights, weight_decay=1 / (variance * count), fused=True)
    with progress("Training", epochs) as advance:
        for epoch in range(epochs):
            adam.param_groups[0]["lr"] = _RATE * min(1, 2 * (1 - epoch / epochs))
            for rows in torch.randperm(count, generator=generator).tensor_split(parts):
                views, targets = problem.batch(rows)
                adam.zero_grad()
                (problem.likelihood.loss(problem.outputs(views), targets) / len(rows)).backward()
                adam.step()
                advance(1 / parts)
    polish = torch.optim.LBFGS(
        weights,
        max_iter=math.ceil(epochs / 3),
        history_size=10,
        tolerance_change=1e-14,
        line_search_fn="strong_wolfe",
    )
    polish.step(lambda: _cost_with_gradient(problem, variance))


def slope_norm(problem: Problem, variance: float) -> float:
    """The length of the log posterior's gradient, which is 0 at a smooth mode."""
    _cost_with_gradient(problem, variance)
    slopes = [weight.grad for weight in problem.weights.values() if weight.grad is not None]
    return math.sqrt(sum(float(slope.double().square().sum()) for slope in slopes))


def _cost_with_gradient(problem: Problem, variance: float) -> Tensor:
    for weight in problem.weights.values():
        weight.grad = weight.detach() / variance
    cost = problem.squared_norm() / (2 * variance)
    for views, targets in problem.batches():
        loss = problem.likelihood.loss(problem.outputs(views), targets)
        loss.backward()
        cost += float(loss.detach())
    return torch.tensor(cost, dtype=torch.float64)
