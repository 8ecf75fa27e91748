"""Cutting footage into scenes. Its frames follow each other with no gap to set copies apart."""

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, Rows
from orbitwise._samples.near_copies import patterns, related_groups

# Among items that vary in d ways, the 8th nearest is 8 ** (1 / d) times as far as the nearest.
# Photos and digits vary in eight ways or more, and frames along a path in two or three.
_NEIGHBOURS, _MOST_WAYS = 8, 4
_FRAMES_IN_A_SCENE = 24
_FEWEST_SCENES, _MOST_ITEMS = 8, 5000


def scenes(data: Dataset) -> Rows | None:
    """Groups of frames that show nearly the same, with their copies. None if it is no footage."""
    count = len(data) // _FRAMES_IN_A_SCENE
    if data.form.kind != "image" or data.groups is not None:
        return None
    if count < _FEWEST_SCENES or len(data) > _MOST_ITEMS:
        return None
    points, groups = patterns(data), related_groups(data)
    apart = torch.cdist(points, points).numpy()
    apart[groups[:, None] == groups] = np.inf
    nearest = np.partition(apart, (0, _NEIGHBOURS - 1), axis=1)
    first, last = np.median(nearest[:, [0, _NEIGHBOURS - 1]], axis=0)
    if not first * _NEIGHBOURS ** (1 / _MOST_WAYS) < last < np.inf:
        return None
    from scipy.cluster.hierarchy import fcluster, linkage

    cut = fcluster(linkage(points.numpy(), "ward"), count, "maxclust")
    firsts = np.unique(groups, return_index=True)[1]  # copies go where the first of them does
    return np.unique(cut[firsts][groups], return_inverse=True)[1]
