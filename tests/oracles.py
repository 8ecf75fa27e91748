"""Plain float64 definitions, for the fast paths to be compared with."""

import itertools

import numpy as np
import torch

from orbitwise._core.dataset import keys_of


def all_views(data, orbit):
    """N×V×D float64, with bytes scaled to [0, 1]."""
    views = torch.stack(list(orbit.views(data.x, keys_of(data), torch.float64)), dim=1)
    return views.flatten(2).double().numpy() / (255 if views.dtype == torch.uint8 else 1)


def orbit_distances(views):
    return np.array(
        [[np.linalg.norm(a[:, None] - b[None], axis=2).min() for b in views] for a in views]
    )


def shortest_paths(distances):
    for via in range(len(distances)):
        distances = np.minimum(distances, distances[:, [via]] + distances[[via]])
    return distances


def covering_number(reaches):
    """The size of the smallest set of columns that has a True in every row."""
    for size in range(1, len(reaches) + 1):
        for centres in itertools.combinations(range(len(reaches)), size):
            if reaches[:, centres].any(axis=1).all():
                return size
    raise AssertionError("an item does not reach itself")
