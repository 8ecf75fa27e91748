"""Named files, wherever they lie. A folder is walked once, and nothing is opened."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._io.faults import reason

HEIC_SUFFIXES = (".heic", ".heif", ".hif")
IMAGE_SUFFIXES = (
    *(".jpg", ".png", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".avif", ".jfif"),
    *(".jpe", ".pbm", ".pgm", ".pnm", ".ppm", *HEIC_SUFFIXES),
)
_HEAD_BYTES = 2**16
HIDDEN = "hidden or made by the system"

Content = Path | bytes
Fetched = Generator[tuple[int, Content | Error], None, None]
"""Each file's place and content, in the order that is cheapest to read."""
Fetch = Callable[[Sequence[str]], Fetched]


@dataclass(frozen=True)
class Tree:
    name: str
    images: Sequence[str]
    """Sorted paths below the root, with ``/`` between folders."""
    others: Sequence[str]
    skipped: Sequence[Skipped]
    fetch: Fetch
    root: str | None = None
    """What stands before each file's path, if they all lie in one folder on disk."""

    @classmethod
    def of(cls, name: str, files: Iterable[str], skipped: list[Skipped], fetch: Fetch) -> Tree:
        images: list[str] = []
        others: list[str] = []
        for file in sorted(files):
            (images if file.lower().endswith(IMAGE_SUFFIXES) else others).append(file)
        return cls(name, images, others, sorted(skipped, key=lambda entry: entry.file), fetch)

    def where(self, file: str) -> str:
        return str(Path(self.name, file))

    def content(self, file: str) -> Content:
        ((_, content),) = self.fetch([file])
        if isinstance(content, Error):
            raise Error(f"{self.where(file)} cannot be read: {content}. Check that it is whole.")
        return content

    def read(self, files: Sequence[str]) -> Iterator[tuple[str, bytes]]:
        """Each file's bytes, in the order that is cheapest to read."""
        if self.root is None:
            for place, content in self.fetch(files) if files else ():
                yield files[place], self._bytes_of(files[place], content)
            return
        for file in files:  # making a Path takes as long as reading a small file
            yield file, self._bytes_of(file, self.root + file)

    def _bytes_of(self, file: str, content: Content | Error | str) -> bytes:
        try:
            if isinstance(content, Error):
                raise content
            if isinstance(content, bytes):
                return content
            with open(content, "rb", buffering=0) as opened:  # noqa: PTH123
                return opened.readall()
        except (Error, OSError) as fault:
            raise Error(
                f"{self.where(file)} cannot be read: {reason(fault)}. Check that it is whole."
            ) from None

    def heads(self, files: Sequence[str]) -> Iterator[tuple[str, str]]:
        """The start of each readable file as rough text, enough to tell what kind it is."""
        heads = {}
        for place, content in self.fetch(files) if files else ():
            if not isinstance(content, Error):
                with suppress(OSError), open_content(content) as file:
                    heads[place] = file.read(_HEAD_BYTES).replace(b"\0", b"")
        return ((files[p], heads[p].decode("utf-8-sig", "ignore")) for p in sorted(heads))

    def under(self, folder: str) -> Tree:
        if not (folder := folder.rstrip("/")):
            return self
        prefix, cut = f"{folder}/", len(folder) + 1
        return Tree(
            self.where(folder),
            [file[cut:] for file in self.images if file.startswith(prefix)],
            [file[cut:] for file in self.others if file.startswith(prefix)],
            [replace(s, file=s.file[cut:]) for s in self.skipped if s.file.startswith(prefix)],
            lambda files: self.fetch([prefix + file for file in files]),
            self.root and self.root + prefix,
        )

    def unused(self) -> list[Skipped]:
        """All but the images."""
        return [*self.skipped, *(Skipped(file, "not an image") for file in self.others)]


def open_content(content: Content) -> IO[bytes]:
    return io.BytesIO(content) if isinstance(content, bytes) else content.open("rb")


def size_of(content: Content) -> int:
    return len(content) if isinstance(content, bytes) else content.stat().st_size


def base_name(file: str) -> str:
    return file.rpartition("/")[2]


def stem_of(file: str) -> str:
    return base_name(file).rpartition(".")[0] or base_name(file)


def is_hidden(name: str) -> bool:
    return name[:1] == "." or name in ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "__pycache__")


def beside(path: Path, *files: str) -> Tree:
    """``path``, and those of the named files that lie in its folder."""
    present = [file for file in {path.name, *files} if os.path.isfile(path.parent / file)]  # noqa: PTH113 (this one never raises)
    return Tree.of(str(path.parent), present, [], _fetch_from(path.parent))


def grafted(tree: Tree, other: Tree) -> tuple[Tree, str]:
    """With the files of a folder on disk, and what stands before their paths."""
    own, theirs = Path(tree.name).resolve(), Path(other.name).resolve()
    is_reachable = tree.root is not None and own.anchor == theirs.anchor
    start = f"{Path(os.path.relpath(theirs, own)).as_posix()}/" if is_reachable else "../labels/"
    start = start.removeprefix("./")

    def fetch(files: Sequence[str]) -> Fetched:
        if not all(file.startswith(start) for file in files):
            return tree.fetch(files)
        return other.fetch([file.removeprefix(start) for file in files])

    both = replace(tree, others=sorted({*tree.others, *(start + file for file in other.others)}))
    return both if is_reachable else replace(both, fetch=fetch, root=None), start


def walk(root: Path) -> Tree:
    files: list[str] = []
    skipped: list[Skipped] = []
    pending = [(str(root), "", frozenset[str]())]
    while pending:
        folder, prefix, above = pending.pop()
        if (real := os.path.realpath(folder)) in above:
            skipped.append(Skipped(prefix, "a link to a folder above it"))
            continue
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    name = entry.name
                    if is_hidden(name):
                        skipped.append(Skipped(prefix + name, HIDDEN))
                    elif entry.is_file():
                        files.append(prefix + name)
                    elif entry.is_dir():
                        pending.append((entry.path, f"{prefix}{name}/", above | {real}))
                    else:
                        skipped.append(Skipped(prefix + name, "a broken link, or not a file"))
        except OSError as fault:
            if prefix == "lost+found/":
                skipped.append(Skipped(prefix, HIDDEN))
                continue
            raise Error(f"Cannot list {folder}: {reason(fault)}. Check its permissions.") from None
    return replace(Tree.of(str(root), files, skipped, _fetch_from(root)), root=f"{root}/")


def _fetch_from(root: Path) -> Fetch:
    return lambda files: ((place, root / file) for place, file in enumerate(files))
