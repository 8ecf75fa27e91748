"""From tiles of orbit distances to the pseudometric ρ, whole or up to a radius."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csgraph

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.radius_graph import RadiusGraph, with_slack
from orbitwise._orbits.tiles import distance_tiles

MAX_EDGES = 50_000_000
MAX_DENSE_ITEMS = 12_000

_VALUES_AT_ONCE = 2**23


@dataclass(frozen=True)
class Neighbourhoods:
    graph: RadiusGraph
    class_distance: float | None
    """The least ρ between differently labelled items."""


def measure_neighbourhoods(
    data: Dataset, orbit: Orbit, radius: float, device: torch.device
) -> Neighbourhoods:
    """All pairs with ρ ≤ radius. A path that short has no longer edge, so the rest can go."""
    labels = None if data.y is None else data.y.numpy()
    edges: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
    count, between = 0, np.inf
    for tile in distance_tiles(data, orbit, device):
        i, j = np.nonzero(tile.distances <= with_slack(radius))
        edges.append((i + tile.row, j + tile.column, tile.distances[i, j]))
        _check_edges(count := count + len(i), radius)
        if labels is not None:
            # Any path between classes has an edge between classes, so the least d is the least ρ.
            height, width = tile.distances.shape
            differ = labels[tile.row :][:height, None] != labels[tile.column :][:width]
            between = min(between, tile.distances.min(where=differ, initial=np.inf))
    graph = RadiusGraph.from_pairs(len(data), edges)
    if not orbit.is_isometric_group:
        graph = close(graph, radius)
    return Neighbourhoods(graph, float(between) if np.isfinite(between) else None)


def nearest_neighbour_distances(data: Dataset, orbit: Orbit, device: torch.device) -> np.ndarray:
    """For each item, the least positive distance to another; infinite if there is none."""
    nearest = np.full(len(data), np.inf)
    for tile in distance_tiles(data, orbit, device):
        for start, axis in ((tile.row, 1), (tile.column, 0)):
            least = tile.distances.min(axis, where=tile.distances > 0, initial=np.inf)
            span = nearest[start : start + len(least)]
            np.minimum(span, least, out=span)
    return nearest


def distance_matrices(
    data: Dataset, orbit: Orbit, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """d and ρ for all pairs."""
    if len(data) > MAX_DENSE_ITEMS:
        raise Error(
            f"A whole distance matrix is limited to {MAX_DENSE_ITEMS:,} items, and there are "
            f"{len(data):,}. Lower --samples, or use cover's exact or greedy method."
        )
    direct = np.full((len(data), len(data)), np.inf)
    for tile in distance_tiles(data, orbit, device):
        height, width = tile.distances.shape
        direct[tile.row : tile.row + height, tile.column : tile.column + width] = tile.distances
    direct = np.minimum(direct, direct.T)
    np.fill_diagonal(direct, 0)
    return direct, direct if orbit.is_isometric_group else close_matrix(direct)


def close_matrix(direct: np.ndarray) -> np.ndarray:
    """All shortest paths. SciPy would read a dense zero as no edge, so the input is sparse."""
    n = len(direct)
    stored = sparse.csr_matrix((direct.ravel(), np.tile(np.arange(n), n), np.arange(n + 1) * n))
    return np.asarray(csgraph.dijkstra(stored))


def close(graph: RadiusGraph, radius: float) -> RadiusGraph:
    """Shortest paths no longer than the radius. A stored zero is an edge."""
    linked = np.flatnonzero(np.diff(graph.starts) > 1)
    number = np.cumsum(np.diff(graph.starts) > 1) - 1
    i, j, lengths = graph.pairs()
    inner = RadiusGraph.from_pairs(len(linked), [(number[i], number[j], lengths)]).lengths_matrix()
    edges, count = [], 0
    step = max(1, _VALUES_AT_ONCE // max(1, len(linked)))
    with progress("Shortest paths", len(linked)) as advance:
        for at in range(0, len(linked), step):
            sources = np.arange(at, min(at + step, len(linked)))
            paths = csgraph.dijkstra(inner, indices=sources, limit=with_slack(radius))
            i, j = np.nonzero(np.isfinite(paths) & (sources[:, None] < np.arange(len(linked))))
            edges.append((linked[i + at], linked[j], paths[i, j]))
            _check_edges(count := count + len(i), radius)
            advance(len(sources))
    return RadiusGraph.from_pairs(len(graph), edges)


def _check_edges(count: int, radius: float) -> None:
    if count > MAX_EDGES:
        raise Error(
            f"Over {MAX_EDGES:,} pairs lie within ε = {radius:g}. Lower --epsilon or --samples."
        )
