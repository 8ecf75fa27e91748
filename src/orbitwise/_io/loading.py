"""From a source to a sampled, decoded Dataset."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import torch
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error, one_of, whole_number
from orbitwise._core.sampling import balanced_sample
from orbitwise._io.labels import match_classes
from orbitwise._io.listing import Listing
from orbitwise._io.options import Reading
from orbitwise._io.resizing import Sizing
from orbitwise._io.sources import list_source

DataLike: TypeAlias = Any
"""A path, ``"digits"``, an array, a tensor, ``(x, y)``, a mapping, or either kind of Dataset."""


def load(
    data: DataLike,
    labels: Any = None,
    *,
    samples: int | Literal["all"] = "all",
    seed: int = 0,
    size: int | Literal["native"] | None = None,
    test: DataLike = None,
    **reading: Unpack[Reading],
) -> Dataset:
    """Read data once, to look at it or to pass it to several functions.

    Args:
        data: A path, ``"digits"``, an array, a tensor, ``(x, y)`` or a torch ``Dataset``.
        labels: One label per item, or a file of them.
        samples: The size of a class-balanced sample.
        seed: Picks the sample.
        size: The side in pixels to resize images to. Images of one size are otherwise kept.
        layout: The axes of an array, such as ``"NHWC"``, where they cannot be inferred.
        test: A test set, in place of the one that the data holds.
    """
    options: dict[str, Any] = {"samples": samples, "seed": seed, "size": size, **reading}
    return read(data, labels, **options, shrink=False, with_test=True, test=test)


def read(
    data: DataLike,
    labels: Any,
    *,
    samples: int | str,
    seed: int,
    size: int | str | None,
    shrink: bool = True,
    with_test: bool = False,
    test: DataLike = None,
    **reading: Unpack[Reading],
) -> Dataset:
    """:func:`load` for analyses: large images shrink, and no test set is decoded unasked."""
    for name in reading:
        one_of("argument", name, Reading.__annotations__)
    layout = reading.get("layout")
    seed = whole_number("--seed", seed, least=0)
    count = None if samples == "all" else whole_number("--samples (or 'all')", samples, least=1)
    sizing = Sizing.of(size, shrink=shrink)
    listing = list_source(data, labels, layout)
    train = _decode(listing, count, seed, sizing)
    if test is not None:
        held_out = list_source(test, None, layout)
    elif with_test and listing.test is not None:
        held_out = listing.test()
    else:
        return train
    return replace(train, test=_decode_like(held_out, train))


def _decode(listing: Listing, count: int | None, seed: int, sizing: Sizing) -> Dataset:
    labels = listing.labels
    y = None if labels is None else labels.y
    if count is None or count >= listing.count:
        rows = np.arange(listing.count)
    else:
        rows = balanced_sample(listing.keys(), y, count, seed)
    items = listing.read(rows, sizing)
    return Dataset(
        x=items.x,
        y=None if y is None else torch.from_numpy(y[rows]),
        classes=() if labels is None else labels.classes,
        rows=rows if listing.rows is None else listing.rows[rows],
        source=listing.name,
        total=listing.total or listing.count,
        has_views=items.has_views,
        groups=None if listing.groups is None else listing.groups[rows],
        files=None if listing.files is None else tuple(listing.files[row] for row in rows),
        skipped=listing.skipped,
        notes=listing.notes + items.notes,
    )


def _decode_like(listing: Listing, train: Dataset) -> Dataset:
    """A test set with the training set's classes, size and channels."""
    if listing.labels is not None and train.y is not None:
        listing = replace(
            listing, labels=match_classes(listing.labels, train.classes, listing.name)
        )
    shape = train.form.shape
    is_square = len(shape) == 3 and shape[1] == shape[2]
    test = _decode(listing, None, 0, Sizing.of(shape[1] if is_square else "native", shrink=False))
    if test.form.shape == (1, *shape[1:]) and len(shape) == shape[0] == 3:
        test = replace(test, x=test.x.repeat_interleave(3, dim=-3))
    if test.form.shape != shape:
        raise Error(
            f"{listing.name}: test items have shape {test.form.shape}, and training items {shape}. "
            "Bring them to one shape."
        )
    return test
