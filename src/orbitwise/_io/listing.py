"""What a source holds, known before any item is decoded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from orbitwise._core.dataset import Rows, Skipped
from orbitwise._core.randomness import Keys
from orbitwise._io.labels import Labels
from orbitwise._io.resizing import Sizing


@dataclass(frozen=True)
class Items:
    """Decoded items, laid out as ``Dataset.x`` is."""

    x: Tensor
    has_views: bool = False
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Listing:
    name: str
    count: int
    read: Callable[[Rows, Sizing], Items]
    keys: Callable[[], Keys]
    """What the sample is drawn by. It does not depend on the order of the items."""
    labels: Labels | None = None
    groups: Rows | None = None
    files: tuple[str, ...] | None = None
    rows: Rows | None = None
    """The items' rows in the original input, if this is itself a sample."""
    total: int | None = None
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    test: Callable[[], Listing] | None = None
