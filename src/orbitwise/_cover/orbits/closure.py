"""Shortest paths, in which a zero distance is an edge."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from orbitwise._core.progress import progress
from orbitwise._cover.radius_graph import RadiusGraph, least_per_pair, with_slack

_VALUES_AT_ONCE = 2**22


def close_matrix(direct: np.ndarray) -> np.ndarray:
    """For all pairs. SciPy would read a dense zero as no edge, so the input is made sparse."""
    n = len(direct)
    stored = sparse.csr_matrix((direct.ravel(), np.tile(np.arange(n), n), np.arange(n + 1) * n))
    return np.asarray(csgraph.dijkstra(stored))


def close(
    graph: RadiusGraph, radius: float, check_edges: Callable[[int], None] = lambda count: None
) -> RadiusGraph:
    """For paths no longer than the radius."""
    i, j, lengths = graph.pairs()
    shortest = np.full(len(graph), np.inf)
    np.minimum.at(shortest, np.concatenate([i, j]), np.tile(lengths, 2))
    # An edge lies on a longer path only if another at one of its ends fits beside it.
    extends = lengths + np.minimum(shortest[i], shortest[j]) <= with_slack(radius)
    linked, ends = np.unique(np.concatenate([i[extends], j[extends]]), return_inverse=True)
    if not len(linked):
        return graph
    first, second = np.split(ends, 2)
    inner = RadiusGraph.from_pairs(
        len(linked), [(first, second, lengths[extends])]
    ).lengths_matrix()
    edges, count = [(i, j, lengths)], 0
    step = max(1, _VALUES_AT_ONCE // len(linked))
    with progress("Shortest paths", len(linked)) as advance:
        for at in range(0, len(linked), step):
            sources = np.arange(at, min(at + step, len(linked)))
            paths = csgraph.dijkstra(inner, indices=sources, limit=with_slack(radius))
            row, column = np.nonzero(
                np.isfinite(paths) & (sources[:, None] < np.arange(len(linked)))
            )
            edges.append((linked[row + at], linked[column], paths[row, column]))
            check_edges(count := count + len(row))
            advance(len(sources))
    return RadiusGraph.from_pairs(len(graph), [least_per_pair(len(graph), edges)])
