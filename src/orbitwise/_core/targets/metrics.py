"""The test metrics, as functions of a weight for each item.

Their gradients in those weights say what each item adds, which gives every metric an interval.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.targets.kinds import IGNORE


def item_credits(metric: Callable[[Tensor], Tensor], items: int) -> np.ndarray:
    """Values whose mean is the metric, and whose spread is its standard error's.

    This is the infinitesimal jackknife (Jaeckel, 1972). For an accuracy they would be the hits.
    """
    with torch.enable_grad():
        weights = torch.ones(items, dtype=torch.float64, requires_grad=True)
        value = metric(weights)
        (slopes,) = torch.autograd.grad(value, weights)
    return (value.detach() + items * slopes).numpy()


def overlaps(predicted: Tensor, masks: Tensor, classes: int) -> Tensor:
    """N×2×classes: the pixels in each intersection and each union. Ignored ones are in neither."""
    known = masks != IGNORE
    first = classes * torch.arange(len(masks)).view(-1, 1, 1)
    said, true = (first + predicted)[known], (first + masks)[known]
    both, *each = (
        cells.bincount(minlength=len(masks) * classes).view(-1, classes)
        for cells in (true[said == true], said, true)
    )
    return torch.stack((both, each[0] + each[1] - both), 1)


def mean_iou(counts: Tensor, weights: Tensor) -> Tensor:
    """Of :func:`overlaps`, over the classes that are present or predicted."""
    both, either = torch.tensordot(weights, counts.double(), 1)
    return (both[either > 0] / either[either > 0]).mean()


def r_squared(predicted: Tensor, numbers: Tensor, weights: Tensor) -> Tensor:
    """The mean over the columns that vary."""
    varies = (numbers != numbers[:1]).any(0)
    predicted, numbers = predicted[:, varies].double(), numbers[:, varies].double()
    spread = weights @ (numbers - weights @ numbers / weights.sum()).square()
    return (1 - weights @ (predicted - numbers).square() / spread).mean()


def mean_average_precision(scores: Tensor, tags: Tensor, weights: Tensor) -> Tensor:
    """Over the tags that some item has. Equal scores share one threshold."""
    present = tags.any(0).bool()
    ordered, order = scores[:, present].T.contiguous().sort(descending=True)
    taken = weights[order]
    right = taken * tags[:, present].T.gather(1, order)
    last_of_tie = torch.searchsorted(-ordered, -ordered, right=True) - 1
    precision = (right.cumsum(1) / taken.cumsum(1)).gather(1, last_of_tie)
    return ((right * precision).sum(1) / right.sum(1)).mean()
