"""Finding items that are not independent of each other."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from orbitwise._core.dataset import Dataset, Rows, keys_of
from orbitwise._core.randomness import Keys, content_keys


def copy_keys(data: Dataset) -> Keys:
    """Keys that copies share, even where one image is a flip or a quarter turn of the other."""
    if data.form.kind != "image":
        return keys_of(data)
    x = data.x.numpy()
    poses = [x, x.swapaxes(-1, -2)] if x.shape[-1] == x.shape[-2] else [x]
    flips = [
        pose[..., ::down, ::across] for pose in poses for down in (1, -1) for across in (1, -1)
    ]
    return np.minimum.reduce([content_keys(flip) for flip in flips])


def independent_groups(data: Dataset) -> Rows:
    """Numbers from 0 that join the user's groups and all copies: what is held out together."""
    n = len(data)
    ties = [copy_keys(data), *([] if data.groups is None else [data.groups])]
    firsts = []
    for tie in ties:
        _, first, which = np.unique(tie, return_index=True, return_inverse=True)
        firsts.append(first[which])
    links = (np.tile(np.arange(n), len(ties)), np.concatenate(firsts))
    graph = sparse.coo_matrix((np.ones(n * len(ties)), links), shape=(n, n))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)
