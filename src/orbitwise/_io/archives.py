"""Zip and tar archives, read in place. Nothing is ever written to disk."""

import bz2
import gzip
import lzma
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._io.faults import parsing, reason
from orbitwise._io.options import Limits
from orbitwise._io.trees import (
    HIDDEN,
    Content,
    Fetch,
    Fetched,
    Tree,
    is_hidden,
    open_content,
    size_of,
)

ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tbz2", ".txz", ".tar.gz", ".tar.bz2", ".tar.xz")

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_UTF8_FLAG, _ENCRYPTED_FLAG = 0x800, 0x1


def list_archive(path: Path, limits: Limits) -> Tree:
    with parsing(path), unpacked(path, str(path), limits) as stream:
        # Tar comes first: one whose last file is a workbook passes for a zip file too.
        if isinstance(stream, _Metered) or tarfile.is_tarfile(stream):
            return _list_tar(path, limits)
        if zipfile.is_zipfile(stream):
            return _list_zip(path, limits)
    raise Error(f"{path} is not a whole zip or tar file. Download or pack it again.")


def zip_members(content: Content, where: str, limits: Limits) -> list[zipfile.ZipInfo]:
    with open_content(content) as file:
        members = zipfile.ZipFile(file).infolist()
    limits.check_expansion(where, size_of(content), sum(member.file_size for member in members))
    return members


def check_zip(content: Content, where: str, limits: Limits) -> bool:
    """Whether this is a zip file inside, which is checked for being unpacked whole."""
    with open_content(content) as file:
        if is_zip := zipfile.is_zipfile(file):
            members = zip_members(content, where, limits)
            limits.check_memory(where, sum(member.file_size for member in members))
    return is_zip


@contextmanager
def unpacked(content: Content, where: str, limits: Limits) -> Iterator[Any]:
    """A stream of the content, decompressed if need be."""
    with open_content(content) as file:
        start = file.read(6)
        file.seek(0)
        unpack = next((way for magic, way in _UNPACKERS.items() if start.startswith(magic)), None)
        packed = size_of(content)
        if unpack is None:
            yield file
        else:
            with unpack(file) as stream:
                yield _Metered(stream, lambda end: limits.check_expansion(where, packed, end))


class _Metered:
    """A stream that checks how far a call would reach, before doing the work."""

    def __init__(self, stream: Any, check: Callable[[int], None]) -> None:
        self._stream, self._check = stream, check
        self.tell, self.seekable = stream.tell, stream.seekable

    def read(self, size: int) -> bytes:
        self._check(self.tell() + size)
        return self._stream.read(max(size, 0))

    def seek(self, position: int) -> int:
        self._check(position)
        return self._stream.seek(position)


def _list_zip(path: Path, limits: Limits) -> Tree:
    listed = zip_members(path, str(path), limits)
    if any(member.flag_bits & _ENCRYPTED_FLAG for member in listed):
        raise Error(f"{path} is protected by a password. Unpack it, and give the folder.")
    named = ((_zip_name(member), member) for member in listed)
    members = {_tidy(name): member for name, member in named if not name.endswith(("/", "\\"))}

    def fetch(files: Sequence[str]) -> Fetched:
        with parsing(path), zipfile.ZipFile(path) as archive:
            for place, file in enumerate(files):
                size = members[file].file_size
                yield place, _take(archive.open, members[file], size, limits)

    return _tree(path, members, [], fetch)


def _list_tar(path: Path, limits: Limits) -> Tree:
    members: dict[str, tarfile.TarInfo] = {}
    skipped = []
    with _open_tar(path, limits) as archive:
        for member in archive:
            name = _tidy(member.name)
            if member.isfile():
                members[name] = member
            elif member.islnk() and _tidy(member.linkname) in members:
                members[name] = members[_tidy(member.linkname)]
            elif not member.isdir():
                skipped.append(Skipped(name, "a link, or not a file"))
        # tarfile takes a damaged or missing header for the end, which would hide later files.
        stream: Any = archive.fileobj
        stream.seek(archive.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise Error(f"{path} is cut short or damaged. Download or pack it again.")
    limits.check_expansion(str(path), size_of(path), sum(m.size for m in set(members.values())))

    def fetch(files: Sequence[str]) -> Fetched:
        # A compressed stream can only go forwards cheaply.
        places = sorted(range(len(files)), key=lambda place: members[files[place]].offset)
        with parsing(path), _open_tar(path, limits) as archive:
            for place in places:
                member = members[files[place]]
                yield place, _take(archive.extractfile, member, member.size, limits)

    return _tree(path, members, skipped, fetch)


@contextmanager
def _open_tar(path: Path, limits: Limits) -> Iterator[tarfile.TarFile]:
    with unpacked(path, str(path), limits) as stream, tarfile.open(None, "r:", stream) as archive:
        yield archive


def _take(opener: Callable[[Any], Any], member: object, size: int, limits: Limits) -> bytes | Error:
    try:
        limits.check_memory("it", size)
        with opener(member) as file:
            return file.read(size)
    except Exception as fault:  # one damaged member leaves the others readable
        return Error(reason(fault))


def _tree(path: Path, names: Iterable[str], skipped: list[Skipped], fetch: Fetch) -> Tree:
    files, hidden = [], set()
    for name in names:
        parts = name.split("/")
        depth = next((i + 1 for i, part in enumerate(parts) if is_hidden(part)), 0)
        if depth:
            hidden.add("/".join(parts[:depth]))
        else:
            files.append(name)
    return Tree.of(str(path), files, [*skipped, *(Skipped(h, HIDDEN) for h in hidden)], fetch)


def _zip_name(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without saying so."""
    if member.flag_bits & _UTF8_FLAG:
        return member.filename
    try:
        return member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _tidy(name: str) -> str:
    return "/".join(part for part in name.replace("\\", "/").split("/") if part not in ("", "."))
