"""IDX files, as MNIST and its relatives come."""

import functools
import math
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np

from orbitwise._core.errors import Error
from orbitwise._io.archives import unpacked
from orbitwise._io.faults import parsing
from orbitwise._io.formats.arrays import list_arrays
from orbitwise._io.listing import Listing, Reader, Split
from orbitwise._io.options import Limits, Settings
from orbitwise._io.splits import TEST, TRAIN, in_order_of_use, role_in
from orbitwise._io.trees import Content, Tree, base_name, beside

_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}


def _list_file(path: Path, settings: Settings) -> Listing:
    return _list(beside(path, *_label_names(path.name)), path.name, settings)


def _list_folder(tree: Tree, settings: Settings) -> Listing | None:
    """The training and test sets, at any depth: torchvision keeps them in ``MNIST/raw``."""
    files = [f for f in tree.others if READER.claims(Path(f)) and "images" in base_name(f)]
    files = [f for f in files if not f.endswith(".gz") or f[:-3] not in files]
    if not files:
        return None
    splits = {role_in(base_name(file)) or TRAIN: file for file in files}
    if len(splits) < len(files):
        raise Error(f"{tree.name} holds several sets of IDX images, as {files[0]}. Name one file.")
    train, *tests = (splits[role] for role in in_order_of_use(splits))
    held_out = (Split(file, TEST, functools.partial(_list, tree, file, settings)) for file in tests)
    return replace(_list(tree, train, settings), name=tree.name, tests=tuple(held_out))


def read_idx(content: Content, where: str, limits: Limits) -> np.ndarray:
    with parsing(where), unpacked(content, where, limits) as stream:
        zero, code, axes = struct.unpack(">HBB", stream.read(4))
        if zero or code not in _TYPES or not axes:
            raise Error(f"{where} does not start as an IDX file does. Check the path.")
        shape, dtype = struct.unpack(f">{axes}I", stream.read(4 * axes)), np.dtype(_TYPES[code])
        promised = math.prod(shape) * dtype.itemsize
        limits.check_memory(where, min(promised, 2**80))
        if len(values := stream.read(promised + 1)) != promised:
            raise Error(
                f"{where} does not hold the {promised:,} bytes of values that its header "
                "promises. Download it again."
            )
        array = np.frombuffer(values, dtype).reshape(shape)
    return array.astype(dtype.newbyteorder("="), copy=False)


def _list(tree: Tree, images: str, settings: Settings) -> Listing:
    labels = [name for name in _label_names(images) if name in tree.others]
    arrays = {
        key: read_idx(tree.content(file), tree.where(file), settings.limits)
        for key, file in zip("xy", [images, *labels], strict=False)
    }
    reading = f"the IDX file {images}, " + (f"labelled by {labels[0]}" if labels else "alone")
    return replace(list_arrays(arrays, tree.where(images), settings), reading=reading)


def _label_names(images: str) -> list[str]:
    name = base_name(images)
    labels = name.replace("images", "labels").replace("idx3", "idx1").removesuffix(".gz")
    path = images.removesuffix(name) + labels
    return [path, f"{path}.gz"] if "images" in name else []


READER = Reader(
    "an IDX file", r".*(idx\d-\w+|\.idx\d?)(\.gz)?", _list_file, _list_folder, beside=_label_names
)
