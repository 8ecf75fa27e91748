"""What a source holds, known before any item is decoded."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from orbitwise._core.dataset import Rows, Skipped, Stored
from orbitwise._core.randomness import Keys
from orbitwise._io.labels import Labels
from orbitwise._io.options import Settings
from orbitwise._io.resizing import Sizing
from orbitwise._io.values import Scale

Columns = Mapping[str, Callable[[], Any]]
"""By name, ways to get one value per item."""


@dataclass(frozen=True)
class Decoding:
    sizing: Sizing
    settings: Settings
    like: Scale | None = None
    """The training set's scale, when this is its test set."""


@dataclass(frozen=True, kw_only=True)
class Items:
    """Decoded items, laid out as ``Dataset.x`` is."""

    x: Tensor
    stored: Stored | None
    has_views: bool = False
    notes: tuple[str, ...] = ()
    failed: Mapping[int, Skipped] = field(default_factory=dict)
    """What is missing from ``x``, by its place among the rows that were asked for."""


@dataclass(frozen=True, kw_only=True)
class Listing:
    name: str
    count: int
    read: Callable[[Rows, Decoding], Items]
    keys: Callable[[], Keys]
    """What the sample is drawn by. It does not depend on the order of the items."""
    labels: Labels | None = None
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
    test: Callable[[], Listing] | None = None
