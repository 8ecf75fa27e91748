"""The list of the kinds, and the few choices between them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from orbitwise._core.errors import Error
from orbitwise._core.form import Shape
from orbitwise._core.targets.base import Targets, as_tensor, in_type_of
from orbitwise._core.targets.boxes import Boxes
from orbitwise._core.targets.classes import Classes
from orbitwise._core.targets.keypoints import Keypoints
from orbitwise._core.targets.masks import Masks
from orbitwise._core.targets.numbers import Numbers
from orbitwise._core.targets.objectives import Move
from orbitwise._core.targets.tags import Tags

KINDS: dict[str, type[Targets]] = {
    kind.task: kind for kind in (Classes, Tags, Numbers, Masks, Boxes, Keypoints)
}


def move_given(
    given: dict[str, Any], move: Move, count: int | None, shape: Shape, *, has_signs: bool
) -> dict[str, Any]:
    """The targets of a direct call by their keywords, each in the type and shape that it came in.

    ``count`` is None for a single item.
    """
    moved = {}
    if "y" in given:
        values = as_tensor(given["y"], "y")
        rows = values[None] if count is None else values
        if rows.ndim not in (1, 2) or len(rows) != (count or 1):
            raise Error(f"y has shape {tuple(values.shape)}. Give a label or a row for each item.")
        rows = rows.long() if has_signs and not rows.dtype.is_signed else rows
        is_table = rows.ndim == 2 or has_signs
        labels = Numbers(rows.reshape(len(rows), -1)) if is_table else Classes(rows)
        moved["y"] = in_type_of(given["y"], move(labels).values.reshape(values.shape))
    for keyword, kind in (("mask", Masks), ("boxes", Boxes), ("keypoints", Keypoints)):
        if keyword in given:
            moved[keyword] = kind.move_given(given[keyword], move, count, shape)
    if {"boxes", "keypoints"} <= given.keys():
        moved["keypoints"] = _of_kept_boxes(given["boxes"], moved["keypoints"], move, count)
    return moved


def _of_kept_boxes(boxes: Any, keypoints: Any, move: Move, count: int | None) -> Any:
    """Where each box has its own M×K×3 points, those go with the boxes that a step drops."""
    is_bare = count is None and not (len(boxes) == 1 and np.ndim(boxes[0]) == 2)
    tables = [as_tensor(each, "boxes").reshape(-1, 5) for each in ([boxes] if is_bare else boxes)]
    each = [keypoints] if count is None else keypoints
    if any(
        len(b) != len(k) or (len(k) and np.ndim(k[0]) != 2)
        for b, k in zip(tables, each, strict=True)
    ):
        return keypoints
    numbered = Boxes(tuple(torch.column_stack((b, torch.arange(len(b)))).double() for b in tables))
    kept = [table[:, 5].long() for table in move(numbered).values]
    found = [in_type_of(k, as_tensor(k, "keypoints")[i]) for k, i in zip(each, kept, strict=True)]
    return found[0] if count is None else found


def as_arrays(draws: Sequence[Any]) -> dict[str, Any]:
    """A result's ``example_masks`` or ``example_boxes``, from the targets of each draw."""
    return {} if draws[0] is None else draws[0].stored(draws)


def from_arrays(count: int, masks: np.ndarray | None, boxes: np.ndarray | None) -> Targets | None:
    """The other way, for so many pictures."""
    if boxes is not None:
        return Boxes(tuple(torch.tensor(boxes[boxes[:, 0] == at, 1:]) for at in range(count)))
    return None if masks is None else Masks(torch.tensor(masks).flatten(0, 1))
