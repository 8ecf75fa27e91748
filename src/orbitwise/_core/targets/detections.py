"""What a detector finds: peaks of heatmaps, and their average precision.

A batch's detections are N×D×6: x1, y1, x2, y2, the score and the class. Rows of score 0 pad.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.targets.objectives import jackknife

MOST_DETECTIONS = 100
"""For each image, as COCO counts them."""
SAME_OBJECT = 0.5
"""The least closeness, such as an IoU, at which two findings are one."""
CONFIDENT = 0.25
"""The score from which a detection counts as found."""

Closeness = Callable[[Tensor, Tensor], Tensor]
"""From 0 to 1, between each of some boxes and each of some others."""


def iou(boxes: Tensor, others: Tensor) -> Tensor:
    first, last = boxes[:, None, :2], boxes[:, None, 2:4]
    both = (last.minimum(others[:, 2:4]) - first.maximum(others[:, :2])).clamp(min=0).prod(2)
    either = (last - first).prod(2) + (others[:, 2:4] - others[:, :2]).prod(1) - both
    return both / either.clamp(min=1e-12)


def padded(tables: Sequence[Tensor], most: int = MOST_DETECTIONS) -> Tensor:
    """Each image's best detections, as one batch."""
    best = (table[table[:, 4].argsort(descending=True, stable=True)[:most]] for table in tables)
    return torch.stack([functional.pad(table, (0, 0, 0, most - len(table))) for table in best])


def without_doubles(table: Tensor) -> Tensor:
    """Non-maximum suppression, within each class of one image's detections."""
    table = table[table[:, 4].argsort(descending=True, stable=True)[: 10 * MOST_DETECTIONS]]
    doubles = (iou(table, table) > SAME_OBJECT) & (table[:, None, 5] == table[:, 5])
    kept = np.ones(len(table), bool)
    for row, later in enumerate(doubles.triu(1).numpy(force=True)):
        if kept[row]:
            kept &= ~later
    return table[torch.from_numpy(kept)]


def peaks(heat: Tensor, most: int) -> tuple[Tensor, ...]:
    """The highest local maxima of N×C×H×W maps: N×``most`` of values, maps, rows and columns."""
    tops = (heat * (heat == functional.max_pool2d(heat, 3, 1, 1))).flatten(1)
    values, index = tops.topk(min(most, tops.shape[1]))
    return values, *torch.unravel_index(index, heat.shape[1:])


def bumps(centres: Tensor, deviations: Tensor, size: Sequence[int]) -> Tensor:
    """B×H×W Gaussians, each exactly 1 at the pixel that holds its centre."""
    pixels = centres.floor().clamp(min=0).minimum(centres.new_tensor([size[1], size[0]]) - 1)
    across, down = (
        ((torch.arange(side) - pixels[:, [axis]]) / deviations[:, [axis]]).square().div(-2).exp()
        for axis, side in enumerate((size[1], size[0]))
    )
    return down[:, :, None] * across[:, None]


def focal_loss(logits: Tensor, each: Tensor, owners: Tensor, classes: Tensor) -> Tensor:
    """Of N×C×H×W maps, per true peak, given the :func:`bumps` with their items and classes.

    Places near a peak count for little (Law and Deng, 2018).
    """
    planes = (owners * logits.shape[1] + classes).view(-1, 1, 1).expand_as(each)
    heat = torch.zeros(logits.shape).flatten(0, 1).scatter_reduce(0, planes, each, "amax")
    heat = heat.view(logits.shape).to(logits)
    found, is_peak = logits.sigmoid(), heat == 1
    missed = (1 - found).square() * functional.softplus(-logits)
    false = (1 - heat).pow(4) * found.square() * functional.softplus(logits)
    return torch.where(is_peak, missed, false).sum() / is_peak.sum().clamp(min=1)


def precision_by_item(found: Tensor, truth: Sequence[Tensor], closeness: Closeness) -> np.ndarray:
    """Values whose mean is the AP, over the classes of the true K×5 boxes.

    A detection is right if it is the best scored of those that take one true box for their
    nearest, and precision is interpolated at every recall (Everingham et al., 2010).
    """
    hits = torch.zeros(found.shape[:2], dtype=torch.bool)
    for item, (table, boxes) in enumerate(zip(found, truth, strict=True)):
        if len(boxes):
            close, nearest = (closeness(table, boxes) * (table[:, 5:] == boxes[:, 4])).max(1)
            near = (close >= SAME_OBJECT).nonzero()[:, 0]  # the rows descend by score
            hits[item, near[np.unique(nearest[near], return_index=True)[1]]] = True
    owners, rows = (found[..., 4] > 0).nonzero(as_tuple=True)
    order = found[owners, rows, 4].argsort(descending=True, stable=True)
    owners, rows = owners[order], rows[order]
    hit, classes = hits[owners, rows], found[owners, rows, 5]
    true_classes = torch.cat([boxes[:, 4] for boxes in truth])
    true_owners = torch.repeat_interleave(torch.tensor([len(boxes) for boxes in truth]))
    if not len(true_classes):
        return np.zeros(len(truth))

    def of_class(label: Tensor, weights: Tensor) -> Tensor:
        taken = weights[owners[classes == label]]
        right = taken * hit[classes == label]
        precision = (right.cumsum(0) / taken.cumsum(0)).flip(0).cummax(0).values.flip(0)
        return right @ precision / weights[true_owners[true_classes == label]].sum()

    labels = true_classes.unique()
    return jackknife(lambda w: torch.stack([of_class(c, w) for c in labels]).mean(), len(truth))
