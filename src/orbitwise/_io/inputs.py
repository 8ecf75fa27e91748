"""Which files belong to the data, so that no output replaces one."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._io.folders.side_tables import TABLE_SUFFIXES, naming_images
from orbitwise._io.formats import READERS
from orbitwise._io.trees import IMAGE_SUFFIXES, Tree, walk


def is_input(path: str | os.PathLike[str], *sources: Any) -> bool:
    """Whether writing ``path`` would replace a file that reading one of the sources may use.

    A source is whatever was given as the data, the labels or the test set. Nothing is decoded,
    and a folder is listed only if ``path`` exists.
    """
    if not os.path.isfile(path):  # noqa: PTH113 (this one never raises)
        return False
    target = Path(path).stat()

    def is_target(file: Path) -> bool:
        with suppress(OSError, ValueError):
            return os.path.samestat(file.stat(), target)
        return False

    for source in map(Path, paths_in(sources)):
        if os.path.isdir(source):  # noqa: PTH112 (nor does this)
            with suppress(Error):  # reading will report it
                tree = walk(source)
                same = (f for f in (*tree.images, *tree.others) if is_target(source / f))
                if any(_may_be_read(tree, file) for file in same):
                    return True
        else:
            beside = (name for r in READERS if r.claims(source) for name in r.beside(source.name))
            if is_target(source) or any(is_target(source.parent / name) for name in beside):
                return True
    return False


def paths_in(source: Any) -> Iterator[str]:
    """The files and folders that a source names, or that it was loaded from."""
    if isinstance(source, str | os.PathLike):
        if os.path.exists(path := os.path.expanduser(source)):  # noqa: PTH110, PTH111
            yield str(Path(path).absolute())
    elif isinstance(source, Dataset):
        yield from source.inputs
    elif isinstance(source, tuple) and len(source) <= 8:  # a longer one holds items or labels
        for part in source:
            yield from paths_in(part)


def _may_be_read(tree: Tree, file: str) -> bool:
    path = Path(file)
    if file.lower().endswith(".json"):  # a policy that an earlier run left there is no data
        return any(naming_images(tree, [file])) or '"images"' in dict(tree.heads([file]))[file]
    if file.lower().endswith((*IMAGE_SUFFIXES, *TABLE_SUFFIXES, ".names", ".xml", ".yaml", ".yml")):
        return True
    return any(reader.claims(path) for reader in READERS) or any(
        path.name in reader.beside(Path(other).name)
        for other in tree.others
        for reader in READERS
        if reader.claims(Path(other))
    )
