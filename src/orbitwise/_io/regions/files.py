"""What every format's reader is given, and what it gives back."""

import gc
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from xml.etree import ElementTree

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._io.faults import parsing
from orbitwise._io.folders.pairing import ImageIndex
from orbitwise._io.listing import ORPHAN
from orbitwise._io.options import Settings
from orbitwise._io.tables.rows import read_text
from orbitwise._io.targets.annotations import Annotations
from orbitwise._io.trees import Tree, stem_of

_MOST_SNIFFED = 16
_BYTES_IN_MEMORY = 4  # per byte of JSON or XML, at the least


@dataclass(frozen=True)
class Annotated:
    """The images that one format's files annotate."""

    format: str
    task: str
    images: Collection[str]
    list: Callable[[Sequence[str]], Annotations]
    """The targets of some of those images."""
    roles: Mapping[str, str | None] = field(default_factory=dict)
    """Each image's split, where the format says."""
    skipped: Sequence[Skipped] = ()
    notes: tuple[str, ...] = ()
    classes: Sequence[str] = ()
    """As far as they are known before any image is read."""


class AnnotationFiles:
    """A tree of images, with ways to find and parse the other files in it."""

    def __init__(self, tree: Tree, settings: Settings) -> None:
        self.tree, self.settings, self.index = tree, settings, ImageIndex(tree.images)
        self.notes: list[str] = []
        """Guesses that were made in parsing."""

    def ending(self, *suffixes: str) -> list[str]:
        return [file for file in self.tree.others if file.lower().endswith(suffixes)]

    def for_the_set(self, suffix: str, start: str) -> list[str]:
        """The files that begin as the pattern says, of those that are named after no image."""
        files = self.ending(suffix)
        if len(files) > _MOST_SNIFFED:
            files = [file for file in files if stem_of(file) not in self._stems]
        return [file for file, head in self.tree.heads(files) if re.search(start, head)]

    def any_begins(self, files: Sequence[str], start: str) -> bool:
        """Judged by a few, since there is a file for each image."""
        heads = self.tree.heads(files[:: len(files) // _MOST_SNIFFED + 1])
        return any(re.search(start, head) for _, head in heads)

    def texts(self, files: Sequence[str]) -> Iterator[tuple[str, str]]:
        """Lists that people type or save from a spreadsheet, with any line ends."""
        for file, content in self.tree.read(files):
            yield file, "\n".join(self._text(file, content).splitlines())

    def documents(self, files: Sequence[str]) -> Iterator[tuple[str, Any]]:
        """Parsed JSON or XML. An empty file, as a failed save leaves, is passed over."""
        for file, content in self.tree.read(files):
            where = self.tree.where(file)
            self.settings.limits.check_memory(where, len(content) * _BYTES_IN_MEMORY)
            text = self._text(file, content)
            del content  # one file may be half of the memory
            if text and not text.isspace():
                with parsing(where, "Repair it, or export it again."):
                    document = _xml(text) if file.lower().endswith(".xml") else json.loads(text)
                del text
                yield file, document

    def _text(self, file: str, content: bytes) -> str:
        if self.settings.encoding is None and b"\0" not in content:
            try:  # what these formats prescribe
                return content.decode("utf-8-sig").rstrip("\x1a")
            except UnicodeError:
                pass
        text, notes = read_text(content, self.tree.where(file), self.settings)
        self.notes += notes
        return text

    @cached_property
    def _stems(self) -> set[str]:
        return set(map(stem_of, self.tree.images))


class WrongTask(Error):
    """The files lack what ``--task`` asks for. Another format beside them may have it."""


@contextmanager
def without_collecting() -> Iterator[None]:
    """Python's collector would walk a large file's records again and again, and find nothing."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if not gc.get_freeze_count():  # this makes them old at once, which spares two more walks
            gc.freeze()
            gc.unfreeze()
        if was_on:
            gc.enable()


def orphans(files: Iterable[str]) -> list[Skipped]:
    return [Skipped(file, ORPHAN) for file in files]


def _xml(text: str) -> ElementTree.Element:
    if "<!ENTITY" in text:  # no labelling tool writes one, and they can expand without bound
        raise ValueError("it declares XML entities")
    return ElementTree.fromstring(text.strip())
