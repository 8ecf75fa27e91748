"""The items of an audit, in runs that each fit a bounded memory."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._io import Source
from orbitwise._samples.summary import DataSummary

RUN_BYTES = 2**29

_TRIAL_ITEMS = 16
_ENOUGH_TO_READ_BY = 500  # training items, which settle the size and scale of a test set


@dataclass
class Runs:
    """Each run takes every so many items, and so is like the whole."""

    source: Source
    split: str
    samples: int | str
    seed: int
    count: int = 1
    size: Any = None

    def first(self, size: Any) -> Dataset:
        """It settles the size, and with that the number of runs."""
        samples, self.count, self.size = self.samples, 1, size
        few = self._read(0, _TRIAL_ITEMS)
        items = min(few.total, samples) if isinstance(samples, int) else few.total
        self.count = max(1, math.ceil(items * few.x[0].nbytes / RUN_BYTES))
        found = self._read(0)
        if found.form.kind == "image" and self.count > 1:
            self.size = found.form.shape[1:]
        return found

    def typical_size(self) -> tuple[int, int] | None:
        """The height and width of an image of the median proportions."""
        sizes = self.source.sizes(self.source.sample(_TRIAL_ITEMS, self.seed))
        return sorted(sizes, key=lambda size: size[0] / size[1])[len(sizes) // 2] if sizes else None

    def others(self) -> Iterator[Dataset]:
        return map(self._read, range(1, self.count))

    def _read(self, number: int, samples: int | None = None) -> Dataset:
        source, test = self.source, None if self.split == "train" else self.source.test
        if test is None and self.split == "test":
            raise Error(f"{source.name} has no test set. Give --test, or drop --split.")
        rows = (test or source).sample(samples or self.samples, self.seed)[number :: self.count]
        if test is None:
            return source.decode(rows, self.size, shrink=False)
        train = source.read(_ENOUGH_TO_READ_BY, 0, self.size, shrink=False)
        found = source.with_test(train, rows).test
        assert found is not None
        return found


def joined(parts: Sequence[DataSummary]) -> DataSummary:
    objects = Counter[str]()
    for part in parts:
        objects.update(part.objects)
    return replace(
        parts[0],
        objects=dict(objects) or parts[0].objects,
        items=sum(part.items for part in parts),
        counts=tuple(map(sum, zip(*(part.counts for part in parts), strict=True))),
        rows=np.sort(np.concatenate([part.rows for part in parts])),
        skipped=tuple(dict.fromkeys(entry for part in parts for entry in part.skipped)),
    )
