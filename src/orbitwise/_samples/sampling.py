"""Seeded, class-balanced samples."""

import numpy as np

from orbitwise._core.dataset import Dataset, Rows, classes_or_one, keys_of, subset
from orbitwise._core.randomness import Keys, uniforms

_ITEM_STREAM, _CLASS_STREAM = -1, -2


def balanced_sample(keys: Keys, labels: Rows | None, count: int, seed: int) -> Rows:
    """Ascending rows of ``count`` items, as equal per class as the class sizes allow.

    A small class gives all that it has, and the others make up the rest. A larger sample with the
    same seed contains the smaller one.
    """
    if labels is None:
        labels = np.zeros(len(keys), np.int64)
    # Copies share a key; numbering them keeps them from entering the sample as one lump.
    copy_number = _rank_within(keys, labels).astype(np.uint64)
    luck = uniforms(keys + copy_number, seed, _ITEM_STREAM, 1)[:, 0]
    class_luck = uniforms(labels.astype(np.uint64), seed, _CLASS_STREAM, 1)[:, 0]
    turn = _rank_within(labels, luck)
    return np.sort(np.lexsort((class_luck, turn))[:count])


def part_of(data: Dataset, count: int, seed: int) -> Dataset:
    """A balanced sample of the loaded items, or all of them if they are no more."""
    if len(data) <= count:
        return data
    return subset(data, balanced_sample(keys_of(data), classes_or_one(data), count, seed))


def _rank_within(groups: np.ndarray, values: np.ndarray) -> Rows:
    """Each entry's place among the entries of its group, by ascending value."""
    order = np.lexsort((values, groups))
    ordered = groups[order]
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return rank
