"""Arrays and tensors as a source."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, Rows, Stored, Tally
from orbitwise._core.errors import Error
from orbitwise._core.randomness import Keys, content_keys
from orbitwise._io.array_names import ITEMS, Part, find_parts
from orbitwise._io.columns import find_column
from orbitwise._io.labels import Labels, encode_labels
from orbitwise._io.layout import arrange, resolve_layout
from orbitwise._io.listing import Decoding, Items, Listing
from orbitwise._io.options import Settings
from orbitwise._io.resizing import resize, resize_note
from orbitwise._io.values import BYTES, Scale, choose_scale, measure

_VALUES_AT_ONCE = 2**22


def as_array(values: Any, where: str) -> np.ndarray:
    if isinstance(values, list | tuple):
        values = [as_array(v, where) if isinstance(v, torch.Tensor) else v for v in values]
    try:
        if isinstance(values, torch.Tensor):
            tensor = values.detach().cpu().to_dense()
            is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
            return (tensor.float() if is_narrow else tensor).numpy()
        return np.asarray(values)
    except (TypeError, ValueError, RuntimeError):
        raise Error(
            f"{where}: the items differ in shape, or are not numbers. Bring them to one size."
        ) from None


def list_arrays(arrays: Mapping[str, Any], name: str, settings: Settings) -> Listing:
    """A source from items and, where present, labels, class names, groups and a test set."""
    parts = find_parts(list(arrays))
    if not parts:
        raise Error(
            f"{name} has no array of items; it has: {', '.join(map(str, arrays)) or 'nothing'}. "
            f"Store the items as {' or '.join(ITEMS[:2])}, and the labels as y."
        )
    listing, layout = _list_part(arrays, parts[0], name, settings.layout, settings.label_column)

    def list_test() -> Listing:
        where = f"{name} ({parts[1].x})"
        return _list_part(arrays, parts[1], where, layout, settings.label_column)[0]

    unused = tuple(f"{part.x} not used" for part in parts[2:])
    return replace(listing, notes=listing.notes + unused, test=list_test if parts[1:] else None)


def list_dataset(data: Dataset) -> Listing:
    """Data that was loaded before. Its values are never rescaled again."""
    x, test = data.x.numpy(), data.test
    scale = BYTES if x.dtype == np.uint8 else Scale(1, False, "")
    return Listing(
        name=data.source,
        count=len(x),
        read=lambda rows, decoding: replace(
            _read(x, rows, scale, data.has_views, data.source, decoding), stored=data.stored
        ),
        keys=lambda: _keys(x, scale),
        labels=None if data.y is None else Labels(data.y.numpy(), data.classes),
        # Marked, so that they cannot pass for the names in another file.
        groups=None if data.groups is None else [f"\0{number:012}" for number in data.groups],
        files=data.files,
        rows=data.rows,
        total=data.total,
        skipped=data.skipped,
        notes=data.notes,
        test=None if test is None else lambda: list_dataset(test),
    )


def _list_part(
    arrays: Mapping[str, Any], part: Part, name: str, layout: str | None, label_key: str | None
) -> tuple[Listing, str]:
    raw = as_array(arrays[part.x], name)
    if not raw.ndim or not raw.size:
        raise Error(f"{name} holds no items (its shape is {raw.shape}). Give at least one.")
    layout = resolve_layout(raw.shape, layout, name)
    x, is_image, has_views = arrange(raw, layout), "H" in layout, "V" in layout
    span = measure(x, name)

    @functools.cache
    def scale_like(like: Scale | None) -> Scale:
        return choose_scale(x, span, is_image=is_image, like=like)

    def read(rows: Rows, decoding: Decoding) -> Items:
        scale = scale_like(decoding.like)
        items = _read(x, rows, scale, has_views, name, decoding)
        stored = Stored(
            sizes=(Tally("×".join(map(str, x.shape[2 + has_views :])), len(rows)),),
            depths=(Tally(raw.dtype.name, len(rows)),),
            low=span[0],
            high=span[1],
            divisor=float(scale.full),
            side=min(x.shape[2 + has_views :]),
        )
        return replace(items, stored=stored, notes=(scale.note, *items.notes))

    asked = find_column(list(part.others), label_key or "")
    key = part.y if asked is None else list(part.others.values())[asked]
    y = None if key is None else arrays[key]
    listing = Listing(
        name=name,
        count=len(x),
        read=read,
        keys=lambda: _keys(x, scale_like(None)),
        labels=None if y is None else encode_labels(y, len(x), name, arrays.get("classes")),
        groups=arrays[part.others["groups"]] if "groups" in part.others else None,
        columns={n: functools.partial(arrays.__getitem__, k) for n, k in part.others.items()},
        notes=(f"array of {'×'.join(map(str, raw.shape))}, read as {layout}",),
    )
    return listing, layout


def _pieces(x: np.ndarray, rows: Rows) -> list[Rows]:
    step = max(1, _VALUES_AT_ONCE // x[0].size)
    return [rows[start : start + step] for start in range(0, len(rows), step)]


def _keys(x: np.ndarray, scale: Scale) -> Keys:
    pieces = _pieces(x, np.arange(len(x)))
    return np.concatenate([content_keys(scale.convert(x[rows])) for rows in pieces])


def _read(
    x: np.ndarray, rows: Rows, scale: Scale, has_views: bool, name: str, decoding: Decoding
) -> Items:
    sizes = [(x.shape[-2], x.shape[-1])]
    side = decoding.sizing.for_count(len(rows)).side_for(sizes) if x.ndim - has_views == 4 else None
    shape = (len(rows), *x.shape[1:-2], *((side, side) if side else sizes[0]))
    dtype = scale.convert(x[:0]).dtype
    dtype = np.dtype(np.float32) if side and dtype != np.uint8 else dtype
    decoding.settings.limits.check_items(name, shape, dtype.itemsize)
    items, filled = np.empty(shape, dtype), 0
    for piece in _pieces(x, rows):
        part = scale.convert(x[piece])
        items[filled : filled + len(piece)] = resize(part, side) if side else part
        filled += len(piece)
    notes = (resize_note(sizes, side),) if side else ()
    return Items(x=torch.from_numpy(items), stored=None, has_views=has_views, notes=notes)
