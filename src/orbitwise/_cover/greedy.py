"""Quick covers and quick lower bounds."""

from __future__ import annotations

import heapq

import numpy as np
from scipy import sparse

from orbitwise._core.radius_graph import RadiusGraph
from orbitwise._cover.solution import Solution


def greedy_cover(graph: RadiusGraph) -> Solution:
    reach = graph.adjacency()
    return Solution.of(greedy_columns(reach), packing_bound(reach), "heuristic")


def greedy_columns(reach: sparse.csr_matrix) -> np.ndarray:
    """Keep taking the column that covers most uncovered rows; then drop any made needless."""
    columns = reach.tocsc()
    members = np.split(columns.indices, columns.indptr[1:-1])
    times_covered = np.zeros(reach.shape[0], np.int64)
    queue = [(-len(rows), column) for column, rows in enumerate(members)]
    heapq.heapify(queue)
    chosen, uncovered = [], reach.shape[0]
    while uncovered:
        # Gains only fall, so an entry that is still up to date is the best one.
        stale, column = heapq.heappop(queue)
        gain = int(np.count_nonzero(times_covered[members[column]] == 0))
        if gain == -stale:
            chosen.append(column)
            times_covered[members[column]] += 1
            uncovered -= gain
        elif gain:
            heapq.heappush(queue, (-gain, column))
    kept = []
    for column in reversed(chosen):
        if times_covered[members[column]].min() > 1:
            times_covered[members[column]] -= 1
        else:
            kept.append(column)
    return np.array(kept, np.int64)


def packing_bound(reach: sparse.csr_matrix) -> int:
    """A count of rows of which no two share a column: each needs a centre of its own."""
    taken = np.zeros(reach.shape[1], bool)
    count = 0
    for row in np.argsort(np.diff(reach.indptr), kind="stable"):
        options = reach.indices[reach.indptr[row] : reach.indptr[row + 1]]
        if not taken[options].any():
            taken[options] = True
            count += 1
    return count
