"""A dataset that is listed and parsed once, and then sampled and decoded as often as needed."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset, Rows, subset
from orbitwise._core.errors import Error, whole_number
from orbitwise._core.randomness import Keys
from orbitwise._core.targets import KINDS, Classes
from orbitwise._io.dispatch import list_source
from orbitwise._io.held_out import (
    GroupNumbers,
    choose_test,
    conform,
    decoding_like,
    labelled,
    mark_unlabelled,
)
from orbitwise._io.images.planes import Size, SizeLike, Sizing
from orbitwise._io.inputs import paths_in
from orbitwise._io.labels import lookalikes, match_classes, measurements
from orbitwise._io.listing import DecodedItems, Decoding, Listing
from orbitwise._io.options import Reading, Settings
from orbitwise._io.tables.columns import NO_COLUMN, find_column, no_such_column
from orbitwise._io.targets.annotations import Annotations, TargetRequest
from orbitwise._io.targets.attaching import attach, sample, share_classes
from orbitwise._samples.sampling import balanced_sample
from orbitwise._samples.summary import Guess

DataLike: TypeAlias = Any
"""A path, a built-in name, an array, a tensor, ``(x, y)``, a mapping, or either kind of Dataset."""

_THUMBNAIL = Sizing((8, 8), 0)
_PIXELS_AT_ONCE = 2**23


def load(
    data: DataLike,
    labels: Any = None,
    *,
    samples: int | Literal["all"] = "all",
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    test: DataLike = None,
    **reading: Unpack[Reading],
) -> Dataset:
    """Read data once, to look at it or to pass it to several functions.

    Args:
        data: A path, ``"demo"``, ``"digits"``, an array, a tensor, ``(x, y)`` or a ``Dataset``.
        labels: One class, row of tags or numbers, mask or K×5 array of boxes per item; or a file
            or table of them.
        samples: The size of a class-balanced sample.
        seed: Decides which items are sampled.
        size: The side, or ``(height, width)``, in pixels to resize images to. Images of one size
            are otherwise kept.
        test: A test set, in place of the one that the data holds.

    Keyword Args:
        task: ``"classification"``, ``"multilabel"``, ``"regression"``, ``"segmentation"``,
            ``"detection"`` or ``"keypoints"``, where the data leaves it open.
        layout: The axes of an array, such as ``"NHWC"``, where they cannot be inferred.
        label_column: The name, or number from 1, of a table's column of labels. Or a part of
            each image's path: ``"folder"``, ``"top-folder"`` or ``"file-prefix"``. Or ``"none"``.
        missing_label: The label that marks an item as unlabelled, in place of -1.
        group: A column's name, or one value per item. Items that share a value stay on one side
            of every validation.
        encoding: The text encoding of tables, in place of a guess.
        white_level: The stored pixel value that stands for white, such as 4095 for 12 bits.
        label_format: Which files of boxes or masks to read, where there are several: ``"coco"``,
            ``"yolo"``, ``"voc"``, ``"labelme"``, ``"cvat"``, ``"label-studio"`` or ``"masks"``.
        mask_values: What masks hold, in place of a guess: class ``"numbers"``, ``"distinct"``
            values or colours, ``"instances"``, ``"blended"`` edges, or ``"channels"``.
        crowds: Whether what COCO marks as a crowd is ``"ignored"``, or read as ``"objects"``.
        drawn_on: ``"upright"`` or ``"stored"``, for shapes whose file gives an image's size from
            before its EXIF turn.
        skip_bad: Go on without files that cannot be read, and list them.
        max_pixels: The most pixels in one image; 250 million by default.
        max_expansion: How many times an archive may expand; 250 by default.
        max_memory: The GiB that the data may fill; half of the machine's by default.
    """
    source = open_source(data, labels, test=test, **reading)
    return source.with_test(source.read(samples, seed, size, shrink=False))


def open_source(
    data: DataLike, labels: Any = None, *, test: DataLike = None, **reading: Unpack[Reading]
) -> Source:
    """List the data and parse its labels. The arguments are those of :func:`load`."""
    settings = Settings.of(reading)
    listing = list_source(data, labels, settings)
    if (wanted := settings.label_column) is not None and wanted != NO_COLUMN:
        names = list(listing.columns)
        is_obeyed = listing.took_label_column or find_column(names, wanted) is not None
        if listing.labels is None or not is_obeyed:
            raise no_such_column(listing.name, wanted, names, "--label-column")
    listing, groups = mark_unlabelled(listing, settings), GroupNumbers(settings.group)
    if settings.task and _task_of(listing) != settings.task:
        found = f"{_task_of(listing)} data" if listing.labels else "without labels"
        raise Error(
            f"{listing.name} is read as {listing.reading or 'data'}: {found}. For --task "
            f"{settings.task}, give such labels with --labels."
        )
    doubts = lookalikes(own.classes) + measurements(own) if (own := listing.classes) else ()
    kind = KINDS[_task_of(listing)]
    if not (settings.task or kind.is_default or kind.has_places or isinstance(data, Dataset)):
        doubts += (Guess(f"the labels are read as {kind.nouns[1]}", "--task"),)
    listing = replace(listing, notes=listing.notes + doubts, groups=groups.of(listing))
    inputs = tuple(dict.fromkeys(paths_in((data, labels, test))))
    return Source(listing, settings, inputs, groups, test)


class Source:
    """Opened data. Its rows count from 0 through all that is listed, labelled or not."""

    def __init__(
        self,
        listing: Listing,
        settings: Settings,
        inputs: tuple[str, ...],
        groups: GroupNumbers,
        test: DataLike = None,
    ) -> None:
        self.name, self.task = listing.name, _task_of(listing)
        self.rows: Rows = np.flatnonzero(labelled(listing))
        """The items that can be used: those with a label, or all where none has one."""
        self.count = len(self.rows)
        self.names = listing.files
        """Each row's file, where items are files."""
        self.targets = listing.labels
        """Each row's class, or its other targets as they are listed."""
        self._listing, self._settings, self._inputs = listing, settings, inputs
        self._groups, self._given_test = groups, test
        self._samples: dict[tuple[int, int], Rows] = {}
        self._sizes: dict[int, Size] = {}
        self._last: tuple[object, Dataset] | None = None

    def sample(self, samples: int | str, seed: int) -> Rows:
        """The ascending rows of a sample that is balanced by class. ``samples`` may be ``all``."""
        seed, rows, targets = whole_number("--seed", seed, least=0), self.rows, self.targets
        if samples == "all":
            return rows
        if (count := whole_number("--samples (or 'all')", samples, least=1)) >= self.count:
            return rows
        if (count, seed) not in self._samples:
            if isinstance(targets, Annotations):
                drawn = sample(targets, rows, self._keys, count, seed)
            else:
                y = None if targets is None else targets.y[rows]
                drawn = rows[balanced_sample(self._keys, y, count, seed)]
            self._samples[count, seed] = drawn
        return self._samples[count, seed]

    def decode(
        self, rows: Rows, size: SizeLike = None, *, shrink: bool = True, most_pixels: float = np.inf
    ) -> Dataset:
        """Those items, with their targets.

        Without ``size``, large images shrink to the size for analyses. Without ``shrink`` too,
        they do so only if they have more than ``most_pixels`` in all.
        """
        sizing = Sizing.of(size, shrink=shrink)
        sizing = sizing if size else replace(sizing, most_in_all=most_pixels)
        return self._decode(rows, Decoding(sizing, self._settings))

    def read(
        self,
        samples: int | str,
        seed: int,
        size: SizeLike = None,
        *,
        shrink: bool = True,
        most_pixels: float = np.inf,
    ) -> Dataset:
        """:meth:`decode` of :meth:`sample`."""
        return self.decode(self.sample(samples, seed), size, shrink=shrink, most_pixels=most_pixels)

    def rows_of(self, data: Dataset) -> Rows:
        """Where the items of a decoded sample stand here.

        These are ``data.rows``, unless the source is itself a loaded sample of another input.
        """
        if (own := self._listing.rows) is None:
            return data.rows
        order = np.argsort(own)
        return order[np.searchsorted(own, data.rows, sorter=order)]

    def sizes(self, rows: Rows) -> list[Size]:
        """The height and width of those images as stored, set upright. Signals have none.

        Rows that were decoded before cost nothing. Bad files that are skipped have no entry.
        """
        if unseen := [row for row in rows.tolist() if row not in self._sizes]:
            self._items(np.array(unseen), Decoding(_THUMBNAIL, self._settings))
        return [self._sizes[row] for row in rows.tolist() if row in self._sizes]

    def side(self, data: Dataset) -> int:
        """The shorter side of the median image of a decoded sample, as the source holds it."""
        return int(np.median([min(size) for size in self.sizes(self.rows_of(data))]))

    def one_by_one(self, like: Dataset, side: int | None = None) -> Iterator[tuple[int, Dataset]]:
        """Each image of a decoded sample again, with its place there, in any order.

        It comes as it is stored, or with the area of a square of that side. Values, channels and
        class numbers follow the sample; a class that was too small to show there comes last.
        """
        rows, by_size = self.rows_of(like), defaultdict(list)
        has_places = like.targets is not None and like.targets.has_places
        for at, (height, width) in enumerate(self.sizes(rows)):
            factor = side / math.sqrt(height * width) if side else 1
            size = max(1, round(factor * height)), max(1, round(factor * width))
            by_size[(side, side) if side and not has_places else size].append(at)
        for size, places in by_size.items():
            places.sort(key=rows.__getitem__)
            step = max(1, _PIXELS_AT_ONCE // math.prod(size))
            for start in range(0, len(places), step):
                decoding, part = decoding_like(like, self._settings), places[start : start + step]
                decoding = replace(decoding, sizing=Sizing(size, 0, whole=has_places))
                like, batch = share_classes(like, self._decode(rows[part], decoding, like.classes))
                x = batch.x.expand(-1, like.x.shape[1], -1, -1)  # grey images among colour ones
                batch = replace(batch, x=x)
                yield from ((at, subset(batch, np.array([n]))) for n, at in enumerate(part))

    @property
    def test(self) -> Source | None:
        """The test set that was given, or else the data's own. It is listed on first use."""
        return self._held_out[0]

    def with_test(self, train: Dataset, rows: Rows | None = None) -> Dataset:
        """A decoded sample with its ``test`` set, if there is one, or with those ``rows`` of it.

        Both have one size, one scale and one numbering of classes. Samples that agree in those
        share one decoding of the test set.
        """
        test, notes = self._held_out
        if test is None:
            return train
        decoded = test._decode_like(train, test.rows if rows is None else rows)
        train, decoded = share_classes(replace(train, notes=train.notes + notes), decoded)
        return replace(train, test=conform(decoded, train))

    def tested_on(self, test: DataLike) -> Source:
        """The same data with another test set."""
        return Source(self._listing, self._settings, self._inputs, self._groups, test)

    def unlabelled(self, images: DataLike, like: Dataset, samples: int, seed: int) -> Dataset:
        """A sample of other images, decoded as ``like`` was. Their labels are ignored."""
        changes: dict[str, Any] = dict.fromkeys(("task", "group", "layout", "label_format"))
        settings = replace(self._settings, label_column=NO_COLUMN, **changes)
        listing = replace(list_source(images, None, settings), labels=None, tests=())
        other = Source(listing, settings, self._inputs, GroupNumbers(None))
        return conform(other._decode_like(like, other.sample(samples, seed)), like)

    @cached_property
    def _held_out(self) -> tuple[Source | None, tuple[str, ...]]:
        """With notes on the splits that it was preferred to."""
        train, own = self._listing, self._listing.classes
        notes: tuple[str, ...] = ()
        if self._given_test is not None:
            as_trained = replace(self._settings, task=self.task if train.labels else None)
            test = list_source(self._given_test, None, as_trained)
            test = mark_unlabelled(test, self._settings, own.classes if own else None)
        elif train.tests:
            test, notes = choose_test(train, self._settings)
        else:
            return None, ()
        test = replace(test, groups=self._groups.of(test, is_test=True), tests=())
        if test.labels and train.labels and _task_of(test) != self.task:
            raise Error(
                f"{test.name} is {_task_of(test)} data, and {self.name} {self.task} data. "
                "Label both alike, or pass --task."
            )
        if test.classes and own:
            test = replace(test, labels=match_classes(test.classes, own.classes, test.name))
        return Source(test, self._settings, self._inputs, self._groups), notes

    @cached_property
    def _keys(self) -> Keys:
        return self._listing.keys()[self.rows]

    def _decode_like(self, like: Dataset, rows: Rows) -> Dataset:
        """The last answer is kept, as the next question is often the same."""
        decoding = decoding_like(like, self._settings)
        asked = (rows.tobytes(), like.classes, {**vars(decoding), "settings": None})
        if self._last is None or self._last[0] != asked:
            self._last = None  # two large test sets must not be held at once
            self._last = asked, self._decode(rows, decoding, like.classes)
        return self._last[1]

    def _items(self, rows: Rows, decoding: Decoding) -> tuple[DecodedItems, Rows]:
        """With the rows that could be read."""
        items = self._listing.read(rows, decoding)
        rows = np.delete(rows, list(items.failed))
        self._sizes.update(zip(rows.tolist(), (f.size for f in items.frames), strict=False))
        return items, rows

    def _decode(
        self, rows: Rows, decoding: Decoding, like: tuple[str, ...] | None = None
    ) -> Dataset:
        listing, labels = self._listing, self._listing.classes
        if isinstance(self.targets, Annotations):
            decoding = replace(decoding, sizing=replace(decoding.sizing, whole=True))
        items, rows = self._items(rows, decoding)
        unlabelled = listing.count - self.count
        data = Dataset(
            x=items.x,
            y=None if labels is None else torch.from_numpy(labels.y[rows]),
            classes=() if labels is None else labels.classes,
            rows=rows if listing.rows is None else listing.rows[rows],
            source=self.name,
            total=(listing.total or listing.count) - len(items.failed) - unlabelled,
            has_views=items.has_views,
            groups=None if listing.groups is None else listing.groups[rows],
            files=None if self.names is None else tuple(self.names[row] for row in rows.tolist()),
            skipped=(*items.failed.values(), *listing.skipped),
            notes=tuple(dict.fromkeys(listing.notes + items.notes)),
            stored=items.stored,
            reading=listing.reading,
            inputs=self._inputs,
        )
        if not isinstance(self.targets, Annotations):
            return data
        asked = TargetRequest(
            rows=rows,
            names=data.files or [f"row {row}" for row in data.rows],
            frames=items.frames,
            size=(items.x.shape[-2], items.x.shape[-1]),
            settings=self._settings,
            like=like,
        )
        return attach(data, self.targets, asked)


def _task_of(listing: Listing) -> str:
    return listing.labels.task if isinstance(listing.labels, Annotations) else Classes.task
