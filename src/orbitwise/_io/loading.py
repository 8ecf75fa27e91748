"""From a source to a sampled, decoded Dataset."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error, whole_number
from orbitwise._core.targets import Classes
from orbitwise._io.held_out import GroupNumbers, conform, decoding_like
from orbitwise._io.images.planes import SizeLike, Sizing
from orbitwise._io.inputs import paths_in
from orbitwise._io.labels import Labels, lookalikes, match_classes, measurements
from orbitwise._io.listing import Decoding, Listing
from orbitwise._io.options import Reading, Settings
from orbitwise._io.sources import list_source
from orbitwise._io.tables.columns import find_column, no_such_column
from orbitwise._io.targets.annotations import Annotations, TargetRequest
from orbitwise._io.targets.attaching import attach, sample, share_classes
from orbitwise._io.unlabelled import choose_test, labelled, mark_unlabelled
from orbitwise._samples.sampling import balanced_sample

DataLike: TypeAlias = Any
"""A path, a built-in name, an array, a tensor, ``(x, y)``, a mapping, or either kind of Dataset."""

_ENOUGH_TO_READ_BY = 500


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
        seed: Picks the sample.
        size: The side, or ``(height, width)``, in pixels to resize images to. Images of one size
            are otherwise kept.
        test: A test set, in place of the one that the data holds.
        task: ``"classification"``, ``"multilabel"``, ``"regression"``, ``"segmentation"`` or
            ``"detection"``, where the data leaves it open.
        layout: The axes of an array, such as ``"NHWC"``, where they cannot be inferred.
        label_column: The name, or number from 1, of a table's column of labels. In nested
            folders, ``"folder"`` or ``"top-folder"``.
        group: A column's name, or one value per item. Items that share a value stay on one side
            of every validation.
        encoding: That of text tables, in place of a guess.
        skip_bad: Go on without files that cannot be read, and list them.
        max_pixels: The most pixels in one image; 250 million by default.
        max_expansion: How many times an archive may expand; 250 by default.
        max_memory: The GiB that the data may fill; half of the machine's by default.
    """
    options: dict[str, Any] = {"samples": samples, "seed": seed, "size": size, **reading}
    return read(data, labels, **options, shrink=False, with_test=True, test=test)


def read(
    data: DataLike,
    labels: Any,
    *,
    samples: int | str,
    seed: int,
    size: SizeLike,
    shrink: bool = True,
    with_test: bool = False,
    test: DataLike = None,
    most_pixels: float = np.inf,
    run: tuple[int, int] | None = None,
    **reading: Unpack[Reading],
) -> Dataset:
    """:func:`load` for analyses: large images shrink, and no test set is decoded unasked.

    Without ``size``, a set of more than ``most_pixels`` in all shrinks too. ``run`` is for a
    caller that wants only the test set, if there is one: it takes the i-th of every k of that
    set's sample, and only enough training items to read it by.
    """
    sizing, settings = Sizing.of(size, shrink=shrink), Settings.of(reading)
    decoding = Decoding(sizing if size else replace(sizing, most_in_all=most_pixels), settings)
    seed = whole_number("--seed", seed, least=0)
    count = None if samples == "all" else whole_number("--samples (or 'all')", samples, least=1)
    listing = list_source(data, labels, settings)
    names, wanted = list(listing.columns), settings.label_column
    is_obeyed = (
        wanted is None or listing.took_label_column or find_column(names, wanted) is not None
    )
    if wanted is not None and (listing.labels is None or not is_obeyed):
        raise no_such_column(listing.name, wanted, names, "--label-column")
    listing, numbers = mark_unlabelled(listing), GroupNumbers(settings.group)
    if settings.task and _task_of(listing) != settings.task:
        found = f"{_task_of(listing)} data" if listing.labels else "without labels"
        raise Error(
            f"{listing.name} is read as {listing.reading or 'data'}: {found}. For --task "
            f"{settings.task}, give such labels with --labels."
        )
    if isinstance(listing.labels, Labels):
        doubts = lookalikes(listing.labels.classes) + measurements(listing.labels)
        listing = replace(listing, notes=listing.notes + doubts)
    has_test = test is not None or bool(with_test and listing.tests)
    is_aside = run is not None and has_test
    drawn = (_ENOUGH_TO_READ_BY, 0, None) if is_aside else (count, seed, run)
    train = _decode(replace(listing, groups=numbers.of(listing)), *drawn, decoding)
    train = replace(train, inputs=tuple(dict.fromkeys(paths_in((data, labels, test)))))
    as_trained = replace(settings, task=train.task if listing.labels else None)
    if test is not None:
        held_out = mark_unlabelled(list_source(test, None, as_trained), train.classes or None)
    elif has_test:
        held_out, unused = choose_test(listing)
        train = replace(train, notes=train.notes + unused)
    else:
        return train
    held_out = replace(held_out, groups=numbers.of(held_out, is_test=True))
    if held_out.labels and listing.labels and _task_of(held_out) != train.task:
        raise Error(
            f"{held_out.name} is {_task_of(held_out)} data, and {listing.name} {train.task} data. "
            "Label both alike, or pass --task."
        )
    if isinstance(held_out.labels, Labels) and train.y is not None:
        matched = match_classes(held_out.labels, train.classes, held_out.name)
        held_out = replace(held_out, labels=matched)
    drawn = (count, seed, run) if is_aside else (None, 0, None)
    decoded = _decode(held_out, *drawn, decoding_like(train, settings), train.classes)
    train, decoded = share_classes(train, decoded)
    return replace(train, test=replace(conform(decoded, train), inputs=train.inputs))


def _task_of(listing: Listing) -> str:
    return listing.labels.task if isinstance(listing.labels, Annotations) else Classes.task


def _decode(
    listing: Listing,
    count: int | None,
    seed: int,
    run: tuple[int, int] | None,
    decoding: Decoding,
    like: tuple[str, ...] | None = None,
) -> Dataset:
    labels = listing.labels if isinstance(listing.labels, Labels) else None
    listed = listing.labels if isinstance(listing.labels, Annotations) else None
    y = None if labels is None else labels.y
    rows = np.flatnonzero(labelled(listing))
    unlabelled = listing.count - len(rows)
    if count is not None and count < len(rows):
        keys = listing.keys()[rows]
        if listed:
            rows = sample(listed, rows, keys, count, seed)
        else:
            rows = rows[balanced_sample(keys, y if y is None else y[rows], count, seed)]
    if run is not None:
        rows = rows[run[0] :: run[1]]
    if listed:
        decoding = replace(decoding, sizing=replace(decoding.sizing, whole=True))
    items = listing.read(rows, decoding)
    rows = np.delete(rows, list(items.failed))
    data = Dataset(
        x=items.x,
        y=None if y is None else torch.from_numpy(y[rows]),
        classes=() if labels is None else labels.classes,
        rows=rows if listing.rows is None else listing.rows[rows],
        source=listing.name,
        total=(listing.total or listing.count) - len(items.failed) - unlabelled,
        has_views=items.has_views,
        groups=None if listing.groups is None else listing.groups[rows],
        files=None if listing.files is None else tuple(listing.files[row] for row in rows),
        skipped=(*items.failed.values(), *listing.skipped),
        notes=tuple(dict.fromkeys(listing.notes + items.notes)),
        stored=items.stored,
        reading=listing.reading,
    )
    if listed is None:
        return data
    asked = TargetRequest(
        rows=rows,
        names=data.files or [f"row {row}" for row in data.rows],
        frames=items.frames,
        size=(items.x.shape[-2], items.x.shape[-1]),
        settings=decoding.settings,
        like=like,
    )
    return attach(data, listed, asked)
