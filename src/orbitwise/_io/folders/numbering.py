"""Class numbers in a list of test files, where the training classes are folders."""

from collections.abc import Sequence
from dataclasses import replace

from orbitwise._io.folders.joins import Join
from orbitwise._io.labels import Labels, natural_order, text_labels
from orbitwise._io.listing import Listing
from orbitwise._io.trees import Tree

_MOST_TRIED = 12


def name_numbers(
    test: Listing, classes: Sequence[str], lists: Sequence[Join], folder: str, tree: Tree
) -> Listing:
    """``lists`` number the training images, whose class folders lie in ``folder``."""
    labels = test.labels
    if not isinstance(labels, Labels) or not all(name.isdecimal() for name in labels.classes):
        return test
    names, origin = _from_lists(lists, folder), "the list of training files"
    if not names:
        if set(labels.classes) <= set(classes):
            return test
        order, origin = _order(tree, classes)
        # A list that never says 0 may count from 1.
        is_sure = "0" in labels.classes
        names = {str(number): name for number, name in enumerate(order)} if is_sure else {}
    if not set(labels.classes) <= names.keys():
        return test
    named = text_labels([names[number] for number in labels.classes])
    return replace(
        test,
        labels=Labels(named.y[labels.y], named.classes, are_named=True),
        notes=(*test.notes, f"class numbers named by {origin}"),
    )


def _from_lists(lists: Sequence[Join], folder: str) -> dict[str, str]:
    pairs = {
        (label, file[len(folder) :].partition("/")[0])
        for one in lists
        for label, file in zip(one.labels or (), one.files, strict=False)
    }
    return dict(pairs) if len(dict(pairs)) == len(pairs) else {}


def _order(tree: Tree, classes: Sequence[str]) -> tuple[Sequence[str], str]:
    """That of a file with one class to a line; else the sorted one, if there is only one such."""
    files = sorted((f for f in tree.others if f.lower().endswith((".txt", ".names"))), key=len)
    known = set(classes)
    for file, head in tree.heads(files[:_MOST_TRIED]):
        lines = [line.strip() for line in head.splitlines() if line.strip()]
        names = [line if line in known else line.split()[0] for line in lines]
        if sorted(names) == sorted(classes):
            return names, file
    is_plain = (
        sorted(classes) == sorted(classes, key=natural_order) == sorted(classes, key=str.lower)
    )
    return sorted(classes) if is_plain else [], "the sorted class folders, counted from 0"
