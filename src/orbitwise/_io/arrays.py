"""Arrays and tensors as a source."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, Rows
from orbitwise._core.errors import Error
from orbitwise._core.randomness import Keys, content_keys
from orbitwise._io.labels import Labels, encode_groups, encode_labels
from orbitwise._io.layout import arrange, resolve_layout
from orbitwise._io.listing import Items, Listing
from orbitwise._io.resizing import Sizing, resize, resize_note
from orbitwise._io.values import Scale, choose_scale

_ROWS_AT_ONCE = 256


def as_array(values: Any, where: str) -> np.ndarray:
    if isinstance(values, torch.Tensor):
        tensor = values.detach().cpu().to_dense()
        return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
    if isinstance(values, list | tuple):
        values = [as_array(v, where) if isinstance(v, torch.Tensor) else v for v in values]
    try:
        return np.asarray(values)
    except (TypeError, ValueError):
        raise Error(f"{where}: the items differ in shape. Bring them to one size.") from None


def list_arrays(
    arrays: Mapping[str, Any], name: str, layout: str | None, like: Scale | None = None
) -> Listing:
    """A source from ``x`` and, where present, ``y``, ``classes``, ``groups`` and ``x_test``."""
    if "x" not in arrays:
        raise Error(
            f"{name} has no array named x; it has: {', '.join(map(str, arrays)) or 'nothing'}. "
            "Store the items as x and the labels as y."
        )
    raw = as_array(arrays["x"], name)
    if not raw.ndim or not raw.size:
        raise Error(f"{name} holds no items (its shape is {raw.shape}). Give at least one.")
    layout = resolve_layout(raw.shape, layout, name)
    x = arrange(raw, layout)
    scale = choose_scale(x, is_image="H" in layout, where=name)
    if like is not None and like.full != scale.full and raw.dtype != np.uint8:
        scale = like if like.holds(x) else replace(like, is_8_bit=False)
    listing = _listing(x, scale, "V" in layout, name)
    labels, groups = arrays.get("y"), arrays.get("groups")

    def list_test() -> Listing:
        split = {"x": arrays["x_test"], "y": arrays.get("y_test"), "classes": arrays.get("classes")}
        same_type = as_array(split["x"], name).dtype == raw.dtype
        return list_arrays(split, f"{name} (x_test)", layout, scale if same_type else None)

    return replace(
        listing,
        labels=None
        if labels is None
        else encode_labels(labels, len(x), name, arrays.get("classes")),
        groups=None if groups is None else encode_groups(groups, len(x), name),
        notes=(f"array of {'×'.join(map(str, raw.shape))}, read as {layout}", scale.note),
        test=list_test if "x_test" in arrays else None,
    )


def list_dataset(data: Dataset) -> Listing:
    """Data that was loaded before. Its values are never rescaled again."""
    x, test = data.x.numpy(), data.test
    scale = Scale(255, True, "") if x.dtype == np.uint8 else Scale(1, False, "")
    return replace(
        _listing(x, scale, data.has_views, data.source),
        labels=None if data.y is None else Labels(data.y.numpy(), data.classes),
        groups=data.groups,
        files=data.files,
        rows=data.rows,
        total=data.total,
        skipped=data.skipped,
        notes=data.notes,
        test=None if test is None else lambda: list_dataset(test),
    )


def _listing(x: np.ndarray, scale: Scale, has_views: bool, name: str) -> Listing:
    def pieces(rows: Rows) -> list[Rows]:
        return np.array_split(rows, -(-len(rows) // _ROWS_AT_ONCE))

    def keys() -> Keys:
        everything = pieces(np.arange(len(x)))
        return np.concatenate([content_keys(scale.convert(x[rows])) for rows in everything])

    def read(rows: Rows, sizing: Sizing) -> Items:
        sizes = [(x.shape[-2], x.shape[-1])]
        side = sizing.side_for(sizes) if x.ndim - has_views == 4 else None
        parts = (scale.convert(x[piece]) for piece in pieces(rows))
        items = np.concatenate([resize(part, side) if side else part for part in parts])
        notes = (resize_note(sizes, side),) if side else ()
        return Items(torch.from_numpy(np.ascontiguousarray(items)), has_views, notes)

    return Listing(name=name, count=len(x), read=read, keys=keys)
