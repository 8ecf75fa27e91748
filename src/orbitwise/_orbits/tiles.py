"""Orbit distances d(i, j) = min ‖g xᵢ − g′ xⱼ‖, one tile of pairs at a time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._orbits.integer_product import choose_kernel
from orbitwise._orbits.panels import Panel, bytes_per_item, make_panel

PANEL_BYTES = 2**28
"""Views held at once, for each side of a product."""
TILE_ROWS = 1536
"""Views on each side of one matrix product."""

_MAX_ITEM_BYTES = 2**31
# Below this share of the squared lengths, cancellation has eaten a Gram distance's digits.
_CANCELLED = 1e-4


@dataclass(frozen=True)
class Tile:
    """Distances from the items ``row``… to the items ``column``…, for row < column only.

    All other entries are infinite.
    """

    row: int
    column: int
    distances: np.ndarray


def kernel_name(data: Dataset, orbit: Orbit, device: torch.device) -> str:
    return choose_kernel(device).name if orbit.keeps_bytes(data.x) else "float64"


def distance_tiles(data: Dataset, orbit: Orbit, device: torch.device) -> Iterator[Tile]:
    """Every unordered pair once."""
    if bytes_per_item(data, orbit) > _MAX_ITEM_BYTES:
        raise Error(
            f"The {orbit.size:,} views of one item under {orbit.transformation.spec} need over "
            "2 GiB. Lower --views or --size."
        )
    n = len(data)
    per_panel = max(1, PANEL_BYTES // bytes_per_item(data, orbit))
    runs = [range(start, min(start + per_panel, n)) for start in range(0, n, per_panel)]
    with progress(f"Distances under {orbit.transformation.spec}", n * (n + 1) / 2) as advance:
        for number, run in enumerate(runs):
            left = make_panel(data, orbit, run, device)
            for other in runs[number:]:
                right = left if other is run else make_panel(data, orbit, other, device)
                # ‖g x − g′ y‖ = ‖g′⁻¹ g x − y‖ in a group of isometries, so one side may stay.
                right = right.first_view() if orbit.is_isometric_group else right
                for tile in _panel_tiles(left, right):
                    yield tile
                    advance(np.isfinite(tile.distances).sum())


def _panel_tiles(left: Panel, right: Panel) -> Iterator[Tile]:
    for rows in left.split(max(1, TILE_ROWS // left.views.shape[1])):
        for columns in right.split(max(1, TILE_ROWS // right.views.shape[1])):
            skip = max(0, rows.start + 1 - columns.start)  # these columns are below the diagonal
            if skip >= len(columns):
                continue
            columns = Panel(columns.start + skip, columns.views[skip:], columns.norms[skip:])
            distances = _least_distances(rows, columns)
            distances[np.tri(len(rows), len(columns), rows.start - columns.start, bool)] = np.inf
            yield Tile(rows.start, columns.start, distances)


def _least_distances(rows: Panel, columns: Panel) -> np.ndarray:
    is_bytes = rows.views.dtype == torch.int8
    least_squares = _least_by_integers if is_bytes else _least_by_floats
    # An orbit too long for one tile is cut into runs of views.
    parts = [least_squares(a, b) for a in _view_runs(rows) for b in _view_runs(columns)]
    squares = torch.stack(parts).amin(0).cpu().numpy()
    return np.asarray(np.sqrt(squares) / (255 if is_bytes else 1))


def _view_runs(panel: Panel) -> Iterator[Panel]:
    runs = zip(panel.views.split(TILE_ROWS, 1), panel.norms.split(TILE_ROWS, 1), strict=True)
    return (Panel(panel.start, views, norms) for views, norms in runs)


def _least_by_integers(rows: Panel, columns: Panel) -> Tensor:
    kernel = choose_kernel(rows.views.device)
    gram = kernel(rows.views.flatten(0, 1), columns.views.flatten(0, 1))
    # |a|² − 2a·b in place, reduced over a's views before |b|² joins it in 64 bits.
    torch.add(rows.norms.reshape(-1, 1).to(gram.dtype), gram, alpha=-2, out=gram)
    partial = gram.view(*rows.norms.shape, -1).amin(1)
    return (partial.view(len(rows), *columns.norms.shape) + columns.norms).amin(2)


def _least_by_floats(rows: Panel, columns: Panel) -> Tensor:
    a, b = rows.views.flatten(0, 1), columns.views.flatten(0, 1)
    centre = a.mean(0)  # without it, data far from the origin would cancel everywhere
    near_a, near_b = a - centre, b - centre
    lengths = near_a.square().sum(1, keepdim=True) + near_b.square().sum(1)
    squares = torch.addmm(lengths, near_a, near_b.T, alpha=-2)
    doubtful = (squares <= lengths.mul_(_CANCELLED)).nonzero()
    for pairs in doubtful.split(max(1, 2**22 // a.shape[1])):
        i, j = pairs.T
        squares[i, j] = (a[i] - b[j]).square().sum(1)
    return squares.view(*rows.norms.shape, *columns.norms.shape).amin(1).amin(2)
