"""The interface of a format: a reader gives a listing, before any item is decoded."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from orbitwise._core.dataset import Rows, Skipped, Stored
from orbitwise._core.randomness import Keys
from orbitwise._io.images.planes import Frame, Sizing
from orbitwise._io.labels import Labels
from orbitwise._io.options import Settings
from orbitwise._io.tables.rows import Table
from orbitwise._io.targets.annotations import Annotations
from orbitwise._io.trees import Tree
from orbitwise._io.values import ValueScale

ORPHAN = "its image is missing"
DOUBLE = "its image has another annotation"
"""How the reasons for skipping such annotations begin. ``inspect`` counts them."""

Columns = Mapping[str, Callable[[], Any]]
"""By name, ways to get one value per item."""


@dataclass(frozen=True)
class Decoding:
    sizing: Sizing
    settings: Settings
    like: ValueScale | None = None
    """The training set's scale, when this is its test set."""
    length: int | None = None
    """The length of the training signals, when this is their test set."""
    was_stretched: bool = False
    """Whether those had unequal lengths."""


@dataclass(frozen=True, kw_only=True)
class DecodedItems:
    """Decoded items, laid out as ``Dataset.x`` is."""

    x: Tensor
    stored: Stored | None
    has_views: bool = False
    frames: Sequence[Frame] = ()
    notes: tuple[str, ...] = ()
    failed: Mapping[int, Skipped] = field(default_factory=dict)
    """What is missing from ``x``, by its place among the rows that were asked for."""


@dataclass(frozen=True, kw_only=True)
class Listing:
    name: str
    count: int
    read: Callable[[Rows, Decoding], DecodedItems]
    keys: Callable[[], Keys]
    """What the sample is drawn by. It does not depend on the order of the items."""
    labels: Labels | Annotations | None = None
    groups: Any = None
    """One name or number per item."""
    columns: Columns = field(default_factory=dict)
    """What ``--group`` can name."""
    files: tuple[str, ...] | None = None
    rows: Rows | None = None
    """The items' rows in the original input, if this is itself a sample."""
    total: int | None = None
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    tests: tuple[Split, ...] = ()
    """The splits that could be the test set. The first with labels is."""
    reading: str = ""
    """What the source was taken to be."""
    took_label_column: bool = False
    """Whether the reader has obeyed ``--label-column``, though ``columns`` may not show it."""

    @property
    def classes(self) -> Labels | None:
        """Its labels, if they are one class for each item."""
        return self.labels if isinstance(self.labels, Labels) else None


@dataclass(frozen=True)
class Split:
    name: str
    role: str
    list: Callable[[], Listing]


def _not_mine(*_: object) -> None:
    return None


@dataclass(frozen=True)
class Reader:
    """A format. It fills in the ways that it can be given; each returns None to pass."""

    name: str = ""
    """How the error for an unknown file lists it."""
    pattern: str = ""
    """What the whole name of a lone file must match, in any case."""
    file: Callable[[Path, Settings], Listing | None] = _not_mine
    folder: Callable[[Tree, Settings], Listing | None] = _not_mine
    """A folder or an archive with no images to speak of."""
    images: Callable[[Tree, Table | None, Settings], Listing | None] = _not_mine
    """A folder or an archive of images, with the table that ``--labels`` names."""
    value: Callable[[Any, Settings], Listing | None] = _not_mine
    """An object in Python."""
    beside: Callable[[str], Sequence[str]] = lambda name: ()
    """The names of the files that are read along with a lone file."""

    def claims(self, path: Path) -> bool:
        return re.fullmatch(self.pattern, path.name, re.IGNORECASE | re.DOTALL) is not None
