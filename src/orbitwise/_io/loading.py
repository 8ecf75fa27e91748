"""From a source to a sampled, decoded Dataset."""

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import whole_number
from orbitwise._io.held_out import GroupNumbers, conform, decoding_like
from orbitwise._io.images.planes import SizeLike, Sizing
from orbitwise._io.labels import lookalikes, match_classes
from orbitwise._io.listing import Decoding, Listing
from orbitwise._io.options import Reading, Settings
from orbitwise._io.sources import list_source
from orbitwise._io.tables.columns import find_column, no_such_column
from orbitwise._samples.sampling import balanced_sample

DataLike: TypeAlias = Any
"""A path, ``"digits"``, an array, a tensor, ``(x, y)``, a mapping, or either kind of Dataset."""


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
        data: A path, ``"digits"``, an array, a tensor, ``(x, y)`` or a torch ``Dataset``.
        labels: One label per item, or a file or table of them.
        samples: The size of a class-balanced sample.
        seed: Picks the sample.
        size: The side, or ``(height, width)``, in pixels to resize images to. Images of one size
            are otherwise kept.
        test: A test set, in place of the one that the data holds.
        layout: The axes of an array, such as ``"NHWC"``, where they cannot be inferred.
        label_column: The name, or number from 1, of a table's column of labels.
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
    **reading: Unpack[Reading],
) -> Dataset:
    """:func:`load` for analyses: large images shrink, and no test set is decoded unasked.

    Without ``size``, a set of more than ``most_pixels`` in all shrinks too.
    """
    sizing, settings = Sizing.of(size, shrink=shrink), Settings.of(reading)
    decoding = Decoding(sizing if size else replace(sizing, most_in_all=most_pixels), settings)
    seed = whole_number("--seed", seed, least=0)
    count = None if samples == "all" else whole_number("--samples (or 'all')", samples, least=1)
    listing = list_source(data, labels, settings)
    names, wanted = list(listing.columns), settings.label_column
    if wanted is not None and (listing.labels is None or find_column(names, wanted) is None):
        raise no_such_column(listing.name, wanted, names, "--label-column")
    numbers = GroupNumbers(settings.group)
    if listing.labels is not None:
        listing = replace(listing, notes=listing.notes + lookalikes(listing.labels.classes))
    train = _decode(replace(listing, groups=numbers.of(listing)), count, seed, decoding)
    if test is not None:
        held_out = list_source(test, None, settings)
    elif with_test and listing.test is not None:
        held_out = listing.test()
    else:
        return train
    held_out = replace(held_out, groups=numbers.of(held_out, is_test=True))
    if held_out.labels is not None and train.y is not None:
        matched = match_classes(held_out.labels, train.classes, held_out.name)
        held_out = replace(held_out, labels=matched)
    decoded = _decode(held_out, None, 0, decoding_like(train, settings))
    return replace(train, test=conform(decoded, train))


def _decode(listing: Listing, count: int | None, seed: int, decoding: Decoding) -> Dataset:
    labels = listing.labels
    y = None if labels is None else labels.y
    if count is None or count >= listing.count:
        rows = np.arange(listing.count)
    else:
        rows = balanced_sample(listing.keys(), y, count, seed)
    items = listing.read(rows, decoding)
    rows = np.delete(rows, list(items.failed))
    return Dataset(
        x=items.x,
        y=None if y is None else torch.from_numpy(y[rows]),
        classes=() if labels is None else labels.classes,
        rows=rows if listing.rows is None else listing.rows[rows],
        source=listing.name,
        total=(listing.total or listing.count) - len(items.failed),
        has_views=items.has_views,
        groups=None if listing.groups is None else listing.groups[rows],
        files=None if listing.files is None else tuple(listing.files[row] for row in rows),
        skipped=(*items.failed.values(), *listing.skipped),
        notes=tuple(dict.fromkeys(listing.notes + items.notes)),
        stored=items.stored,
    )
