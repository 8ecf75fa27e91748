"""Versioned files of JSON plus arrays, written atomically. Nothing is pickled."""

import json
import os
import secrets
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from orbitwise._core.errors import Error

PathLike = str | os.PathLike[str]

_HEADER_KEY = "orbitwise"


def check_destinations(paths: Sequence[PathLike], inputs: Collection[object]) -> None:
    for number, path in enumerate(paths):
        check_destination(path, inputs)
        if any(Path(path).resolve() == Path(other).resolve() for other in paths[:number]):
            raise Error(f"Two outputs are both named {path}. Rename one.")


def check_destination(path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any long work, a file that could not or must not be written."""
    target = Path(path)
    if target.is_dir():
        raise Error(f"Cannot write {target}: it is a folder. Name a file.")
    if not target.parent.is_dir():
        raise Error(f"Cannot write {target}: there is no folder {target.parent}. Create it first.")
    sources = [Path(source) for source in inputs if isinstance(source, str | os.PathLike)]
    if target.exists() and any(os.path.exists(s) and target.samefile(s) for s in sources):  # noqa: PTH110
        raise Error(f"Will not write {target}: it is one of the inputs. Choose another path.")


def write_atomically(path: PathLike, content: bytes) -> None:
    """Either the whole content appears at ``path``, or what was there stays."""
    target = Path(path)
    partial = target.parent / f".{secrets.token_hex(8)}.partial"
    try:
        try:
            with partial.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise Error(f"Cannot write {target}: {error.strerror}. Choose another path.") from None


def write_document(
    path: PathLike, kind: str, version: int, body: Any, arrays: Mapping[str, np.ndarray]
) -> None:
    """One safetensors file, whose header holds the JSON."""
    header = json.dumps({"kind": kind, "version": version, "body": body}, allow_nan=False)
    packed = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_atomically(path, safetensors.numpy.save(packed, metadata={_HEADER_KEY: header}))


def read_document(path: PathLike, kind: str, newest: int) -> tuple[Any, dict[str, np.ndarray]]:
    """The JSON and the arrays of a file of this kind, in format ``newest`` or an older one."""
    body = read_header(path, kind, newest)
    try:
        return body, safetensors.numpy.load_file(os.fspath(path))
    except (OSError, TypeError, safetensors.SafetensorError):
        raise _damaged(path) from None


def read_header(path: PathLike, kind: str, newest: int) -> Any:
    """The JSON alone."""
    if not Path(path).is_file():
        raise Error(f"{path}: no such file. Check the path.")
    try:
        with safetensors.safe_open(os.fspath(path), framework="numpy") as file:
            header = json.loads(file.metadata()[_HEADER_KEY])
        found, version, body = header["kind"], int(header["version"]), header["body"]
    except (OSError, KeyError, TypeError, ValueError, safetensors.SafetensorError):
        raise _damaged(path) from None
    if found != kind:
        raise Error(f"{path} holds a {found}, not a {kind}. Open it as a {found}.")
    if version > newest:
        raise Error(
            f"{path} has format {version}, and this release reads up to {newest}. "
            "Upgrade orbitwise."
        )
    return body


def _damaged(path: PathLike) -> Error:
    return Error(f"{path} is damaged, or orbitwise did not write it. Check the path.")
