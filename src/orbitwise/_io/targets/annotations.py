"""Targets as they are listed, before the items that they belong to are decoded."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from orbitwise._core.dataset import Rows, Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import Targets
from orbitwise._io.images.planes import Frame, Size
from orbitwise._io.options import Settings

Flags = NDArray[np.bool_]
Target = TypeVar("Target")


@dataclass(frozen=True, kw_only=True)
class TargetRequest:
    """The decoded items that need their targets."""

    rows: Rows
    names: Sequence[str]
    """What a message calls each, or the file that holds its targets."""
    frames: Sequence[Frame]
    """Each image as it was stored. Signals have none."""
    size: Size
    """That of the images in memory."""
    settings: Settings
    like: tuple[str, ...] | None = None
    """The training set's classes, when this is its test set."""

    def each(
        self, place: Callable[[int, Frame], Target]
    ) -> tuple[dict[int, Target], dict[int, Skipped]]:
        """The targets of each row and its image, and the errors, by the rows' places here."""
        found, failed = {}, {}
        for at, (row, frame) in enumerate(zip(self.rows.tolist(), self.frames, strict=True)):
            try:
                found[at] = place(row, frame)
            except Error as fault:
                failed[at] = Skipped(self.names[at], str(fault))
        return found, failed


@dataclass(frozen=True)
class Decoded:
    targets: Targets
    classes: tuple[str, ...]
    notes: tuple[str, ...] = ()
    skipped: tuple[Skipped, ...] = ()
    """Single boxes that were left out."""
    failed: Mapping[int, Skipped] = field(default_factory=dict)
    """What is missing from ``targets``, by its place among the rows that were asked for."""


@dataclass(frozen=True)
class Annotations:
    """What stands in a listing in place of one class for each item."""

    task: str
    read: Callable[[TargetRequest], Decoded]
    holds: Callable[[Rows], Sequence[Iterable[Any]]] | None = None
    """The classes in each of these items, by any numbering, so that a sample can keep rare ones."""
    known: Flags | None = None
    """Which items have a target, if some have none."""
