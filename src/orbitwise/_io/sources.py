"""Telling what kind of source the user gave."""

from __future__ import annotations

import difflib
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.progress import progress
from orbitwise._io.array_files import find_idx_images, is_idx, read_arrays, read_idx_pair
from orbitwise._io.arrays import as_array, list_arrays, list_dataset
from orbitwise._io.folders import list_folder
from orbitwise._io.labels import encode_labels
from orbitwise._io.listing import Listing


def list_source(data: Any, labels: Any, layout: str | None) -> Listing:
    """The source's listing. Labels that are given replace its own."""
    try:
        listing = _list(data, layout)
    except OSError as error:
        raise Error(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
    if labels is None:
        return listing
    where = listing.name
    if isinstance(labels, str | os.PathLike):
        where = f"{labels} (for {listing.name})"
        arrays = read_arrays(_existing(labels))
        labels = arrays.get("y", next(iter(arrays.values()), None))
    return replace(listing, labels=encode_labels(labels, listing.count, where))


def _list(data: Any, layout: str | None) -> Listing:
    if isinstance(data, Dataset):
        return list_dataset(data)
    if isinstance(data, str | os.PathLike):
        if data == "digits" and not Path(data).exists():
            return _list_digits()
        return _list_path(_existing(data), layout)
    if isinstance(data, Mapping):
        return list_arrays(data, "the data", layout)
    if isinstance(data, tuple) and len(data) == 2 and _is_items_and_labels(*data):
        return list_arrays({"x": data[0], "y": data[1]}, "the data", layout)
    if isinstance(data, torch.utils.data.Dataset):
        return list_arrays(_collect(data), type(data).__name__, layout)
    if isinstance(data, list | tuple) or hasattr(data, "__array__"):
        return list_arrays({"x": data}, "the data", layout)
    raise Error(
        f"Cannot read data from {type(data).__name__}. Give a path, an array, a tensor or a "
        "torch Dataset."
    )


def _is_items_and_labels(first: Any, second: Any) -> bool:
    return getattr(first, "ndim", 0) > as_array(second, "the labels").ndim > 0


def _existing(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if os.fspath(name) and os.path.exists(path):  # noqa: PTH110 (this one never raises)
        return path
    beside = [other.name for other in path.parent.glob("*")]
    nearest = difflib.get_close_matches(path.name, [*beside, "digits"], n=1, cutoff=0.8)
    way_out = f"Did you mean {nearest[0]!r}?" if nearest else "Check the path."
    raise Error(f"{os.fspath(name) or repr('')}: no such file or folder. {way_out}")


def _list_path(path: Path, layout: str | None) -> Listing:
    if not path.is_dir():
        arrays = read_idx_pair(path) if is_idx(path) else read_arrays(path)
        return list_arrays(arrays, str(path), layout)
    if images := find_idx_images(path):
        return list_arrays(read_idx_pair(*images), str(path), layout)
    return list_folder(path)


def _list_digits() -> Listing:
    from sklearn.datasets import load_digits

    digits = load_digits()
    x = (digits.images / digits.images.max()).astype(np.float32)
    listing = list_arrays({"x": x, "y": digits.target}, "digits", "NHW")
    return replace(listing, notes=("scikit-learn's copy of the UCI handwritten digits",))


def _collect(data: Any) -> dict[str, Any]:
    """Every item of a torch Dataset. Its own transform, if any, is part of the data."""
    sized = not isinstance(data, torch.utils.data.IterableDataset) and hasattr(data, "__len__")
    entries = (data[i] for i in range(len(data))) if sized else iter(data)
    x, y = [], []
    with progress("Reading the dataset", len(data) if sized else 1) as advance:
        for entry in entries:
            item, *rest = entry if isinstance(entry, tuple | list) else (entry,)
            x.append(as_array(item, type(data).__name__))
            y += [as_array(label, type(data).__name__) for label in rest[:1]]
            advance(sized)
    return {"x": x, "y": y or None, "classes": getattr(data, "classes", None)}
