"""Folders of images, with a folder per class."""

from __future__ import annotations

import os
from pathlib import Path

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.randomness import hash_keys
from orbitwise._io.images import SUFFIXES, read_images
from orbitwise._io.labels import encode_labels, natural_order
from orbitwise._io.listing import Listing

_TRAIN = ("train", "training")
_TEST = ("test", "testing", "val", "valid", "validation")


def list_folder(root: Path) -> Listing:
    """Class folders; split folders of class folders; or images with no labels."""
    folders = {path.name.lower(): path for path in root.iterdir() if path.is_dir()}
    train = next((folders[name] for name in _TRAIN if name in folders), None)
    test = next((folders[name] for name in _TEST if name in folders), None)
    # "train" alone may be a class, beside "car" and "ship".
    only_splits = all(name in _TRAIN + _TEST or _is_hidden(name) for name in folders)
    if train is None or (test is None and not only_splits):
        return _list_classes(root, None)
    return _list_classes(train, test)


def _list_classes(root: Path, test: Path | None) -> Listing:
    files, skipped = _walk(root)
    if not files:
        raise Error(f"{root} holds no images. Expected {root / 'CLASS' / 'picture.jpg'} and so on.")
    in_classes = [file for file in files if "/" in file]
    labels = None
    if in_classes:
        skipped += [Skipped(file, "not in a class folder") for file in files if "/" not in file]
        files = in_classes
        labels = encode_labels([file.partition("/")[0] for file in files], len(files), str(root))
    return Listing(
        name=str(root),
        count=len(files),
        read=lambda rows, sizing: read_images([root / files[row] for row in rows], sizing),
        keys=lambda: hash_keys(map(os.fsencode, files)),
        labels=labels,
        files=tuple(files),
        skipped=tuple(skipped),
        test=None if test is None else lambda: _list_classes(test, None),
    )


def _walk(root: Path) -> tuple[list[str], list[Skipped]]:
    """Image files by relative name, in natural order, and all that was passed over."""
    files: list[str] = []
    skipped: list[Skipped] = []

    def visit(folder: str, prefix: str, above: frozenset[str]) -> None:
        real = os.path.realpath(folder)
        if real in above:
            skipped.append(Skipped(prefix, "a link to a folder above it"))
            return
        with os.scandir(folder) as entries:
            ordered = sorted(entries, key=lambda entry: natural_order(entry.name))
        for entry in ordered:
            name = prefix + entry.name
            if _is_hidden(entry.name):
                skipped.append(Skipped(name, "hidden or made by the system"))
            elif entry.is_dir():
                visit(entry.path, f"{name}/", above | {real})
            elif entry.name[entry.name.rfind(".") :].lower() in SUFFIXES:
                files.append(name)
            else:
                skipped.append(Skipped(name, "not an image"))

    visit(str(root), "", frozenset())
    return files, skipped


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name.upper() == "__MACOSX"
