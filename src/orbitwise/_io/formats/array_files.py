"""NumPy's and torch's files. None is ever unpickled freely."""

import math
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from orbitwise._core.errors import Error
from orbitwise._io.archives import check_zip, zip_members
from orbitwise._io.faults import parsing
from orbitwise._io.formats.arrays import find_splits, list_arrays
from orbitwise._io.listing import Listing, Reader
from orbitwise._io.options import Limits, Settings
from orbitwise._io.trees import Tree, stem_of

_MAGIC = np.lib.format.MAGIC_PREFIX


def _list_file(path: Path, settings: Settings) -> Listing:
    return list_arrays(read_arrays(path, settings.limits), str(path), settings)


def _list_folder(tree: Tree, settings: Settings) -> Listing | None:
    """Files such as ``x_train.npy`` and ``y_train.npy``, as if they were one ``.npz``."""
    files = [file for file in tree.others if file.lower().endswith(".npy") and "/" not in file]
    if tree.root is None or not files[1:] or not find_splits(list(map(stem_of, files))):
        return None
    arrays = {stem_of(f): read_arrays(Path(tree.where(f)), settings.limits)["x"] for f in files}
    return list_arrays(arrays, tree.name, settings)


def read_arrays(path: Path, limits: Limits) -> Mapping[str, Any]:
    """The file's arrays by name. A lone array is named ``x``."""
    with parsing(path):
        if path.suffix.lower() in (".pt", ".pth"):
            return _read_torch(path, limits)
        with path.open("rb") as file:
            # An array's values may happen to end as a zip file does.
            if file.read(6) != _MAGIC and zipfile.is_zipfile(file):
                return _Npz(path, limits)
            file.seek(0)
            _promised_bytes(file, path)
        return {"x": np.load(path, mmap_mode="r", allow_pickle=False)}


class _Npz(Mapping[str, np.ndarray]):
    """Unpacks an array only when it is asked for: most commands never need the test set."""

    def __init__(self, path: Path, limits: Limits) -> None:
        self.path, self.limits = path, limits
        members = zip_members(path, str(path), limits)
        self.members = {m.filename[:-4]: m for m in members if m.filename.endswith(".npy")}

    def __iter__(self) -> Iterator[str]:
        return iter(self.members)

    def __len__(self) -> int:
        return len(self.members)

    def __getitem__(self, key: str) -> np.ndarray:
        member, path = self.members[key], self.path
        with parsing(path), zipfile.ZipFile(path) as archive, archive.open(member) as file:
            promised = _promised_bytes(file, path)
            self.limits.check_memory(f"{path} ({key})", promised, "Save it as .npy, read in place")
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False)


def _promised_bytes(file: Any, path: Path) -> int:
    if file.read(6) != _MAGIC:
        raise Error(f"{path} is not a whole NumPy file. Write it with numpy.save or numpy.savez.")
    formats, version = np.lib.format, file.read(2)[:1]
    read = formats.read_array_header_1_0 if version == b"\1" else formats.read_array_header_2_0
    shape, _, dtype = read(file)
    if dtype.hasobject:
        raise Error(
            f"{path} holds Python objects, which only unpickling could read. Save numbers as "
            "numbers, and text with .astype(str)."
        )
    return math.prod(shape) * dtype.itemsize


def _read_torch(path: Path, limits: Limits) -> dict[str, Any]:
    check_zip(path, str(path), limits)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            loaded = torch.load(path, map_location="cpu", weights_only=True)
    except Exception:  # torch's own message advises unpickling
        raise Error(
            f"{path} is damaged, or holds more than tensors and would need unpickling. "
            "Save it as torch.save({'x': x, 'y': y}, path)."
        ) from None
    if isinstance(loaded, dict):
        return loaded
    if isinstance(loaded, list | tuple) and len(loaded) == 2:
        return {"x": loaded[0], "y": loaded[1]}
    return {"x": loaded}


READER = Reader("an .npz, .npy or .pt file", r".*\.(npy|npz|pt|pth)", _list_file, _list_folder)
