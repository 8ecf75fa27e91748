"""Versioned files of JSON plus arrays, written atomically. Nothing is pickled."""

import errno
import json
import os
import secrets
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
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
        if _followed(path) in map(_followed, paths[:number]) and not _is_stream(path):
            raise Error(f"Two outputs are both named {path}. Rename one.")


def check_destination(path: PathLike, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any long work, a file that could not or must not be written."""
    target = Path(path)
    sources = [source for source in inputs if isinstance(source, str | os.PathLike)]
    with _writing(target):
        if _is_stream(target):
            if target.is_dir():
                raise Error(f"Cannot write {target}: it is a folder. Name a file.")
            if not os.access(target, os.W_OK):  # opening a FIFO would end its reader's input
                raise OSError(errno.EACCES, os.strerror(errno.EACCES))
            return
        if not (folder := _followed(target).parent).is_dir():
            missing = folder if target.is_symlink() else target.parent
            raise Error(f"Cannot write {target}: there is no folder {missing}. Create it first.")
        if any(_is_same(target, source) for source in sources):
            raise Error(f"Will not write {target}: it is one of the inputs. Choose another path.")
        _try_writing_in(folder)


def check_folder(path: PathLike, flag: str) -> None:
    """Refuse a folder that could not be made or written in. It is not made yet."""
    folder = Path(path).absolute()
    try:
        _try_writing_in(next(f for f in (folder, *folder.parents) if _mode(f) is not None))
    except OSError as error:
        raise Error(f"Cannot write in {path}: {error.strerror}. Change {flag}.") from None


def write_atomically(path: PathLike, content: bytes) -> None:
    """Either the whole content appears at ``path``, or what was there stays.

    A link stays a link. A pipe or a device holds nothing to keep, and is written to directly.
    """
    with _writing(path):
        if _is_stream(path):
            with suppress(BrokenPipeError):  # its reader has all that it wants
                Path(path).write_bytes(content)
            return
        target = _followed(path)
        partial = _partial_in(target.parent)
        try:
            with partial.open("xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}. Choose another path.") from None


def _mode(path: PathLike) -> int | None:
    try:
        return Path(path).stat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None


def _is_stream(path: PathLike) -> bool:
    return (mode := _mode(path)) is not None and not stat.S_ISREG(mode)


def _followed(path: PathLike) -> Path:
    return Path(os.path.realpath(path))


def _is_same(first: PathLike, second: PathLike) -> bool:
    try:
        return Path(first).samefile(os.path.expanduser(second))  # noqa: PTH111 (it never raises)
    except OSError:  # one is not there yet, such as the model that a run will write
        return _followed(first) == _followed(second)


def _partial_in(folder: Path) -> Path:
    return folder / f".{secrets.token_hex(8)}.partial"


def _try_writing_in(folder: Path) -> None:
    """Permission bits do not tell of read-only mounts, access lists or quotas."""
    trial = _partial_in(folder)
    trial.touch(exist_ok=False)
    trial.unlink()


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
    if not os.path.isfile(path):  # noqa: PTH113 (this one takes a name that is too long)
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
