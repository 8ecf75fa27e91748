"""CIFAR's batches: the binary ones, and the Python ones that torchvision's cache holds."""

import pickletools
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from orbitwise._core.errors import Error
from orbitwise._io.faults import parsing
from orbitwise._io.formats.arrays import list_arrays
from orbitwise._io.listing import Listing, Reader, Split
from orbitwise._io.options import Settings
from orbitwise._io.splits import TEST
from orbitwise._io.trees import Tree, base_name, beside, open_content

_SHAPE, _PIXELS = (3, 32, 32), 3072
_TRAIN, _TEST = r"(data_batch_\d|train)(\.bin)?", r"(test_batch|test)(\.bin)?"
_NAME_FILES = ("batches.meta.txt", "fine_label_names.txt", "batches.meta", "meta")
_BOOKKEEPING = ("BINPUT", "LONG_BINPUT", "PUT", "MEMOIZE", "FRAME")


def _list_file(path: Path, settings: Settings) -> Listing:
    return _list(beside(path, *_NAME_FILES), [path.name], str(path), settings)


def _list_folder(tree: Tree, settings: Settings) -> Listing | None:
    train = [file for file in tree.others if re.fullmatch(_TRAIN, base_name(file))]
    if not train:
        return None
    folders = sorted({file.rpartition("/")[0] for file in train})
    if len(folders) > 1:
        raise Error(f"{tree.name} holds several sets of batches: {', '.join(folders)}. Name one.")
    if folders[0]:
        return _list_folder(tree.under(folders[0]), settings)
    tests = [file for file in tree.others if re.fullmatch(_TEST, file)][:1]
    test = Split(TEST, TEST, lambda: _list(tree, tests, tree.where(tests[0]), settings))
    return replace(_list(tree, train, tree.name, settings), tests=(test,) if tests else ())


def _list(tree: Tree, files: Sequence[str], name: str, settings: Settings) -> Listing:
    batches = [_batch(_bytes(tree, file, settings), file, tree.where(file)) for file in files]
    x, y = (np.concatenate(arrays) for arrays in zip(*batches, strict=True))
    arrays = {"x": x.reshape(-1, *_SHAPE), "y": y, "classes": _class_names(tree, settings)}
    listing = list_arrays(arrays, name, replace(settings, layout="NCHW"))
    return replace(listing, reading="CIFAR batches")


def _bytes(tree: Tree, file: str, settings: Settings) -> bytes:
    with parsing(tree.where(file)), open_content(tree.content(file)) as stream:
        settings.limits.check_memory(tree.where(file), stream.seek(0, 2))
        stream.seek(0)
        return stream.read()


def _batch(content: bytes, file: str, where: str) -> tuple[np.ndarray, np.ndarray]:
    if file.endswith(".bin"):
        # The 100-class files put a coarse label before the fine one.
        record = _PIXELS + (1 if "batch" in file else 2)
        if content and len(content) % record == 0:
            records = np.frombuffer(content, np.uint8).reshape(-1, record)
            return records[:, -_PIXELS:], records[:, -_PIXELS - 1]
    else:
        with parsing(where):
            tokens = _tokens(content)
            labels = np.array(_list_after(tokens, ("labels", "fine_labels")), np.int64)
            pixels = max((value for _, value in tokens if isinstance(value, str)), key=len)
            if len(pixels) == len(labels) * _PIXELS:
                return np.frombuffer(pixels.encode("latin-1"), "u1").reshape(-1, _PIXELS), labels
    raise Error(f"{where} does not hold whole CIFAR records. Download it again.")


def _class_names(tree: Tree, settings: Settings) -> list[str] | None:
    file = next((name for name in _NAME_FILES if name in tree.others), None)
    if file is None:
        return None
    content = _bytes(tree, file, settings)
    with parsing(tree.where(file)):
        if file.endswith(".txt"):
            return content.decode().split() or None
        return _list_after(_tokens(content), ("label_names", "fine_label_names")) or None


def _tokens(content: bytes) -> list[tuple[str, Any]]:
    """A pickle's instructions as data. They are scanned for literals, and never carried out."""
    return [
        (op.name, value.decode("latin-1") if isinstance(value, bytes) else value)
        for op, value, _ in pickletools.genops(content)
        if op.name not in _BOOKKEEPING
    ]


def _list_after(tokens: Sequence[tuple[str, Any]], keys: Sequence[str]) -> list[Any]:
    """The literals in the list under one of these keys. A long list is stored in several runs."""
    start = next((i for i, (_, value) in enumerate(tokens) if value in keys), len(tokens))
    values: list[Any] = []
    run: list[Any] = []
    for name, value in tokens[start + 2 :]:
        if name in ("APPEND", "APPENDS"):
            values += run
            run = []
        elif value is not None:
            run.append(value)
        elif name != "MARK":
            break
    return values


READER = Reader(
    "a CIFAR batch", f"{_TRAIN}|{_TEST}", _list_file, _list_folder, beside=lambda _: _NAME_FILES
)
