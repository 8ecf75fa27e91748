"""Masks and boxes as the plain arrays that a result stores beside its pictures."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from orbitwise._core.targets.kinds import Boxes, Masks, Targets


def as_arrays(draws: Sequence[Targets | None]) -> dict[str, Any]:
    """A result's ``example_masks`` or ``example_boxes``: item by item, and within that by draw."""
    placed = [targets.values for targets in draws if isinstance(targets, Masks | Boxes)]
    each = [target for item in zip(*placed, strict=True) for target in item]
    if isinstance(draws[0], Masks):
        return {"example_masks": torch.stack(each).unflatten(0, (-1, len(draws))).numpy()}
    numbered = [np.insert(boxes.numpy(), 0, at, axis=1) for at, boxes in enumerate(each)]
    return {"example_boxes": np.concatenate(numbered)} if each else {}


def from_arrays(count: int, masks: np.ndarray | None, boxes: np.ndarray | None) -> Targets | None:
    """For so many pictures."""
    if boxes is not None:
        return Boxes(tuple(torch.tensor(boxes[boxes[:, 0] == at, 1:]) for at in range(count)))
    return None if masks is None else Masks(torch.tensor(masks).flatten(0, 1))
