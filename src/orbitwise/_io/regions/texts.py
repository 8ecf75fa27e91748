"""Reading many small text files of a tree."""

from collections.abc import Iterator, Sequence

from orbitwise._core.errors import Error
from orbitwise._io.options import Settings
from orbitwise._io.tables.rows import read_text
from orbitwise._io.trees import Tree


def texts_of(tree: Tree, files: Sequence[str], settings: Settings) -> Iterator[tuple[str, str]]:
    """In the order that is cheapest to read."""
    for place, content in tree.fetch(files) if files else ():
        where = tree.where(files[place])
        if isinstance(content, Error):
            raise Error(f"{where} cannot be read: {content}. Check that it is whole.")
        yield files[place], "\n".join(read_text(content, where, settings)[0].splitlines())
