"""The invariance regulariser, and the gradient variance that averaging lowers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from orbitwise._core.modules import divergences, output_tensor
from orbitwise.transforms._grammar import Spec, parse


def invariance_loss(
    model: Callable[[Tensor], Any],
    x: Tensor,
    transform: Spec,
    *,
    logits: Tensor | None = None,
    seed: int | None = None,
) -> Tensor:
    """The regulariser of Zhu, An and Huang (2021): the mean KL(π(x) ‖ π(gx)), one g per item.

    Gradients pass through both terms. Pass ``logits=model(x)`` if you have them already::

        logits = model(x)
        loss = cross_entropy(logits, y) + invariance_loss(model, x, "rotate:30", logits=logits)
    """
    transformation = parse(transform)
    if logits is None:
        logits = model(x[:, 0] if transformation._takes_views else x)
    moved = output_tensor(model(transformation(x, seed=seed)))
    return divergences(*(s.reshape(len(s), -1) for s in (output_tensor(logits), moved))).mean()


def gradient_variance(losses: Iterable[Tensor], parameters: Sequence[Tensor]) -> float:
    """The trace of the population covariance of the gradients of these per-example losses,
    which Lyle, Kwiatkowska and Gal (2019) compare."""
    count, squares = 0, 0.0
    total = torch.zeros((), dtype=torch.float64)
    for loss in losses:
        parts = torch.autograd.grad(loss, parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts]).double().cpu()
        count, squares, total = count + 1, squares + float(gradient @ gradient), total + gradient
    return squares / count - float(total @ total) / count**2
