"""Telling what kind of source the user gave."""

from __future__ import annotations

import difflib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._io.archives import ARCHIVE_SUFFIXES, list_archive
from orbitwise._io.array_files import ARRAY_SUFFIXES, read_arrays
from orbitwise._io.array_names import LABELS
from orbitwise._io.arrays import as_array, list_arrays, list_dataset
from orbitwise._io.arrow import find_parquet, is_hugging_face, list_hugging_face, list_parquet
from orbitwise._io.cifar import find_cifar, is_cifar, list_cifar_file
from orbitwise._io.columns import unclear_labels
from orbitwise._io.faults import reason
from orbitwise._io.folders import list_images
from orbitwise._io.idx import find_idx, is_idx, list_idx_file, read_idx
from orbitwise._io.label_tables import by_position
from orbitwise._io.labels import encode_labels, text_labels
from orbitwise._io.listing import Listing
from orbitwise._io.options import Settings
from orbitwise._io.signal_tables import find_signals, list_signal_file, name_of_test_set
from orbitwise._io.tables import TABLE_SUFFIXES, read_table
from orbitwise._io.torch_datasets import is_labelled_entry, list_items, list_torch_dataset
from orbitwise._io.trees import Tree, beside, walk

_ILLUSTRATIONS = 3  # a dataset's README may come with a few pictures


def list_source(data: Any, labels: Any, settings: Settings) -> Listing:
    """The source's listing. Labels that are given replace its own."""
    if isinstance(labels, str | os.PathLike):
        labels = _existing(labels)
    # With a table of labels, --label-column speaks of that table and not of the source.
    own = settings if labels is None else replace(settings, label_column=None)
    try:
        found = _list(data, own)
        if not isinstance(found, Tree):
            return found if labels is None else _relabel(found, labels, settings)
        if labels is None:
            return list_images(found, None, settings)
        if not isinstance(labels, Path) or _holds_arrays(labels):
            raise Error(
                f"{found.name}: a list of labels cannot be matched to files safely. Give --labels "
                "a table with a column of file names."
            )
        return list_images(found, read_table(labels, str(labels), settings), settings)
    except OSError as error:
        raise Error(f"Cannot read {error.filename}: {reason(error)}. Check the path.") from None


def _list(data: Any, settings: Settings) -> Listing | Tree:
    """A tree of image files is left to be labelled."""
    if isinstance(data, Dataset):
        return list_dataset(data)
    if isinstance(data, str | os.PathLike):
        if data == "digits" and not Path(data).exists():
            return _list_digits(settings)
        return _list_path(_existing(data), settings)
    if is_hugging_face(data):
        return list_hugging_face(data, settings)
    if isinstance(data, Mapping):
        return list_arrays(data, "the data", settings)
    if isinstance(data, tuple) and len(data) == 2 and _is_items_and_labels(*data):
        return list_source(data[0], data[1], settings)
    if isinstance(data, torch.utils.data.Dataset):
        return list_torch_dataset(data, settings)
    if isinstance(data, list | tuple) and not (data and is_labelled_entry(data[0])):
        return list_items(data, "the data", settings)
    if hasattr(data, "__array__"):
        return list_arrays({"x": data}, "the data", settings)
    is_indexed = hasattr(data, "__getitem__") and hasattr(data, "__len__")  # as a DataLoader asks
    if is_indexed and not isinstance(data, bytes | bytearray):
        return list_torch_dataset(data, settings)
    raise Error(
        f"Cannot read data from {type(data).__name__}. Give a path, an array, a tensor or a "
        "torch Dataset."
    )


def _list_path(path: Path, settings: Settings) -> Listing | Tree:
    name = path.name.lower()
    if path.is_dir():
        return _list_tree(walk(path), settings)
    if not path.is_file():
        raise Error(f"{path} is a pipe or a device. Save the data to a file first.")
    if name.endswith(ARCHIVE_SUFFIXES):
        return _list_tree(list_archive(path, settings.limits), settings)
    if name.endswith(ARRAY_SUFFIXES):
        return list_arrays(read_arrays(path, settings.limits), str(path), settings)
    if name.endswith(".parquet"):
        return list_parquet(beside(path, [path.name]), [path.name], settings)
    if is_idx(name):
        return list_idx_file(path, settings)
    if is_cifar(path.name):
        return list_cifar_file(path, settings)
    if name.endswith((*TABLE_SUFFIXES, "_train", "_test")):
        pair = beside(path, [path.name, name_of_test_set(path.name) or path.name])
        return list_signal_file(pair, path.name, settings)
    raise Error(
        f"{path}: cannot read this kind of file. Give a folder or an archive of images, a table "
        "of signals, or an .npz, .npy, .pt, Parquet, IDX or CIFAR file."
    )


def _list_tree(tree: Tree, settings: Settings) -> Listing | Tree:
    has_metadata = any("metadata." in file for file in tree.others)
    if not tree.images or (len(tree.images) <= _ILLUSTRATIONS and not has_metadata):
        for find in (find_idx, find_cifar, find_parquet, find_signals):
            if listing := find(tree, settings):
                return listing
    return tree


def _relabel(listing: Listing, labels: Any, settings: Settings) -> Listing:
    where = f"{labels} (for {listing.name})" if isinstance(labels, Path) else listing.name
    if isinstance(labels, Path) and not _holds_arrays(labels):
        return _label_by_table(listing, labels, settings)
    if isinstance(labels, Path) and is_idx(labels.name):
        labels = read_idx(labels, str(labels), settings.limits)
    elif isinstance(labels, Path):
        arrays = read_arrays(labels, settings.limits)
        keys = [key for key in LABELS if key in arrays] or list(arrays)
        if not keys or (len(keys) > 1 and keys[0] not in LABELS):
            raise Error(f"{labels} has no array named y. Store the labels under that name.")
        labels = arrays[keys[0]]
    return replace(listing, labels=encode_labels(labels, listing.count, where))


def _label_by_table(listing: Listing, path: Path, settings: Settings) -> Listing:
    table = read_table(path, str(path), settings, spaces=False)
    body = by_position(table, listing.count, settings)
    if (labelled := body.labels(settings)) is None:
        raise unclear_labels(table.where, body.names)
    labels, origin = labelled
    if "" in labels:
        raise Error(f"{path}, line {body.rows[labels.index('')].line} has no label. Fill it in.")
    return replace(
        listing,
        labels=text_labels(labels),
        columns={**listing.columns, **body.columns()},
        notes=(*listing.notes, *table.notes, origin),
    )


def _holds_arrays(path: Path) -> bool:
    return path.name.lower().endswith(ARRAY_SUFFIXES) or is_idx(path.name)


def _is_items_and_labels(first: Any, second: Any) -> bool:
    if second is None:
        return True
    axes = getattr(first, "ndim", 3 if isinstance(first, list) else 0)
    labels = as_array(second, "the labels")
    is_one_hot = (
        axes == labels.ndim == 2 and len(first) == len(labels) and first.shape != labels.shape
    )
    is_one_number_each = axes == labels.ndim == 1 and labels.dtype.kind != "f"
    return axes > labels.ndim > 0 or is_one_hot or is_one_number_each


def _existing(name: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (this one never raises)
    if os.fspath(name) and os.path.exists(path):  # noqa: PTH110 (nor does this)
        return path
    nearby = []
    with suppress(OSError, ValueError):
        nearby = [other.name for other in path.parent.iterdir()]
    nearest = difflib.get_close_matches(path.name, [*nearby, "digits"], n=1, cutoff=0.8)
    way_out = f"Did you mean {nearest[0]!r}?" if nearest else "Check the path."
    raise Error(f"{os.fspath(name) or repr('')}: no such file or folder. {way_out}")


def _list_digits(settings: Settings) -> Listing:
    from sklearn.datasets import load_digits

    digits = load_digits()
    x = (digits.images / digits.images.max()).astype(np.float32)
    listing = list_arrays({"x": x, "y": digits.target}, "digits", replace(settings, layout="NHW"))
    return replace(listing, notes=("scikit-learn's copy of the UCI handwritten digits",))
