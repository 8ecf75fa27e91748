"""Seeded, class-balanced samples and held-out parts."""

from dataclasses import replace

import numpy as np

from orbitwise._core.dataset import Dataset, Rows, classes_or_one, keys_of, subset
from orbitwise._core.randomness import Keys, uniforms
from orbitwise._samples.copies import independent_groups

_ITEM_STREAM, _CLASS_STREAM = -1, -2
_SPLIT_STREAM = -5


def balanced_sample(keys: Keys, labels: Rows | None, count: int, seed: int) -> Rows:
    """Ascending rows of ``count`` items, as equal per class as the class sizes allow.

    A small class gives all that it has, and the others make up the rest. A larger sample with the
    same seed contains the smaller one.
    """
    if labels is None:
        labels = np.zeros(len(keys), np.int64)
    # Copies share a key; numbering them keeps them from entering the sample as one lump.
    copy_number = _rank_within(keys, labels).astype(np.uint64)
    draws = uniforms(keys + copy_number, seed, _ITEM_STREAM, 1)[:, 0]
    class_draws = uniforms(labels.astype(np.uint64), seed, _CLASS_STREAM, 1)[:, 0]
    turn = _rank_within(labels, draws)
    return np.sort(np.lexsort((class_draws, turn))[:count])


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


def hold_out(data: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """The rest, and about ``share`` of each class; None if no class can spare anything."""
    labels, groups = classes_or_one(data), independent_groups(data)
    draws = np.ones(groups.max() + 1)
    np.minimum.at(draws, groups, uniforms(keys_of(data), seed, _SPLIT_STREAM, 1)[:, 0])
    sizes = np.bincount(groups)
    draws = 1 - (1 - draws) ** sizes  # the least of k uniforms, made uniform again
    members = np.split(np.argsort(groups, kind="stable"), sizes.cumsum()[:-1])

    left = np.bincount(labels)
    wanted = share * left
    held = np.zeros(len(data), bool)
    for group in np.argsort(draws, kind="stable"):
        classes, counts = np.unique(labels[members[group]], return_counts=True)
        if wanted[classes] @ counts >= 0.5 * counts.sum() and (left[classes] > counts).all():
            held[members[group]] = True
            wanted[classes] -= counts
            left[classes] -= counts
    if not held.any():
        return data, None
    rest, out = (subset(data, np.flatnonzero(side)) for side in (~held, held))
    return rest, replace(out, test=None)
