"""Reading a test set as its training set was read: one size, scale and numbering of groups."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, Rows
from orbitwise._core.errors import Error
from orbitwise._io.images.planes import Sizing
from orbitwise._io.labels import group_names
from orbitwise._io.listing import Decoding, Listing
from orbitwise._io.options import Settings
from orbitwise._io.tables.columns import find_column, no_such_column
from orbitwise._io.values import Scale

_MOST_MISMATCH = 100  # between the two sets' largest values; a forgotten 255 exceeds it


def decoding_like(train: Dataset, settings: Settings) -> Decoding:
    shape = train.form.shape
    sizing = Sizing((shape[-2], shape[-1]), 0, whole=train.targets is not None)
    length = shape[-1] if train.form.kind == "signal" else None
    if train.stored is None:
        return Decoding(sizing, settings, None, length)
    scale = Scale(train.stored.divisor, train.x.dtype == torch.uint8, "")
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
