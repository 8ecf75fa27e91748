"""Handing what the user gave to its reader, and joining it with labels that are given apart."""

import difflib
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from orbitwise._core.errors import Error
from orbitwise._io.archives import ARCHIVE_SUFFIXES, list_archive
from orbitwise._io.faults import reason
from orbitwise._io.formats import READERS, array_files, idx
from orbitwise._io.formats.annotated import given_apart
from orbitwise._io.formats.arrays import LABELS, REGIONS, as_array
from orbitwise._io.formats.built_in import BUILT_IN
from orbitwise._io.listing import Listing
from orbitwise._io.options import Settings
from orbitwise._io.tables.columns import unclear_labels
from orbitwise._io.tables.labels import by_position
from orbitwise._io.tables.rows import read_table
from orbitwise._io.tables.targets import labels_from
from orbitwise._io.targets.in_memory import encode_targets
from orbitwise._io.trees import Tree, walk

_LONGEST_NAME = 255
_ILLUSTRATIONS = 3  # a dataset's README may come with a few pictures


def list_source(data: Any, labels: Any, settings: Settings) -> Listing:
    """The source's listing. Labels that are given replace its own."""
    if isinstance(labels, str | os.PathLike):
        labels = _existing(labels)
    # With a table of labels, --label-column speaks of that table and not of the source.
    own = settings if labels is None else replace(settings, label_column=None, task=None)
    try:
        found = _list(data, own)
        if isinstance(found, Tree):
            return _list_images(found, labels, settings)
        return found if labels is None else _relabel(found, labels, settings)
    except OSError as error:
        raise Error(f"Cannot read {error.filename}: {reason(error)}. Check the path.") from None


def _list(data: Any, settings: Settings) -> Listing | Tree:
    """A tree of image files is left to be labelled."""
    if isinstance(data, str | os.PathLike):
        if isinstance(data, str) and data in BUILT_IN and not Path(data).exists():
            return BUILT_IN[data](settings)
        return _list_path(_existing(data), settings)
    if isinstance(data, tuple) and len(data) == 2 and _is_items_and_labels(data, settings):
        return list_source(data[0], data[1], settings)
    if listing := _first(reader.value(data, settings) for reader in READERS):
        return listing
    raise Error(
        f"Cannot read data from {type(data).__name__}. Give a path, an array, a tensor or a "
        "torch Dataset."
    )


def _list_path(path: Path, settings: Settings) -> Listing | Tree:
    if path.is_dir():
        return _list_tree(walk(path), settings)
    if not path.is_file():
        raise Error(f"{path} is a pipe or a device. Save the data to a file first.")
    if path.name.lower().endswith(ARCHIVE_SUFFIXES):
        return _list_tree(list_archive(path, settings.limits), settings)
    if listing := _first(r.file(path, settings) for r in READERS if r.claims(path)):
        return listing
    known = "; ".join(reader.name for reader in READERS if reader.name)
    raise Error(f"{path}: cannot read this kind of file. Give one of: {known}.")


def _list_tree(tree: Tree, settings: Settings) -> Listing | Tree:
    has_metadata = any("metadata." in file for file in tree.others)
    if len(tree.images) > (0 if has_metadata else _ILLUSTRATIONS):
        return tree
    return _first(reader.folder(tree, settings) for reader in READERS) or tree


def _list_images(tree: Tree, labels: Any, settings: Settings) -> Listing:
    if isinstance(labels, Path) and tree.images and (found := given_apart(tree, labels, settings)):
        return found
    if labels is not None and (not isinstance(labels, Path) or _holds_arrays(labels)):
        raise Error(
            f"{tree.name}: a list of labels cannot be matched to files safely. Give --labels "
            "a table with a column of file names."
        )
    if not tree.images:
        seen = f" (it has {tree.others[0]}; name a file to read it)" if tree.others else ""
        raise Error(
            f"{tree.name} holds no images{seen}. Expected {tree.where('CLASS/picture.jpg')} "
            "and so on."
        )
    table = None if labels is None else read_table(labels, str(labels), settings)
    listing = _first(reader.images(tree, table, settings) for reader in READERS)
    assert listing is not None  # the last reader of images takes any
    return listing


def _first(answers: Iterable[Listing | None]) -> Listing | None:
    return next(filter(None, answers), None)


def _relabel(listing: Listing, labels: Any, settings: Settings) -> Listing:
    where = f"{labels} (for {listing.name})" if isinstance(labels, Path) else listing.name
    if isinstance(labels, Path) and not _holds_arrays(labels):
        return _label_by_table(listing, labels, settings)
    if isinstance(labels, Path) and idx.READER.claims(labels):
        labels = idx.read_idx(labels, str(labels), settings.limits)
    elif isinstance(labels, Path):
        arrays = array_files.read_arrays(labels, settings.limits)
        keys = [key for key in (*LABELS, *REGIONS) if key in arrays]
        keys = keys or (list(arrays) if len(arrays) == 1 else [])
        if not keys:
            raise Error(f"{labels} has no array named y. Store the labels under that name.")
        labels = arrays[keys[0]]
    targets = encode_targets(labels, listing.count, where, None, settings.task)
    return replace(listing, labels=targets)


def _label_by_table(listing: Listing, path: Path, settings: Settings) -> Listing:
    table = read_table(path, str(path), settings, spaces=False)
    body = by_position(table, listing.count, settings)
    if (labelled := body.labels(settings)) is None:
        raise unclear_labels(table.where, body.names)
    labels, origin = labelled
    return replace(
        listing,
        labels=labels_from(labels, table.where),
        columns={**listing.columns, **body.columns()},
        notes=(*listing.notes, *table.notes, origin),
    )


def _holds_arrays(path: Path) -> bool:
    return array_files.READER.claims(path) or idx.READER.claims(path)


def _is_items_and_labels(pair: tuple[Any, ...], settings: Settings) -> bool:
    first, second = pair
    lead = next(iter(first), 0) if isinstance(first, list) else first
    if second is None or settings.task or (isinstance(second, list | tuple) and np.ndim(lead) > 1):
        return True
    axes = getattr(first, "ndim", 3 if isinstance(first, list) else 0)
    labels = as_array(second, "the labels")
    if axes != labels.ndim:
        return axes > labels.ndim > 0
    if axes < 2:
        return axes == 1 and labels.dtype.kind != "f"
    if axes == 2:  # one-hot rows
        return len(first) == len(labels) and first.shape != labels.shape
    return len(first) == len(labels) > 4 and np.shape(first[0])[-1] > 4  # masks


def _existing(name: str | os.PathLike[str]) -> Path:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (this one never raises)
    if os.fspath(name) and os.path.exists(path):  # noqa: PTH110 (nor does this)
        return path
    nearby = []
    with suppress(OSError, ValueError):
        nearby = [other.name for other in path.parent.iterdir()]
    nearest = difflib.get_close_matches(path.name, [*nearby, *BUILT_IN], n=1, cutoff=0.8)
    if len(path.name) > _LONGEST_NAME:
        raise Error(f"{os.fspath(name)[:60]}…: the name is too long for a file. Check the path.")
    way_out = f"Did you mean {nearest[0]!r}?" if nearest else "Check the path."
    raise Error(f"{os.fspath(name) or repr('')}: no such file or folder. {way_out}")
