"""Items and splits without labels, which are kept apart from the others."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from orbitwise._core.dataset import Skipped
from orbitwise._io.labels import NO_LABEL, Labels, unlabelled_note
from orbitwise._io.listing import Listing
from orbitwise._io.targets.annotations import Flags

_HIDDEN = "-1"


def mark_unlabelled(listing: Listing, classes: Collection[str] | None = None) -> Listing:
    """Lists the items that have no label. A test set comes with the training ``classes``."""
    labels, notes = listing.labels, list(listing.notes)
    if labels is None:
        return listing
    if isinstance(labels, Labels) and _HIDDEN in labels.classes and not labels.are_named:
        others = set(labels.classes) - {_HIDDEN}
        if not (_has_class_minus_one(others) if classes is None else _HIDDEN in classes):
            labels = _without(labels, _HIDDEN)
            notes.append("the label -1 taken to mean no label")
        elif classes is None and "0" in others:
            notes.append("the label -1 taken as a class; leave it empty or NaN if it means none")
    rows = np.flatnonzero(~labelled(replace(listing, labels=labels))).tolist()
    if len(rows) == listing.count:
        return replace(listing, labels=None, notes=(*notes, "no item has a label"))
    names = [
        listing.files[row]
        if listing.files
        else f"row {row if listing.rows is None else listing.rows[row]}"
        for row in rows
    ]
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


def choose_test(train: Listing) -> tuple[Listing, tuple[str, ...]]:
    """The first held-out split that has labels, or else the first; and a note on each other one."""
    classes = train.labels.classes if isinstance(train.labels, Labels) else None
    passed: list[Listing] = []
    for split in train.tests:
        passed.append(mark_unlabelled(split.list(), classes))
        if passed[-1].labels is not None or train.labels is None:
            chosen = len(passed) - 1
            break
    else:
        chosen = 0
    notes = tuple(
        f"{split.name} not used{', since it has no labels' if place < chosen else ''}"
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
    return Labels(y, labels.classes[:gone] + labels.classes[gone + 1 :])
