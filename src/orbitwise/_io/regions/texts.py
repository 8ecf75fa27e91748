"""Reading many small files of a tree."""

from collections.abc import Iterator, Sequence

from orbitwise._core.errors import Error
from orbitwise._io.options import Settings
from orbitwise._io.tables.rows import read_text
from orbitwise._io.trees import Tree


def bytes_of(tree: Tree, files: Sequence[str]) -> Iterator[tuple[str, bytes]]:
    """In the order that is cheapest to read."""
    for place, content in tree.fetch(files) if files else ():
        if isinstance(content, Error):
            raise Error(f"{tree.where(files[place])} cannot be read: {content}. Is it whole?")
        yield files[place], content if isinstance(content, bytes) else content.read_bytes()


def texts_of(tree: Tree, files: Sequence[str], settings: Settings) -> Iterator[tuple[str, str]]:
    for file, content in bytes_of(tree, files):
        yield file, "\n".join(read_text(content, tree.where(file), settings)[0].splitlines())
