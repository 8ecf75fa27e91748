"""For each kind of target: what training minimises, and the metric and loss of the test."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import batched_nms, box_convert, box_iou

from benchmarks.truth.recipes import IGNORED, Item

STRIDE = 4
"""Of the maps for boxes and keypoints."""


class Task(NamedTuple):
    """``measure`` gives the metric, as a share, and a loss that moves less with the seed."""

    objective: Callable[[Tensor, Sequence[Item]], Tensor]
    measure: Callable[[Sequence[Tensor], Sequence[Item]], tuple[Tensor, Tensor]]


def _all(items: Sequence[Item], field: str = "y") -> Tensor:
    return torch.stack([getattr(item, field) for item in items])


def _accuracy_and_brier(outputs: Sequence[Tensor], items: Sequence[Item]) -> tuple[Tensor, Tensor]:
    chances, y = torch.stack(outputs).softmax(1), _all(items)
    brier = (chances - functional.one_hot(y, chances.shape[1])).square().sum(1).mean()
    return (chances.argmax(1) == y).float().mean(), brier


def _average_precision(scores: Tensor, hits: Tensor, wanted: Tensor) -> Tensor:
    hits = hits[scores.argsort(descending=True)].float()
    return (hits * hits.cumsum(0) / torch.arange(1, len(hits) + 1)).sum() / wanted


def _map_and_brier(outputs: Sequence[Tensor], items: Sequence[Item]) -> tuple[Tensor, Tensor]:
    chances, y = torch.stack(outputs).sigmoid(), _all(items)
    each = [_average_precision(p, tag, tag.sum()) for p, tag in zip(chances.T, y.T, strict=True)]
    return torch.stack(each).mean(), (chances - y).square().mean()


def _r2_and_error(outputs: Sequence[Tensor], items: Sequence[Item]) -> tuple[Tensor, Tensor]:
    y = _all(items)
    errors = torch.cat(outputs) - y
    return 1 - errors.square().mean() / y.var(correction=0), errors.abs().mean()


def _entropy_and_dice(logits: Tensor, items: Sequence[Item]) -> Tensor:
    masks = _all(items, "mask").long()
    labelled, logs = masks != IGNORED, logits.contiguous().log_softmax(1)
    right, y = logs.gather(1, (masks * labelled)[:, None])[:, 0][labelled], masks[labelled]
    shared = torch.zeros(logs.shape[1]).index_add(0, y, right.exp())
    sizes = (logs.exp() * labelled[:, None]).sum((0, 2, 3)) + y.bincount(minlength=len(shared))
    return -right.mean() + 1 - (2 * shared / (sizes + 1)).mean()


def _iou_and_brier(outputs: Sequence[Tensor], items: Sequence[Item]) -> tuple[Tensor, Tensor]:
    """In both, every class counts alike."""
    classes = len(outputs[0])
    confusion, errors = torch.zeros(classes, classes), torch.zeros(classes)
    for logits, item in zip(outputs, items, strict=True):
        labelled = item.mask != IGNORED
        chances, y = logits.contiguous().softmax(0), item.mask.long() * labelled
        brier = chances.square().sum(0) - 2 * chances.gather(0, y[None])[0] + 1
        pairs = (y * classes + chances.max(0).indices)[labelled]
        confusion += pairs.bincount(minlength=classes**2).view(classes, classes)
        errors += y[labelled].bincount(brier[labelled], classes)
    unions = confusion.sum(0) + confusion.sum(1) - confusion.diag()
    return (confusion.diag() / unions).nanmean(), (errors / confusion.sum(1)).nanmean()


def _cells(maps: Tensor) -> Tensor:
    """The x and y of each cell's centre, in pixels."""
    height, width = maps.shape[-2:]
    return STRIDE * (torch.cartesian_prod(torch.arange(height), torch.arange(width)).flip(1) + 0.5)


def _heat_and_shapes(maps: Tensor) -> tuple[Tensor, Tensor]:
    """For each cell, the logits of a centre of each class, and the box's offset and log size."""
    cells = maps.flatten(1).T
    return cells[:, 4:] - 4, cells[:, :4] + torch.tensor([0, 0, 2, 2])  # rare, and 30 pixels wide


def _centre_loss(outputs: Sequence[Tensor], items: Sequence[Item]) -> Tensor:
    """After Zhou, Wang and Krähenbühl 2019, with the box learnt by every cell near its centre."""
    total = 0
    for maps, item in zip(outputs, items, strict=True):
        logits, shapes = _heat_and_shapes(maps)
        heat, cells = torch.zeros_like(logits), _cells(maps)
        for box, kind in zip(item.boxes[:, :4], item.boxes[:, 4].long(), strict=True):
            centre, size = box_convert(box, "xyxy", "cxcywh").split(2)
            size = size.clamp(min=STRIDE)
            bump = (-18 * ((cells - centre) / size).square().sum(1)).clamp(min=-30).exp()
            bump /= bump.max()
            heat[:, kind] = heat[:, kind].maximum(bump)
            near = (bump > 0.3).nonzero()[:, 0]
            offsets = ((centre - cells[near]) / STRIDE - shapes[near, :2]).abs()
            total += (offsets / 4 + ((size / STRIDE).log() - shapes[near, 2:]).abs()).mean() * 4
        chance = logits.sigmoid()
        missed = -((1 - chance) ** 2) * functional.logsigmoid(logits)
        false = -((1 - heat) ** 4) * chance**2 * functional.logsigmoid(-logits)
        total += torch.where(heat == 1, missed, false).sum()
    return total / max(1, sum(len(item.boxes) for item in items))


def _detections(maps: Tensor, truth: Tensor) -> Tensor:
    """Rows of score, class, and whether it is the first to find a box, at an IoU of 0.5."""
    logits, shapes = _heat_and_shapes(maps)
    scores, best = logits.flatten().topk(2000)
    cell, kinds = best // logits.shape[1], best % logits.shape[1]
    centres, sizes = _cells(maps)[cell] + STRIDE * shapes[cell, :2], STRIDE * shapes[cell, 2:].exp()
    boxes = box_convert(torch.cat([centres, sizes], 1), "cxcywh", "xyxy")
    kept = batched_nms(boxes, scores, kinds, 0.3)[:100]
    overlaps = box_iou(boxes[kept], truth[:, :4]) * (kinds[kept, None] == truth[:, 4])
    hits = torch.zeros(len(kept))
    for row, overlap in enumerate(overlaps):
        if (overlap >= 0.5).any():
            hits[row], overlaps[:, overlap.argmax()] = 1, 0
    return torch.stack([scores[kept], kinds[kept], hits], 1)


def _ap50_and_loss(outputs: Sequence[Tensor], items: Sequence[Item]) -> tuple[Tensor, Tensor]:
    found = torch.cat([_detections(m, item.boxes) for m, item in zip(outputs, items, strict=True)])
    kinds, counts = torch.cat([item.boxes[:, 4] for item in items]).unique(return_counts=True)
    each = [
        _average_precision(*found[found[:, 1] == kind][:, [0, 2]].T, count)
        for kind, count in zip(kinds, counts, strict=True)
    ]
    return torch.stack(each).mean(), _centre_loss(outputs, items)


def _heatmap_entropy(maps: Tensor, items: Sequence[Item]) -> Tensor:
    points = _all(items, "keypoints")
    seen = points[..., 2] > 0
    bumps = (-torch.cdist(points[seen][:, :2], _cells(maps)).square() / (2 * STRIDE**2)).clamp(-30)
    return functional.cross_entropy(maps.flatten(2)[seen], bumps.softmax(1))


def _pck_and_entropy(outputs: Sequence[Tensor], items: Sequence[Item]) -> tuple[Tensor, Tensor]:
    """A point is right within a tenth of the image's side."""
    maps, points = torch.stack(outputs), _all(items, "keypoints")
    misses = (_cells(maps)[maps.flatten(2).argmax(2)] - points[..., :2]).norm(dim=2)
    right = misses[points[..., 2] > 0] < items[0].image.shape[-1] / 10
    return right.float().mean(), _heatmap_entropy(maps, items)


CLASSES = Task(
    lambda logits, items: functional.cross_entropy(logits, _all(items), label_smoothing=0.1),
    _accuracy_and_brier,
)
TAGS = Task(
    lambda logits, items: functional.binary_cross_entropy_with_logits(logits, _all(items).float()),
    _map_and_brier,
)
NUMBERS = Task(lambda guess, items: (guess[:, 0] - _all(items)).square().mean(), _r2_and_error)
MASKS = Task(_entropy_and_dice, _iou_and_brier)
BOXES = Task(_centre_loss, _ap50_and_loss)
KEYPOINTS = Task(_heatmap_entropy, _pck_and_entropy)
