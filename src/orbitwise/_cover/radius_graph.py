"""The pairs of items that lie within some radius, and shortest paths through them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from orbitwise._core.progress import progress

Pairs = tuple[np.ndarray, np.ndarray, np.ndarray]
_VALUES_AT_ONCE = 2**22


def with_slack(radius: float) -> float:
    """The bound that distances are compared with, so that rounding cannot break a tie."""
    return radius * (1 + 1e-9)


def least_per_pair(n: int, pieces: Sequence[Pairs]) -> Pairs:
    """Each (i, j) once, with the least of its lengths."""
    nothing = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    i, j, lengths = (np.concatenate(column) for column in zip(nothing, *pieces, strict=True))
    pairs, which = np.unique(i * n + j, return_inverse=True)
    least = np.full(len(pairs), np.inf)
    np.minimum.at(least, which, lengths)
    return pairs // n, pairs % n, least


@dataclass(frozen=True)
class RadiusGraph:
    """Symmetric, in compressed rows, with every item its own neighbour.

    The arrays are kept bare because sparse matrices drop stored zeros in many operations, and a
    zero distance is an edge.
    """

    starts: np.ndarray
    neighbours: np.ndarray
    lengths: np.ndarray

    @classmethod
    def from_pairs(cls, n: int, pieces: Sequence[Pairs]) -> RadiusGraph:
        """From (i, j, length) arrays that hold each unordered pair of distinct items once."""
        loops = np.arange(n, dtype=np.int64)  # NumPy 1 on Windows would wrap rows * n at 32 bits
        rows = np.concatenate([loops, *(p[0] for p in pieces), *(p[1] for p in pieces)])
        columns = np.concatenate([loops, *(p[1] for p in pieces), *(p[0] for p in pieces)])
        lengths = np.concatenate([np.zeros(n), *(p[2] for p in (*pieces, *pieces))])
        order = np.argsort(rows * n + columns)
        return cls(_starts(rows, n), columns[order].astype(np.int32), lengths[order])

    @classmethod
    def from_matrix(cls, distances: np.ndarray, radius: float) -> RadiusGraph:
        i, j = np.nonzero(np.triu(distances <= with_slack(radius), 1))
        return cls.from_pairs(len(distances), [(i, j, distances[i, j])])

    def __len__(self) -> int:
        return len(self.starts) - 1

    def owners(self) -> np.ndarray:
        """The row of each stored entry."""
        return np.repeat(np.arange(len(self), dtype=np.int64), np.diff(self.starts))

    def pairs(self) -> Pairs:
        rows = self.owners()
        upper = rows < self.neighbours
        return rows[upper], self.neighbours[upper].astype(np.int64), self.lengths[upper]

    def within(self, radius: float) -> RadiusGraph:
        kept = self.lengths <= with_slack(radius)
        starts = _starts(self.owners()[kept], len(self))
        return RadiusGraph(starts, self.neighbours[kept], self.lengths[kept])

    def lengths_matrix(self) -> sparse.csr_matrix:
        return self._matrix(self.lengths)

    def adjacency(self) -> sparse.csr_matrix:
        return self._matrix(np.ones(len(self.neighbours), np.int32))

    def _matrix(self, values: np.ndarray) -> sparse.csr_matrix:
        return sparse.csr_matrix((values, self.neighbours, self.starts), (len(self), len(self)))


def _starts(rows: np.ndarray, n: int) -> np.ndarray:
    return np.concatenate([[0], np.bincount(rows, minlength=n).cumsum()])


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
