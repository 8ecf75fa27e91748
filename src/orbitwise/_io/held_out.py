"""Keeping items apart: those without labels, and a test set, read as its training set was."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, Rows, Skipped
from orbitwise._core.errors import Error
from orbitwise._io.images.planes import Sizing
from orbitwise._io.labels import NO_LABEL, Labels, group_names, unlabelled_note
from orbitwise._io.listing import Decoding, Listing
from orbitwise._io.options import Settings
from orbitwise._io.tables.columns import NO_COLUMN, find_column, no_such_column
from orbitwise._io.targets.annotations import Flags
from orbitwise._io.values import ValueScale
from orbitwise._samples.summary import Guess

_MOST_MISMATCH = 100  # between the two sets' largest values; a forgotten 255 exceeds it
_HIDDEN = "-1"


def decoding_like(train: Dataset, settings: Settings) -> Decoding:
    shape = train.form.shape
    sizing = Sizing((shape[-2], shape[-1]), 0, whole=train.targets is not None)
    length = shape[-1] if train.form.kind == "signal" else None
    if train.stored is None:
        return Decoding(sizing, settings, None, length)
    scale = ValueScale(train.stored.divisor, train.x.dtype == torch.uint8, "")
    stretched = any(size.name != "×".join(map(str, shape[1:])) for size in train.stored.sizes)
    return Decoding(sizing, settings, scale, length, stretched)


def conform(test: Dataset, train: Dataset) -> Dataset:
    shape = train.form.shape
    if test.form.shape == (1, *shape[1:]) and len(shape) == shape[0] == 3:
        test = replace(test, x=test.x.repeat_interleave(3, dim=-3))
    if test.form.shape != shape:
        raise Error(
            f"{test.source}: test items have shape {test.form.shape}, and training items {shape}. "
            "Bring them to one shape."
        )
    if train.form.kind == "image" and not _on_one_scale(test, train):
        raise Error(
            f"{test.source}: its values are on another scale than those of {train.source}. "
            "Store both sets in the same way."
        )
    return test


def _on_one_scale(test: Dataset, train: Dataset) -> bool:
    if torch.uint8 in (test.x.dtype, train.x.dtype):
        other = train.x if test.x.dtype == torch.uint8 else test.x
        return other.dtype == torch.uint8 or bool(other.min() > -0.25 and other.max() < 2)
    small, large = sorted(max(-float(d.x.min()), float(d.x.max())) for d in (test, train))
    return small == 0 or large <= _MOST_MISMATCH * small


class GroupNumbers:
    def __init__(self, asked: Any) -> None:
        """``asked`` is a column's name, one value per training item, or None."""
        self.asked = asked
        self.numbers: dict[object, int] = {}

    def of(self, listing: Listing, *, is_test: bool = False) -> Rows | None:
        """A test set need not say what its groups are."""
        if self.asked is None:
            return self._number(listing.groups, listing)
        if not isinstance(self.asked, str):
            return None if is_test else self._number(self.asked, listing)
        names = list(listing.columns)
        if (found := find_column(names, self.asked)) is None and not is_test:
            raise no_such_column(listing.name, self.asked, names, "--group")
        return None if found is None else self._number(listing.columns[names[found]](), listing)

    def _number(self, values: Any, listing: Listing) -> Rows | None:
        if values is None:
            return None
        names = group_names(values, listing.count, listing.name)
        keys = [object() if name is None else name for name in names]
        for key in (*sorted({name for name in names if name is not None}), *keys):
            self.numbers.setdefault(key, len(self.numbers))
        return np.array([self.numbers[key] for key in keys], np.int64)


def mark_unlabelled(
    listing: Listing, settings: Settings, classes: Collection[str] | None = None
) -> Listing:
    """Lists the items that have no label. A test set comes with the training ``classes``."""
    labels, notes = listing.labels, list(listing.notes)
    if labels is None or settings.label_column == NO_COLUMN:
        return replace(listing, labels=None)
    if isinstance(labels, Labels) and (missing := settings.missing_label) is not None:
        labels = _without(labels, missing) if missing in labels.classes else labels
    elif isinstance(labels, Labels) and _HIDDEN in labels.classes and not labels.are_named:
        others = set(labels.classes) - {_HIDDEN}
        if not (_has_class_minus_one(others) if classes is None else _HIDDEN in classes):
            labels = _without(labels, _HIDDEN)
            notes.append(Guess("the label -1 taken to mean no label", "--missing-label none"))
        elif classes is None and "0" in others:
            notes.append(Guess("the label -1 taken as a class", "--missing-label -1"))
    rows = np.flatnonzero(~labelled(replace(listing, labels=labels))).tolist()
    if len(rows) == listing.count:
        return replace(listing, labels=None, notes=(*notes, "no item has a label"))
    given = rows if listing.rows is None else listing.rows[rows]
    names = [listing.files[row] for row in rows] if listing.files else [f"row {n}" for n in given]
    return replace(
        listing,
        labels=labels,
        skipped=(*listing.skipped, *(Skipped(name, "it has no label") for name in names)),
        notes=(*notes, *unlabelled_note(len(rows))),
    )


def labelled(listing: Listing) -> Flags:
    """Which items are used: those with a label, or all where none has one."""
    if isinstance(listing.labels, Labels):
        return np.asarray(listing.labels.y != NO_LABEL)
    known = None if listing.labels is None else listing.labels.known
    return np.ones(listing.count, bool) if known is None else known


def choose_test(train: Listing, settings: Settings) -> tuple[Listing, tuple[str, ...]]:
    """The first held-out split that has labels, or else the first; and a note on each other one."""
    classes, chosen, passed = train.classes.classes if train.classes else None, 0, []
    for place, split in enumerate(train.tests):
        passed.append(mark_unlabelled(split.list(), settings, classes))
        if passed[-1].labels is not None or train.labels is None:
            chosen = place
            break
    notes = tuple(
        Guess(f"{split.name} not used{', since it has no labels' * (place < chosen)}", "--test")
        for place, split in enumerate(train.tests)
        if place != chosen
    )
    return passed[chosen], notes


def _has_class_minus_one(others: set[str]) -> bool:
    """As in −1 and 1, in −1, 0 and 1, and in any scale that goes further below zero."""
    return bool(others) and (others <= {"0", "1"} or any(name[:1] == "-" for name in others))


def _without(labels: Labels, name: str) -> Labels:
    gone = labels.classes.index(name)
    y = np.where(labels.y == gone, NO_LABEL, labels.y - (labels.y > gone))
    return replace(labels, y=y, classes=labels.classes[:gone] + labels.classes[gone + 1 :])
