"""Orbit distances d(i, j) = min ‖g xᵢ − g′ xⱼ‖ for every pair, one tile at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.integer_product import choose_kernel
from orbitwise._cover.orbits.panels import Panel

TILE_ROWS = 1536
"""Views on each side of one matrix product."""

CANCELLED = 1e-4
"""Below this share of the squared lengths, cancellation has eaten a Gram distance's digits."""

LeastSquares = Callable[[Panel, Panel], Tensor]


@dataclass(frozen=True)
class Tile:
    """Distances from the items ``row``… to the items ``column``…, for row < column only.

    All other entries are infinite.
    """

    row: int
    column: int
    distances: np.ndarray


def least_squares(rows: Panel, columns: Panel) -> Tensor:
    """For each pair of items, the least squared distance between their views, in stored steps."""
    least = _least_by_integers if rows.is_bytes else _least_by_floats
    if max(rows.views.shape[1], columns.views.shape[1]) <= TILE_ROWS:
        return least(rows, columns)
    return torch.stack([least(a, b) for a in _view_runs(rows) for b in _view_runs(columns)]).amin(0)


def to_distances(squares: Tensor, panel: Panel) -> np.ndarray:
    return np.sqrt(squares.cpu().numpy()) / panel.unit


def panel_tiles(
    left: Panel, right: Panel, least: LeastSquares = least_squares, side: int | None = None
) -> Iterator[Tile]:
    """Every pair whose item on the left comes first. ``side`` sets the items on a tile's side."""
    for rows in left.split(side or max(1, TILE_ROWS // left.views.shape[1])):
        later = right.part(max(0, rows.start + 1 - right.start), len(right))
        for columns in later.split(side or max(1, TILE_ROWS // right.views.shape[1])):
            distances = to_distances(least(rows, columns), rows)
            if columns.start < rows.start + len(rows):
                not_later = np.tri(len(rows), len(columns), rows.start - columns.start, bool)
                distances[not_later] = np.inf
            yield Tile(rows.start, columns.start, distances)


def _view_runs(panel: Panel) -> Iterator[Panel]:
    runs = zip(panel.views.split(TILE_ROWS, 1), panel.norms.split(TILE_ROWS, 1), strict=True)
    return (Panel(panel.start, views, norms) for views, norms in runs)


def _least_by_integers(rows: Panel, columns: Panel) -> Tensor:
    kernel = choose_kernel(rows.views.device)
    gram = kernel(rows.views.flatten(0, 1), columns.views.flatten(0, 1))
    # |a|² − 2a·b in place, reduced over a's views before |b|² joins it in 64 bits.
    torch.add(rows.norms.reshape(-1, 1).to(gram.dtype), gram, alpha=-2, out=gram)
    partial = _least(gram.view(*rows.norms.shape, -1), 1)
    return _least(partial.view(len(rows), *columns.norms.shape) + columns.norms, 2)


def _least(values: Tensor, axis: int) -> Tensor:
    """``amin``, which is slow over an axis of one."""
    return values.squeeze(axis) if values.shape[axis] == 1 else values.amin(axis)


def _least_by_floats(rows: Panel, columns: Panel) -> Tensor:
    a, b = rows.views.flatten(0, 1), columns.views.flatten(0, 1)
    centre = a.mean(0)  # without it, data far from the origin would cancel everywhere
    near_a, near_b = a - centre, b - centre
    length_a, length_b = near_a.square().sum(1), near_b.square().sum(1)
    squares = torch.addmm(length_a[:, None], near_a, near_b.T, alpha=-2)
    shape = (*rows.norms.shape, *columns.norms.shape)
    least = (squares.view(*shape[:2], -1).amin(1) + length_b).view(len(rows), *shape[2:]).amin(2)

    # Pairs that may be near are measured again, by subtracting the views themselves.
    longest = length_a.view(shape[:2]).amax(1)[:, None] + length_b.view(shape[2:]).amax(1)
    near = (least <= CANCELLED * longest).nonzero()
    for items in near.split(max(1, 2**22 // (shape[1] * shape[3]))) if len(near) else ():
        i, j = items.T
        rough = squares.view(shape)[i, :, j] + length_b.view(shape[2:])[j, None]
        contenders = rough <= (least[i, j] + 1e-12 * longest[i, j])[:, None, None]
        least[i, j] = torch.inf
        for found in contenders.nonzero().split(max(1, 2**22 // a.shape[1])):
            pair, v, w = found.T
            exact = (rows.views[i[pair], v] - columns.views[j[pair], w]).square().sum(1)
            least.view(-1).scatter_reduce_(0, i[pair] * len(columns) + j[pair], exact, "amin")
    return least
