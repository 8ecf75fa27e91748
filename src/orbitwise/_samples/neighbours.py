"""Likely nearest neighbours of unit vectors, in about linear time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

_MOST_SEARCHED_WHOLE = 2048
_MOST_IN_A_CELL = 512
_TREES = 3


def likely_neighbours(points: Tensor, count: int) -> Tensor:
    """For each point the rows of ``count`` near ones, itself among them.

    A large set is halved again and again, in several ways, and searched within the cells.
    """
    rows = torch.arange(len(points))
    count = min(count, len(points))
    if len(points) <= _MOST_SEARCHED_WHOLE:
        return torch.cat([(part @ points.T).topk(count).indices for part in points.split(512)])
    rng = np.random.default_rng(0)
    found = torch.empty(len(points), _TREES, count, dtype=torch.int64)
    likeness = torch.empty(found.shape)
    for tree in range(_TREES):
        for cell in _cells(points, rows, rng):
            best = (points[cell] @ points[cell].T).topk(count, sorted=False)
            found[cell, tree], likeness[cell, tree] = cell[best.indices], best.values
    found, order = found.flatten(1).sort(stable=True)
    likeness = likeness.flatten(1).gather(1, order)
    likeness[:, 1:][found[:, 1:] == found[:, :-1]] = -torch.inf
    return found.gather(1, likeness.topk(count).indices)


def _cells(points: Tensor, rows: Tensor, rng: np.random.Generator) -> Iterator[Tensor]:
    if len(rows) <= _MOST_IN_A_CELL:
        yield rows
        return
    # The line between two of the points follows the data's spread, and hardly its noise.
    one, other = points[rows[torch.from_numpy(rng.choice(len(rows), 2, replace=False))]]
    for half in rows[(points[rows] @ (one - other)).argsort(stable=True)].chunk(2):
        yield from _cells(points, half, rng)
