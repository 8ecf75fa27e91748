"""What did you read?"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import torch
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset, Rows, Stored, first_views, keys_of, targets_of
from orbitwise._core.form import to_float
from orbitwise._core.result import NOT_IN_JSON, Record, Reported
from orbitwise._core.targets import KINDS, as_arrays
from orbitwise._io.faults import and_more
from orbitwise._io.options import Reading
from orbitwise._io.source import DataLike, open_source
from orbitwise._samples.copies import components, copy_keys
from orbitwise._samples.near_copies import near_pairs
from orbitwise._samples.sampling import part_of
from orbitwise._samples.summary import DataSummary, summarise

_IMBALANCE = 10
_EXAMPLES, _PICTURES = 4, 12
_MOST_SURVEYED_PIXELS = 2**27


@dataclass(frozen=True, eq=False, kw_only=True)
class Copies(Record):
    """Items that show the same thing."""

    items: tuple[str, ...]
    """File names, or ``row 12``."""
    test_items: tuple[str, ...]
    exact: bool
    """False if some are flipped, turned or rounded differently."""
    classes: tuple[str, ...]
    """More than one means that the labels disagree."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Example(Record):
    """An item and its label, to check the reading by."""

    item: str
    label: str | None
    split: str
    """``data`` or ``test``."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Inspection(Reported):
    """What :func:`orbitwise.inspect` returns."""

    data: DataSummary
    test: DataSummary | None
    stored: Stored | None
    """Sizes, depths and range, as they are on disk."""
    test_stored: Stored | None
    duplicates: tuple[Copies, ...]
    """Copies within one split."""
    leaks: tuple[Copies, ...]
    """Copies on both sides of the split."""
    shared_groups: int
    """Groups with items on both sides of the split."""
    warnings: tuple[str, ...]
    near_duplicates: tuple[Copies, ...] = ()
    """Near copies within one split: bursts, video frames, files saved again with noise."""
    near_leaks: tuple[Copies, ...] = ()
    """Near copies on both sides of the split."""
    reading: str = ""
    """What the source was taken to be, such as ``class folders``."""
    test_reading: str = ""
    examples: tuple[Example, ...] = ()
    gallery: tuple[Example, ...] = field(default=(), metadata=NOT_IN_JSON)
    """The items that the report and the plot show."""
    pictures: np.ndarray | None = field(default=None, metadata=NOT_IN_JSON)
    """Those items."""
    example_masks: np.ndarray | None = field(default=None, metadata=NOT_IN_JSON)
    example_boxes: np.ndarray | None = field(default=None, metadata=NOT_IN_JSON)
    """The picture's place, and then x1, y1, x2, y2 and class."""


def inspect(
    data: DataLike,
    labels: Any = None,
    *,
    samples: int | Literal["all"] = "all",
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    test: DataLike = None,
    **reading: Unpack[Reading],
) -> Inspection:
    """Read every item, and say what was found: classes, sizes, bad files, copies and leaks.

    The arguments are those of :func:`load`.
    """
    # A look at everything goes past bad files, and shrinks a large set.
    reading["skip_bad"] = True
    source = open_source(data, labels, test=test, **reading)
    found = source.read(samples, seed, size, shrink=False, most_pixels=_MOST_SURVEYED_PIXELS)
    found = source.with_test(found)
    held_out = found.test
    copies, near = _copies(found, held_out)
    shared = 0
    if held_out is not None and held_out.groups is not None and found.groups is not None:
        shared = len(np.intersect1d(found.groups, held_out.groups))
    summary, shown = summarise(found, seed), part_of(found, _PICTURES, 0)
    of_test = None if held_out is None else summarise(held_out, seed)
    return Inspection(
        data=summary,
        test=of_test,
        stored=found.stored,
        test_stored=None if held_out is None else held_out.stored,
        duplicates=tuple(c for c in copies if not (c.items and c.test_items)),
        leaks=tuple(c for c in copies if c.items and c.test_items),
        shared_groups=shared,
        warnings=(*summary.warnings, *(of_test.warnings if of_test else ()), *_warnings(summary)),
        near_duplicates=tuple(c for c in near if not (c.items and c.test_items)),
        near_leaks=tuple(c for c in near if c.items and c.test_items),
        reading=found.reading,
        test_reading="" if held_out is None else held_out.reading,
        examples=(
            *_examples(found, "data", _EXAMPLES),
            *(() if held_out is None else _examples(held_out, "test", _EXAMPLES // 2)),
        ),
        gallery=tuple(_examples(found, "data", _PICTURES)),
        pictures=first_views(shown).numpy(),
        **as_arrays([shown.targets]),
    )


def _examples(data: Dataset, split: str, count: int) -> Iterator[Example]:
    few = part_of(data, count, 0)
    targets = targets_of(few)
    for place, name in enumerate(_names(few, np.arange(len(few)))):
        own = None if targets is None else targets.take(torch.tensor([place]))
        label = None if own is None else own.describe(few.classes)
        yield Example(item=name, label=label, split=split)


def _copies(train: Dataset, test: Dataset | None) -> tuple[list[Copies], list[Copies]]:
    """The sets of copies, and the larger sets that near copies make of them."""
    both = train if test is None else _joined(train, test)
    keys, which = np.unique(copy_keys(both), return_inverse=True)
    related = components(len(keys), which[near_pairs(both)])[which]

    def described(family: Rows) -> Copies:
        ours, theirs = family[family < len(train)], family[family >= len(train)] - len(train)
        classes = _classes(train, ours) | (set() if test is None else _classes(test, theirs))
        return Copies(
            items=_names(train, ours),
            test_items=() if test is None else _names(test, theirs),
            exact=len(set(keys_of(both)[family])) == 1,
            classes=tuple(sorted(classes)),
        )

    near = [family for family in _families(related) if len(set(which[family])) > 1]
    return list(map(described, _families(which))), list(map(described, near))


def _families(numbers: Rows) -> list[Rows]:
    """The places of each number that occurs more than once."""
    order = np.argsort(numbers, kind="stable")
    _, starts, counts = np.unique(numbers[order], return_index=True, return_counts=True)
    found = [order[s : s + n] for s, n in zip(starts[counts > 1], counts[counts > 1], strict=True)]
    return sorted(found, key=lambda members: members[0])


def _joined(train: Dataset, test: Dataset) -> Dataset:
    """Items and labels only. Where the sets differ in their views, the first stands for all."""
    parts = [train.x, test.x]
    has_views = train.has_views and train.form.views == test.form.views
    if not has_views:
        parts = [first_views(train), first_views(test)]
    if parts[0].dtype != parts[1].dtype:
        parts = [to_float(part).float() for part in parts]
    y = None if train.y is None or test.y is None else torch.cat([train.y, test.y])
    return replace(train, x=torch.cat(parts), y=y, targets=None, has_views=has_views)


def _names(data: Dataset, places: Rows) -> tuple[str, ...]:
    return tuple(data.files[p] if data.files else f"row {data.rows[p]}" for p in places)


def _classes(data: Dataset, places: Rows) -> set[str]:
    return set() if data.y is None else {data.classes[int(data.y[p])] for p in places}


def _warnings(data: DataSummary) -> Iterator[str]:
    counts = dict(zip(data.classes, data.counts, strict=True))
    if not KINDS[data.task].is_default:
        if unseen := [name for name, count in counts.items() if not count]:
            yield f"No item holds {unseen[0]!r}{and_more(len(unseen) - 1)}."
        return
    if len(counts) < 2:
        yield f"There {'is one class' if counts else 'are no labels'}; rank needs two to judge."
        return
    if rare := [name for name, count in counts.items() if count < 2]:
        yield f"Fewer than two items in the class {rare[0]!r}{and_more(len(rare) - 1)}."
    fewest, most = min(filter(None, data.counts)), max(data.counts)
    if most >= _IMBALANCE * fewest:
        yield f"Classes have from {fewest:,} to {most:,} items; --samples draws them evenly."
