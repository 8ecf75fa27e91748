"""The account of the data that every result carries."""

from dataclasses import dataclass

import numpy as np
from typing_extensions import Self

from orbitwise._core.dataset import Dataset, Skipped
from orbitwise._core.result import Record


class Guess(str):
    """A note on a choice that the data left open, with the flag that overrides the choice."""

    flag: str

    def __new__(cls, text: str, flag: str = "") -> Self:
        note = super().__new__(cls, text)
        note.flag = flag
        return note

    @property
    def line(self) -> str:
        """As results print it."""
        return str(self) if self.flag in self else f"{self} ({self.flag} overrides this)"


class Doubt(str):
    """A note that the data may have been misread. Results show it as a warning."""


@dataclass(frozen=True, kw_only=True)
class StatedGuess(Record):
    """A guess that was made in reading."""

    text: str
    flag: str
    """What overrides it, such as ``--task detection``."""


@dataclass(frozen=True, eq=False, kw_only=True)
class DataSummary(Record):
    """The items that a result is about."""

    source: str
    kind: str
    """``image`` or ``signal``."""
    items: int
    """How many items were used."""
    total: int
    """How many items the input holds."""
    classes: tuple[str, ...]
    counts: tuple[int, ...]
    """Items used, per class. With tags, masks or boxes, the items that hold each."""
    shape: tuple[int, ...]
    """One item as analysed: C×H×W or C×L."""
    views: int
    """Pre-rendered views per item; 0 if there are none."""
    seed: int
    rows: np.ndarray
    """The input's rows that were used, ascending."""
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...]
    """Every decision taken in reading, with the guesses first."""
    groups: int | None = None
    """How many groups of related items were used, if any were given."""
    task: str = "classification"
    """``classification``, or the kind of target, such as ``regression`` or ``detection``."""
    assumed: tuple[StatedGuess, ...] = ()
    """The notes that are guesses, each with the flag that overrides it."""
    warnings: tuple[str, ...] = ()
    """Signs that the data was misread."""
    objects: dict[str, int] | None = None
    """For boxes and keypoints: how many objects of each class the items hold."""
    visible: float | None = None
    """The share of the objects, or of the masks' connected regions, that are at least 3 pixels
    across as ``rank`` or ``check`` analysed them. It is estimated from up to 100 images."""


def summarise(data: Dataset, seed: int) -> DataSummary:
    counts = [] if data.y is None else data.y.bincount(minlength=len(data.classes)).tolist()
    objects = None
    if data.targets is not None:
        objects = data.targets.count_objects(data.classes)
        counts = data.targets.presence(len(data.classes)).sum(0).tolist()
    guesses = [note for note in data.notes if isinstance(note, Guess)]
    facts = [note for note in data.notes if not isinstance(note, Guess | Doubt)]
    return DataSummary(
        source=data.source,
        kind=data.form.kind,
        items=len(data),
        total=data.total,
        classes=data.classes,
        counts=tuple(counts),
        shape=data.form.shape,
        views=data.form.views,
        seed=int(seed),
        rows=np.sort(data.rows),
        skipped=data.skipped,
        notes=(*(guess.line for guess in guesses), *facts),
        groups=None if data.groups is None else len(np.unique(data.groups)),
        task=data.task,
        assumed=tuple(StatedGuess(text=str(guess), flag=guess.flag) for guess in guesses),
        objects=objects,
        warnings=tuple(str(note) for note in data.notes if isinstance(note, Doubt)),
    )
