"""Numbering groups of related items, alike in a training set and its test set."""

from __future__ import annotations

from typing import Any

import numpy as np

from orbitwise._core.dataset import Rows
from orbitwise._io.columns import find_column, no_such_column
from orbitwise._io.labels import group_names
from orbitwise._io.listing import Listing


class GroupNumbers:
    def __init__(self, asked: Any) -> None:
        """``asked`` is a column's name, one value per training item, or None."""
        self.asked = asked
        self.numbers: dict[object, int] = {}

    def of_training(self, listing: Listing) -> Rows | None:
        if not isinstance(self.asked, str):
            return self._number(listing.groups if self.asked is None else self.asked, listing)
        if (values := self._column(listing)) is None:
            raise no_such_column(listing.name, self.asked, list(listing.columns), "--group")
        return self._number(values, listing)

    def of_test(self, listing: Listing) -> Rows | None:
        """A test set need not say what its groups are."""
        return self._number(
            listing.groups if self.asked is None else self._column(listing), listing
        )

    def _column(self, listing: Listing) -> Any:
        names = list(listing.columns)
        found = find_column(names, self.asked) if isinstance(self.asked, str) else None
        return None if found is None else listing.columns[names[found]]()

    def _number(self, values: Any, listing: Listing) -> Rows | None:
        if values is None:
            return None
        names = group_names(values, listing.count, listing.name)
        keys = [object() if name is None else name for name in names]
        for key in (*sorted({name for name in names if name is not None}), *keys):
            self.numbers.setdefault(key, len(self.numbers))
        return np.array([self.numbers[key] for key in keys], np.int64)
