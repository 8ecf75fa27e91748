"""Training losses."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional

from orbitwise._core.modules import log_probabilities, output_tensor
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
    return divergence(output_tensor(logits), moved)


def divergence(scores: Tensor, others: Tensor) -> Tensor:
    """The mean KL from the classes that ``scores`` predict to those that ``others`` do."""
    return divergences(*(s.reshape(len(s), -1) for s in (scores, others))).mean()


def divergences(scores: Tensor, others: Tensor) -> Tensor:
    """One for each row of scores, which lie along the last axis."""
    p, q = log_probabilities(scores), log_probabilities(others)
    return (p.exp() * (p - q)).sum(-1)


def fit_loss(scores: Tensor, labels: Tensor, *, squared: bool, smoothing: float = 0.0) -> Tensor:
    if squared:
        targets = functional.one_hot(labels, scores.shape[1])
        return (scores.float() - targets).square().sum(1).mean() / 2
    return functional.cross_entropy(scores.float(), labels, label_smoothing=smoothing)
