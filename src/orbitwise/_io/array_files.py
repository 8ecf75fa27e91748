"""Files of arrays: NumPy's, torch's and IDX. None is ever unpickled freely."""

from __future__ import annotations

import gzip
import math
import pickle
import struct
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import torch

from orbitwise._core.errors import Error

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
_NPZ_KEYS = ("x", "y", "classes", "groups", "x_test", "y_test")


def is_idx(path: Path) -> bool:
    return "idx" in path.name.lower() and path.suffix.lower() not in (".npy", ".npz", ".pt", ".pth")


def read_arrays(path: Path) -> dict[str, Any]:
    """The file's arrays by name. A lone array is named ``x``."""
    readers = {".npy": _read_numpy, ".npz": _read_numpy, ".pt": _read_torch, ".pth": _read_torch}
    reader = _read_idx if is_idx(path) else readers.get(path.suffix.lower())
    if reader is None:
        raise Error(
            f"{path}: cannot read this kind of file. Give a folder of class folders, or an "
            ".npz, .npy, .pt or IDX file."
        )
    try:
        return reader(path)
    except Error:
        raise
    except (OSError, EOFError, ValueError, struct.error, zipfile.BadZipFile, zlib.error) as error:
        raise Error(f"{path} cannot be read: {error}. Check that it is whole.") from None


def read_idx_pair(images: Path, test_images: Path | None = None) -> dict[str, Any]:
    """IDX items, with the labels that lie beside them under the usual name."""
    arrays = {}
    for path, ending in ((images, ""), (test_images, "_test")):
        if path is not None:
            arrays[f"x{ending}"] = read_arrays(path)["x"]
            labels = path.with_name(path.name.replace("images", "labels").replace("idx3", "idx1"))
            if labels != path and labels.exists():
                arrays[f"y{ending}"] = read_arrays(labels)["x"]
    return arrays


def find_idx_images(folder: Path) -> tuple[Path, Path | None] | None:
    """The training and test images of a folder laid out as MNIST is."""
    found = sorted(path for path in folder.glob("*images*idx3*") if path.is_file())
    train = [path for path in found if "train" in path.name]
    test = [path for path in found if "t10k" in path.name or "test" in path.name]
    if not found:
        return None
    if len({path.name.removesuffix(".gz") for path in train or found}) > 1:
        raise Error(f"{folder} holds several sets of IDX images. Name one file.")
    return (train[0], next(iter(test), None)) if train else (found[0], None)


def _read_numpy(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        if not file.read(6).startswith((b"\x93NUMPY", b"PK")):
            raise Error(f"{path} is not a NumPy file. Write it with numpy.save or numpy.savez.")
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"x": loaded}
        with loaded:
            wanted = [key for key in loaded if key in _NPZ_KEYS or "x" not in loaded]
            return {key: loaded[key] for key in wanted}
    except ValueError as error:
        if "object" not in str(error).lower():
            raise
        raise Error(
            f"{path} holds Python objects, which only unpickling could read. Save numbers as "
            "numbers, and text with .astype(str)."
        ) from None


def _read_torch(path: Path) -> dict[str, Any]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            loaded = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, KeyError, IndexError):
        raise Error(
            f"{path} is damaged, or holds more than tensors and would need unpickling. "
            "Save it as torch.save({'x': x, 'y': y}, path)."
        ) from None
    if isinstance(loaded, dict):
        return loaded
    if isinstance(loaded, list | tuple) and len(loaded) == 2:
        return {"x": loaded[0], "y": loaded[1]}
    return {"x": loaded}


def _read_idx(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        packed = file.read(2) == b"\x1f\x8b"
    with gzip.open(path) if packed else path.open("rb") as stream:
        zero, code, axes = struct.unpack(">HBB", stream.read(4))
        if zero or code not in _IDX_TYPES or not axes:
            raise Error(f"{path} does not start as an IDX file does. Check the path.")
        shape = struct.unpack(f">{axes}I", stream.read(4 * axes))
        content = stream.read()
    dtype = np.dtype(_IDX_TYPES[code])
    if len(content) != (promised := math.prod(shape) * dtype.itemsize):
        raise Error(
            f"{path} holds {len(content):,} bytes of values, and its header promises "
            f"{promised:,}. Download it again."
        )
    values = np.frombuffer(content, dtype).reshape(shape)
    return {"x": values.astype(dtype.newbyteorder("="), copy=False)}
