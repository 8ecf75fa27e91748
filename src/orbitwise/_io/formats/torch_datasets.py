"""Sources that hand out one item at a time: torch Datasets, and lists of images."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from PIL import Image

from orbitwise._core.dataset import Rows
from orbitwise._core.errors import Error
from orbitwise._core.progress import progress
from orbitwise._core.randomness import Keys, hash_keys
from orbitwise._io.faults import reason
from orbitwise._io.formats.arrays import ITEMS, LABELS, REGIONS, as_array, list_arrays, pad_signals
from orbitwise._io.images.decoding import read_images
from orbitwise._io.layout import arrange, resolve_layout
from orbitwise._io.listing import DecodedItems, Decoding, Listing, Reader
from orbitwise._io.options import Settings
from orbitwise._io.targets.in_memory import encode_targets, plain

_ITEM_KEYS = (*ITEMS, "img", "pixel_values", "input", "signal")


def _list_value(data: Any, settings: Settings) -> Listing | None:
    if isinstance(data, list | tuple) and not (data and _is_labelled_entry(data[0])):
        return _list_items(data, "the data", settings)
    is_indexed = hasattr(data, "__getitem__") and hasattr(data, "__len__")  # as a DataLoader asks
    is_dataset = is_indexed or isinstance(data, torch.utils.data.Dataset)
    if not is_dataset or isinstance(data, bytes | bytearray):
        return None
    return _list_torch_dataset(data, settings)


def _list_torch_dataset(data: Any, settings: Settings) -> Listing:
    """Its own transform, if any, is part of the data."""
    name, classes = type(data).__name__, getattr(data, "classes", None)
    sized = not isinstance(data, torch.utils.data.IterableDataset) and hasattr(data, "__len__")
    if sized and _knows_files_and_labels(data):

        def read(rows: Rows, decoding: Decoding) -> DecodedItems:
            items, _ = _collect((data[row] for row in rows.tolist()), len(rows), name, settings)
            return _list_items(items, name, settings).read(np.arange(len(rows)), decoding)

        return Listing(
            name=name,
            count=len(data),
            read=read,
            keys=lambda: hash_keys(ascii(sample[0]).encode() for sample in data.samples),
            labels=encode_targets(data.targets, len(data), name, classes, settings.task),
        )
    entries = (data[row] for row in range(len(data))) if sized else data
    items, labels = _collect(entries, len(data) if sized else None, name, settings)
    listing = _list_items(items, name, settings)
    if getattr(data, "target_transform", None) is not None:
        classes = None  # they name the labels as they were before
    if not labels:
        return listing
    return replace(listing, labels=encode_targets(labels, len(items), name, classes, settings.task))


def _is_labelled_entry(entry: Any) -> bool:
    """Whether a list holds what a torch Dataset would give, and not bare items."""
    is_pair = isinstance(entry, tuple | list) and len(entry) == 2
    if not is_pair or not isinstance(entry[0], Image.Image | np.ndarray | torch.Tensor):
        return isinstance(entry, Mapping)
    return isinstance(entry[0], Image.Image) or entry[0].ndim > getattr(entry[1], "ndim", 0)


def _list_items(items: Sequence[Any], name: str, settings: Settings) -> Listing:
    """Arrays of one shape are one array. Anything else follows the image rule."""
    if not any(isinstance(item, Image.Image) for item in items):
        items = [as_array(item, name) for item in items]
        if len({item.shape for item in items}) < 2:
            return list_arrays({"x": items}, name, settings)
        if (signals := pad_signals(items, name, settings)) is not items:
            return list_arrays({"x": signals}, name, settings)
    sources = [i if isinstance(i, Image.Image) else _planes(i, name, settings) for i in items]

    def read(rows: Rows, decoding: Decoding) -> DecodedItems:
        names = [f"item {row}" for row in rows]
        return read_images(
            name, names, lambda: ((i, sources[row]) for i, row in enumerate(rows)), decoding
        )

    def keys() -> Keys:
        return hash_keys(source.tobytes() for source in sources)

    return Listing(name=name, count=len(sources), read=read, keys=keys)


def _planes(item: Any, name: str, settings: Settings) -> np.ndarray:
    batch = as_array(item, name)[None]
    layout = resolve_layout(batch.shape, settings.layout, name)
    if "H" not in layout or "V" in layout:
        raise Error(f"{name}: the items differ in shape. Bring them to one size.")
    return arrange(batch, layout)[0]


def _knows_files_and_labels(data: Any) -> bool:
    """As torchvision's ImageFolder does, so that only a sample need be opened."""
    lists = [getattr(data, name, None) for name in ("samples", "targets")]
    is_listed = all(isinstance(found, list) and len(found) == len(data) > 0 for found in lists)
    is_plain = is_listed and getattr(data, "target_transform", None) is None
    return is_plain and isinstance(data.samples[0], tuple)


def _collect(
    entries: Iterable[Any], count: int | None, name: str, settings: Settings
) -> tuple[list[Any], list[Any]]:
    items: list[Any] = []
    labels, held = [], 0
    with progress("Reading the dataset", count or 1) as advance:
        try:
            for entry in entries:
                item, label = _item_and_label(entry, name, settings.task)
                if isinstance(item, Image.Image):
                    held += item.width * item.height * len(item.getbands())
                    items.append(item.copy())  # loads it, so that no file stays open
                else:
                    items.append(as_array(item, name).copy())  # a dataset may reuse its buffer
                    held += items[-1].nbytes
                settings.limits.check_memory(name, held, "Pass a Subset, or resize in the dataset")
                labels += [] if label is None else [copy.deepcopy(plain(label))]
                advance(count is not None)
        except Error:
            raise
        except Exception as fault:  # the user's own code, so its traceback stays attached
            raise Error(
                f"{name} failed after {len(items)} items: {reason(fault)}. Check its __getitem__."
            ) from fault
    return items, labels


def _item_and_label(entry: Any, name: str, task: str | None) -> tuple[Any, Any]:
    if isinstance(entry, Mapping):
        item, label = (
            next((entry[key] for key in keys if key in entry), None)
            for keys in (_ITEM_KEYS, LABELS)
        )
        if item is None:
            raise Error(
                f"{name}: its items have the keys {', '.join(map(str, entry))}. "
                "Return 'image' and 'label', or a pair."
            )
        regions = {key: entry[key] for key in ("boxes", "masks", "mask") if key in entry}
        if regions and (label is None or "boxes" in regions or task in REGIONS.values()):
            return item, regions if label is None else {**regions, "labels": label}
        return item, label
    item, label, *_ = (*entry, None) if isinstance(entry, tuple | list) else (entry, None)
    return item, label


READER = Reader(value=_list_value)
