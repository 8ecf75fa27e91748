"""The usual outputs of detectors and keypoint models, as one table of detections."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.errors import Error
from orbitwise._core.form import Shape
from orbitwise._core.targets import Boxes, Keypoints
from orbitwise._core.targets.detections import padded, without_doubles
from orbitwise._core.targets.keypoints import as_detections, from_heatmaps

_TELLING_NAMES = {"boxes": Boxes.task, "pred_boxes": Boxes.task, "keypoints": Keypoints.task}
_LEAST_SCORE = 1e-3
_LARGEST_SHARE = 2  # coordinates that stay below it are shares of the image, and not pixels


def task_shown_by(output: Any) -> str | None:
    """By the names in it. Bare tensors say nothing."""
    first = output[0] if isinstance(output, list | tuple) and output else output
    names = first if isinstance(first, Mapping) else ()
    return next((task for name, task in _TELLING_NAMES.items() if name in names), None)


def read_boxes(output: Any, shape: Shape, classes: int | None) -> Tensor:
    """For a batch of this shape, from a model that may say how many classes it has."""
    sides = torch.tensor([shape[-1], shape[-2]] * 2)
    tables = [_read_one(parts, sides, classes) for parts in by_image(output, shape[0])]
    for table in tables:
        table[:, :4] = table[:, :4].clamp(min=0).minimum(sides)
    return padded([table[table[:, 4] >= _LEAST_SCORE] for table in tables])


def read_points(output: Any, shape: Shape, points: int) -> Tensor:
    """Heatmaps, each object's coordinates with or without scores, or torchvision's dicts."""
    images = [_points_of(parts, shape, points) for parts in by_image(output, shape[0])]
    return torch.cat([as_detections(found[None], shape) for found in images])


def _points_of(named: dict[Any, Tensor], shape: Shape, points: int) -> Tensor:
    """M×K×3: x, y and a score."""
    found = named.get("keypoints", next(iter(named.values()), torch.zeros(0))).float()
    if found.ndim == 1 and len(found) % 2 == 0:
        found = found.view(-1, 2)
    is_map = found.ndim == 3 and found.shape[2] > 3
    is_listed = found.ndim in (2, 3) and found.shape[-1] in (2, 3)
    if not (is_map or is_listed) or points not in (0, found.shape[0 if is_map else -2]):
        raise Error(
            f"The model returns {tuple(found.shape)} for an image. It must return a heatmap for "
            f"each of the {points or 'K'} keypoints, or their x and y with or without a score."
        )
    if is_map:  # those that were fitted by squares stay near [0, 1], and the others are logits
        return from_heatmaps((found.sigmoid() if found.min() < -1 else found)[None], shape)[0]
    found = functional.pad(found, (0, 3 - found.shape[-1]), value=1).reshape(-1, found.shape[-2], 3)
    if len(found) and found[..., :2].max() < _LARGEST_SHARE:
        found[..., :2] *= torch.tensor([shape[-1], shape[-2]])
    found[..., 2] *= named.get("scores", torch.ones(len(found)))[:, None]
    return found


def by_image(output: Any, count: int) -> list[dict[Any, Tensor]]:
    """Each image's tensors, by their names or places."""
    if isinstance(output, list | tuple) and all(isinstance(each, Mapping) for each in output):
        found = [_tensors(each) for each in output]
    else:
        parts = _tensors(output)
        if {"logits", "pred_boxes"} <= parts.keys():
            parts = {name: parts[name] for name in ("logits", "pred_boxes")}
        batched = {name: part for name, part in parts.items() if part.shape[:1] == (count,)}
        found = [{name: part[i] for name, part in batched.items()} for i in range(count)]
    if len(found) != count:
        raise Error(f"The model returned {len(found)} results for {count} images. Return one each.")
    return found


def _tensors(output: Any) -> dict[Any, Tensor]:
    if not isinstance(output, Mapping):
        output = dict(enumerate(output if isinstance(output, list | tuple) else [output]))
    return {k: torch.as_tensor(v).cpu() for k, v in output.items() if hasattr(v, "shape")}


def _read_one(named: dict[Any, Tensor], sides: Tensor, classes: int | None) -> Tensor:
    if {"boxes", "scores", "labels"} <= named.keys():
        return _from_corners(named["boxes"], named["scores"], named["labels"])
    if {"logits", "pred_boxes"} <= named.keys():
        return _from_queries(named["logits"].float(), named["pred_boxes"] * sides, classes)
    tables = [part.float() for part in named.values() if part.ndim == 2]
    columns = [part for part in named.values() if part.ndim == 1]
    scores = [part for part in columns if part.is_floating_point()]
    labels = [part for part in columns if not part.is_floating_point()]
    match [table.shape[1] for table in tables], len(scores), len(labels):
        case [4], 1, 1:
            return _from_corners(tables[0], scores[0], labels[0])
        case [5], 0, 1:  # MMDetection's
            return _from_corners(tables[0][:, :4], tables[0][:, 4], labels[0])
        case [_, 4, *_], 0, 0:  # DETR's, without their names
            return _from_queries(tables[0], tables[1] * sides, classes)
        case [6], 0, 0 if (tables[0][:, 5] == tables[0][:, 5].round()).all():
            return _from_corners(tables[0][:, :4], *tables[0][:, 4:].T)
        case [_], 0, 0 if min(tables[0].shape) > 4:
            return _from_anchors(tables[0], sides, classes)
    shapes = ", ".join(str(tuple(part.shape)) for part in named.values()) or "no tensor"
    raise Error(
        f"The model returns {shapes} for an image, which orbitwise cannot read as boxes. Pass a "
        "function that returns a dict of boxes, scores and labels for each image, as "
        "torchvision's detectors do."
    )


def _from_corners(boxes: Tensor, scores: Tensor, labels: Tensor) -> Tensor:
    if len(boxes) > 1 and 0 < boxes.max() <= 1 and (boxes[:, 2:] - boxes[:, :2]).min() > 0.01:
        raise Error("The model's boxes lie within [0, 1]. Return x1, y1, x2, y2 in pixels.")
    return torch.column_stack((boxes.float().reshape(-1, 4), scores.float(), labels.float()))


def _from_centres(boxes: Tensor, probabilities: Tensor) -> Tensor:
    corners = torch.cat((boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2), 1)
    scores, labels = probabilities.max(1)
    return torch.column_stack((corners.float(), scores, labels.float()))


def _from_queries(logits: Tensor, boxes: Tensor, classes: int | None) -> Tensor:
    """DETR has a softmax whose last class is "no object", which most queries get. Its successors
    have a sigmoid for each class."""
    width = logits.shape[1]
    is_mostly_last = width > 1 and (logits.argmax(1) == width - 1).float().mean() > 0.5
    has_no_object = width > classes if classes else is_mostly_last and logits[:, -1].median() > 0
    return _from_centres(boxes, logits.softmax(1)[:, :-1] if has_no_object else logits.sigmoid())


def _from_anchors(table: Tensor, sides: Tensor, classes: int | None) -> Tensor:
    """YOLO's: a centre, a size and the classes' probabilities for each of many anchors.

    Since YOLOv8 an anchor is a column. Before, it was a row that also held an objectness.
    """
    is_by_column = table.shape[0] == 4 + classes if classes else table.shape[0] < table.shape[1]
    boxes, rest = (table.T if is_by_column else table).tensor_split([4], 1)
    if rest.min() < -1e-4 or rest.max() > 1 + 1e-4:
        raise Error(
            f"The model returns {tuple(table.shape)} for an image, which is not a box and the "
            "classes' probabilities for each anchor, as YOLO's detectors give. Pass a function "
            "that returns a dict of boxes, scores and labels for each image."
        )
    is_in_shares = bool(boxes.max() < _LARGEST_SHARE)  # as RT-DETR's are, with no objectness
    if not is_by_column and (rest.shape[1] > classes if classes else not is_in_shares):
        rest = rest[:, :1] * rest[:, 1:]
    return without_doubles(_from_centres(boxes * sides if is_in_shares else boxes, rest))
