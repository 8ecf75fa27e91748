"""The targets of a direct call, which come back in the type and shape that they were given in."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.errors import Error
from orbitwise._core.form import Shape
from orbitwise._core.targets.kinds import Boxes, Classes, Masks, Numbers, Targets
from orbitwise._core.targets.motion import frame_of

Move = Callable[[Any], Any]
"""Of any :class:`Targets`."""


def moved_labels(y: Any, move: Move, count: int | None, *, has_signs: bool) -> Any:
    """``count`` is None for a single item."""
    values = _tensor(y, "y")
    rows = values[None] if count is None else values
    if rows.ndim not in (1, 2) or len(rows) != (count or 1):
        raise Error(f"y has shape {tuple(values.shape)}. Give a label or a row for each item.")
    is_table = rows.ndim == 2 or has_signs
    if has_signs and not rows.dtype.is_signed:
        rows = rows.long()
    targets: Targets = Numbers(rows.reshape(len(rows), -1)) if is_table else Classes(rows)
    return _like(y, move(targets).values.reshape(values.shape))


def moved_masks(mask: Any, move: Move, count: int | None, shape: Shape) -> Any:
    values, frame = _tensor(mask, "mask"), frame_of(shape)
    wanted = (count or 1, *frame)
    if [n for n in values.shape if n != 1] != [n for n in wanted if n != 1]:
        raise Error(
            f"mask has shape {tuple(values.shape)}. Give a class number for each pixel, as "
            f"{'×'.join(map(str, wanted[count is None :]))}."
        )
    if values.dtype in (torch.bool, torch.int8, torch.uint16):  # 255 must fit, and be indexed
        values = values.to(torch.uint8 if values.dtype == torch.bool else torch.int32)
    return _like(mask, move(Masks(values.reshape(wanted))).values.reshape(values.shape))


def moved_boxes(boxes: Any, move: Move, count: int | None) -> Any:
    is_bare = count is None and not (len(boxes) == 1 and np.ndim(boxes[0]) == 2)
    each = [boxes] if is_bare else list(boxes)
    tables = [_tensor(entry, "boxes") for entry in each]
    tables = [table if table.numel() else table.reshape(0, 5) for table in tables]
    if len(tables) != (count or 1) or any(table.shape[1:] != (5,) for table in tables):
        raise Error(
            f"boxes must hold a K×5 table for each of {count or 1} items: x1, y1, x2, y2 in "
            "pixels, and the class."
        )
    floats = tuple(table if table.is_floating_point() else table.float() for table in tables)
    found = list(map(_like, each, move(Boxes(floats)).values))
    return found[0] if is_bare else found


def _tensor(given: Any, name: str) -> Tensor:
    try:
        return (
            given.as_subclass(Tensor)
            if isinstance(given, Tensor)
            else torch.tensor(np.array(given))
        )
    except (TypeError, ValueError):
        raise Error(f"{name} must hold numbers. Give classes by their index.") from None


def _like(given: Any, values: Tensor) -> Any:
    if isinstance(given, Tensor):
        return values
    if hasattr(given, "getbands"):
        from PIL import Image

        image = Image.fromarray(values.numpy())
        if given.mode == "P":
            image.putpalette(given.getpalette())
        return image
    return values.numpy() if isinstance(given, np.ndarray) else values.tolist()
