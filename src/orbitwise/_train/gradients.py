"""The gradient variance that Lyle, Kwiatkowska and Gal (2019) compare."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor


def gradient_variance(losses: Iterable[Tensor], parameters: Sequence[Tensor]) -> float:
    """The trace of the population covariance of the gradients of these per-example losses."""
    count, squares = 0, 0.0
    total = torch.zeros((), dtype=torch.float64)
    for loss in losses:
        parts = torch.autograd.grad(loss, parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts]).double().cpu()
        count, squares, total = count + 1, squares + float(gradient @ gradient), total + gradient
    return squares / count - float(total @ total) / count**2
