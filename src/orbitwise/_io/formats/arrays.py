"""Arrays and tensors in memory. Formats that hold arrays hand theirs on to this one."""

import functools
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, Rows, Stored, Tally
from orbitwise._core.errors import Error
from orbitwise._core.randomness import Keys, content_keys
from orbitwise._core.targets import Boxes, Keypoints, Masks
from orbitwise._io.images.planes import Frame, resize, resize_note
from orbitwise._io.labels import Labels
from orbitwise._io.layout import arrange, is_usual, lengths_of, padded, resolve_layout, stretch
from orbitwise._io.listing import DecodedItems, Decoding, Listing, Reader, Split
from orbitwise._io.options import Settings
from orbitwise._io.splits import TEST, TRAIN, in_order_of_use, role_of
from orbitwise._io.tables.columns import find_column
from orbitwise._io.tables.pixels import shape_rows
from orbitwise._io.targets.annotations import Annotations
from orbitwise._io.targets.in_memory import encode_targets, list_loaded
from orbitwise._io.values import BYTES, ValueScale, choose_scale, chunks, describe, measure
from orbitwise._samples.summary import Guess

ITEMS = ("x", "images", "image", "imgs", "data", "inputs", "signals", "samples", "arr_0")
LABELS = ("y", "labels", "label", "targets", "target", "arr_1")
REGIONS = {
    **dict.fromkeys(("mask", "masks", "seg", "segmentation", "segmentations"), Masks.task),
    **dict.fromkeys(("boxes", "bboxes", "bbox"), Boxes.task),
    **dict.fromkeys(("keypoints", "kpts", "landmarks"), Keypoints.task),
}


@dataclass(frozen=True)
class SplitKeys:
    """The keys of one split."""

    x: str
    y: str | None
    others: dict[str, str]
    """Further keys, by their names without the split's."""


def find_splits(keys: Sequence[object]) -> list[SplitKeys]:
    """In order of use. Names go as ``x``, ``x_test``, ``X_train`` or ``val_images``."""
    names = [key for key in keys if isinstance(key, str)]
    splits: dict[str | None, dict[str, str]] = {}
    for key in names:
        words = re.split("[_ -]", key)
        role = next(filter(None, map(role_of, words)), TRAIN)
        rest = "_".join(word for word in words if not role_of(word))
        splits.setdefault(role, {}).setdefault(rest, key)
    parts = []
    for role in in_order_of_use(splits):
        lower = {name.lower(): key for name, key in splits[role].items()}
        x, y = (next((lower[n] for n in known if n in lower), None) for known in (ITEMS, LABELS))
        if x is not None:
            others = {n: key for n, key in splits[role].items() if key not in (x, "classes")}
            parts.append(SplitKeys(x, y, others))
    is_lone = not parts and len(names) == 1 and names[0].lower() not in LABELS
    return [SplitKeys(names[0], None, {})] if is_lone else parts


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


def pad_signals(items: Sequence[Any], name: str, settings: Settings) -> Any:
    """Plain signals of unequal length as one padded array. Anything else stays as it is."""
    arrays = [as_array(item, name) for item in items]
    shapes = {array.shape for array in arrays}
    if len(shapes) < 2 or any(array.dtype.kind not in "iuf" or not array.size for array in arrays):
        return items
    if {len(shape) for shape in shapes} == {1}:
        return padded(arrays, name, settings.limits)
    if {len(shape) for shape in shapes} == {2}:
        layout = resolve_layout((1, *max(shapes, key=max)), settings.layout, name)
        if layout == "NCL" and len({shape[0] for shape in shapes}) == 1:
            return padded(arrays, name, settings.limits)
        if layout == "NLC" and len({shape[1] for shape in shapes}) == 1:
            return padded([array.T for array in arrays], name, settings.limits).swapaxes(1, 2)
    return items


def list_arrays(arrays: Mapping[str, Any], name: str, settings: Settings) -> Listing:
    """A source from items and, where present, labels, class names, groups and a test set."""
    parts = find_splits(list(arrays))
    if not parts:
        raise Error(
            f"{name} has no array of items; it has: {', '.join(map(str, arrays)) or 'nothing'}. "
            f"Store the items as {' or '.join(ITEMS[:2])}, and the labels as y."
        )
    listing, layout = _list_part(arrays, parts[0], name, settings.layout, settings)

    if isinstance(listing.labels, Annotations):  # a test set's numbers may happen to be whole
        settings = replace(settings, task=listing.labels.task)

    def list_test(part: SplitKeys) -> Listing:
        return _list_part(arrays, part, f"{name} ({part.x})", layout, settings)[0]

    tests = (Split(part.x, TEST, functools.partial(list_test, part)) for part in parts[1:])
    return replace(listing, tests=tuple(tests))


def _list_dataset(data: Dataset) -> Listing:
    """Data that was loaded before. Its values are never rescaled again."""
    x, test = data.x.numpy(), data.test
    scale = BYTES if x.dtype == np.uint8 else ValueScale(1, False, "")
    return Listing(
        name=data.source,
        count=len(x),
        read=lambda rows, decoding: replace(
            _read(x, rows, scale, data.has_views, data.source, decoding), stored=data.stored
        ),
        keys=lambda: _keys(x, scale),
        labels=_labels_of(data),
        # Marked, so that they cannot pass for the names in another file.
        groups=None if data.groups is None else [f"\0{number:012}" for number in data.groups],
        files=data.files,
        rows=data.rows,
        total=data.total,
        skipped=data.skipped,
        notes=data.notes,
        tests=() if test is None else (Split(TEST, TEST, lambda: _list_dataset(test)),),
        reading=data.reading,
    )


def _labels_of(data: Dataset) -> Labels | Annotations | None:
    if data.targets is not None:
        return list_loaded(data.targets, data.classes, data.source)
    return None if data.y is None else Labels(data.y.numpy(), data.classes, are_named=True)


def _label_key(part: SplitKeys, settings: Settings) -> tuple[str | None, str | None]:
    """The array that labels the items, and the task if that is settled. Classes come first."""
    names = list(part.others)
    asked = find_column(names, settings.label_column or "")
    for name in names if asked is None else [names[asked]]:
        task = REGIONS.get(name.lower())
        is_left = settings.task is None and (part.y is None or asked is not None)
        if task and (task == settings.task or is_left):
            return part.others[name], task
    return (part.y if asked is None else part.others[names[asked]]), settings.task


def _list_part(
    arrays: Mapping[str, Any], part: SplitKeys, name: str, layout: str | None, settings: Settings
) -> tuple[Listing, str]:
    raw = as_array(arrays[part.x], name)
    if not raw.ndim or not raw.size:
        raise Error(f"{name} holds no items (its shape is {raw.shape}). Give at least one.")
    was_told, stored_shape = layout is not None, "×".join(map(str, raw.shape))
    if raw.ndim == 2 and raw.dtype.kind in "iuf" and "H" in str(layout or "H").upper():
        raw, layout = shape_rows(raw, (), layout, name)  # such as flattened digits
    layout = resolve_layout(raw.shape, layout, name)
    x, is_image, has_views = arrange(raw, layout), "H" in layout, "V" in layout
    unstretched, lengths = x, None if is_image else _unequal_lengths(x)
    if lengths is not None:
        x = stretch(x, int(lengths.max()))
    span = measure(x, name)

    @functools.cache
    def scale_like(like: ValueScale | None) -> ValueScale:
        if is_image:
            return choose_scale(x, span, like, settings.white_level)
        return ValueScale(1, False, f"{describe(span)}, used as they are")

    def read(rows: Rows, decoding: Decoding) -> DecodedItems:
        scale = scale_like(decoding.like)
        sizes = Counter({"×".join(map(str, x.shape[2 + has_views :])): len(rows)})
        if is_image or (lengths is None and not decoding.was_stretched):
            items = _read(x, rows, scale, has_views, name, decoding)
        else:
            own = np.full(len(x), x.shape[-1]) if lengths is None else lengths
            length, sizes = decoding.length or x.shape[-1], Counter(map(str, own[rows]))
            signals = stretch(unstretched[rows], length)
            items = _read(signals, np.arange(len(rows)), scale, has_views, name, decoding)
            note = f"signals of {own.min()} to {own.max()} values, each stretched to {length}"
            items = replace(items, notes=(note,))
        stored = Stored(
            sizes=tuple(Tally(*size) for size in sizes.most_common()),
            depths=(Tally(raw.dtype.name, len(rows)),),
            low=span[0],
            high=span[1],
            divisor=float(scale.full),
            side=min(x.shape[2 + has_views :]),
        )
        return replace(items, stored=stored, notes=(scale.note, *items.notes))

    key, task = _label_key(part, settings)
    y = None if key is None else arrays[key]
    axes = f"array of {stored_shape}, read as {layout}"
    notes = [axes if was_told or is_usual(raw.shape, layout) else Guess(axes, "--layout")]
    unused = [
        k for n, k in part.others.items() if k != key and n not in ("groups", settings.group_column)
    ]
    if unused and settings.label_column is None:
        origin = "no labels" if key is None else f"labels from {key!r}"
        notes.append(Guess(f"{origin}; not used: {', '.join(unused[:5])}", "--label-column"))
    listing = Listing(
        name=name,
        count=len(x),
        read=read,
        keys=lambda: _keys(x, scale_like(None)),
        labels=None if y is None else encode_targets(y, len(x), name, arrays.get("classes"), task),
        groups=arrays[part.others["groups"]] if "groups" in part.others else None,
        columns={n: functools.partial(arrays.__getitem__, k) for n, k in part.others.items()},
        notes=tuple(notes),
        reading=f"the array {part.x!r}, "
        + ("with no labels" if key is None else f"labelled by {key!r}"),
    )
    return listing, layout


def _unequal_lengths(x: np.ndarray) -> Rows | None:
    """Each signal's length, if NaN pads the ends of some and stands nowhere else."""
    if x.dtype.kind != "f" or not np.isnan(x[..., -1]).any() or np.isinf(x).any():
        return None
    lengths = lengths_of(x).reshape(len(x), -1)
    longest: Rows = lengths.max(1)
    return longest if lengths.all() else None


def _keys(x: np.ndarray, scale: ValueScale) -> Keys:
    return np.concatenate([content_keys(scale.convert(chunk)) for chunk in chunks(x)])


def _read(
    x: np.ndarray, rows: Rows, scale: ValueScale, has_views: bool, name: str, decoding: Decoding
) -> DecodedItems:
    sizes = [(x.shape[-2], x.shape[-1])]
    is_image = x.ndim - has_views == 4
    whole = decoding.sizing.whole
    target = decoding.sizing.for_count(len(rows)).target_for(sizes) if is_image else None
    shape = (len(rows), *x.shape[1:-2], *(target or sizes[0]))
    dtype = scale.convert(x[:0]).dtype
    dtype = np.dtype(np.float32) if target and dtype != np.uint8 else dtype
    decoding.settings.limits.check_items(name, shape, dtype.itemsize)
    items, filled = np.empty(shape, dtype), 0
    for part in map(scale.convert, chunks(x, rows)):
        items[filled : filled + len(part)] = resize(part, target, whole) if target else part
        filled += len(part)
    notes = (resize_note(sizes, target, whole),) if target else ()
    frames = [Frame(sizes[0])] * (len(rows) * is_image)
    return DecodedItems(
        x=torch.from_numpy(items), stored=None, has_views=has_views, frames=frames, notes=notes
    )


def _list_value(data: Any, settings: Settings) -> Listing | None:
    if isinstance(data, Dataset):
        return _list_dataset(data)
    if isinstance(data, Mapping):
        return list_arrays(data, "the data", settings)
    if hasattr(data, "__array__") and not isinstance(data, torch.utils.data.Dataset):
        return list_arrays({"x": data}, "the data", settings)
    return None


READER = Reader(value=_list_value)
