"""Holding items out, with related items kept on one side."""

from dataclasses import replace

import numpy as np

from orbitwise._core.dataset import Dataset, classes_or_one, keys_of, subset
from orbitwise._core.randomness import uniforms
from orbitwise._samples.copies import independent_groups

_SPLIT_STREAM = -5


def hold_out(data: Dataset, share: float, seed: int) -> tuple[Dataset, Dataset | None]:
    """The rest, and about ``share`` of each class; None if no class can spare anything."""
    labels, groups = classes_or_one(data), independent_groups(data)
    luck = np.ones(groups.max() + 1)
    np.minimum.at(luck, groups, uniforms(keys_of(data), seed, _SPLIT_STREAM, 1)[:, 0])
    sizes = np.bincount(groups)
    luck = 1 - (1 - luck) ** sizes  # the least of k uniforms, made uniform again
    members = np.split(np.argsort(groups, kind="stable"), sizes.cumsum()[:-1])

    left = np.bincount(labels)
    wanted = share * left
    held = np.zeros(len(data), bool)
    for group in np.argsort(luck, kind="stable"):
        classes, counts = np.unique(labels[members[group]], return_counts=True)
        if wanted[classes] @ counts >= 0.5 * counts.sum() and (left[classes] > counts).all():
            held[members[group]] = True
            wanted[classes] -= counts
            left[classes] -= counts
    if not held.any():
        return data, None
    rest, out = (subset(data, np.flatnonzero(side)) for side in (~held, held))
    return rest, replace(out, test=None)
