"""Quick covers: greedy, then improved by swaps."""

import heapq

import numpy as np
from scipy import sparse

from orbitwise._cover.radius_graph import RadiusGraph
from orbitwise._cover.solvers.reduction import reduce
from orbitwise._cover.solvers.solution import Solution, dual_bound

_SWAP_ROUNDS, _PATIENCE = 30, 4


def greedy_cover(graph: RadiusGraph) -> Solution:
    problem = reduce(graph.adjacency())
    columns = improve_by_swaps(problem.reach, greedy_columns(problem.reach))
    bound = len(problem.forced) + dual_bound(problem.reach, len(columns))
    return Solution.of(problem.centres(columns), bound, "heuristic")


def greedy_columns(reach: sparse.csr_matrix) -> np.ndarray:
    """Keep taking the column that covers most uncovered rows."""
    members = _members(reach)
    uncovered = np.ones(reach.shape[0], bool)
    queue = [(-len(rows), column) for column, rows in enumerate(members)]
    heapq.heapify(queue)
    chosen, left = [], reach.shape[0]
    while left:
        # Gains only fall, so an entry that is still up to date is the best one.
        stale, column = heapq.heappop(queue)
        gain = int(np.count_nonzero(uncovered[members[column]]))
        if gain == -stale:
            chosen.append(column)
            uncovered[members[column]] = False
            left -= gain
        elif gain:
            heapq.heappush(queue, (-gain, column))
    return np.array(chosen, np.int64)


def improve_by_swaps(reach: sparse.csr_matrix, columns: np.ndarray) -> np.ndarray:
    """Add a column, and drop those that it makes needless. An even swap may open a better one."""
    members, rng = _members(reach), np.random.default_rng(0)
    chosen = np.bincount(columns, minlength=reach.shape[1]) > 0
    times_covered = reach @ chosen.astype(np.int64)

    def drop_needless(candidates: np.ndarray) -> int:
        dropped = 0
        for column in candidates:
            if chosen[column] and times_covered[members[column]].min() > 1:
                times_covered[members[column]] -= 1
                chosen[column] = False
                dropped += 1
        return dropped

    drop_needless(columns[::-1])
    stalled = 0
    for _ in range(_SWAP_ROUNDS if len(columns) > 1 else 0):
        before = chosen.sum()
        replaces = _replacements(reach, chosen, times_covered)
        counts = np.diff(replaces.indptr)
        options = np.flatnonzero((counts > 0) & ~chosen)
        for column in options[np.argsort(rng.random(len(options)) - counts[options])]:
            rivals = replaces.indices[replaces.indptr[column] : replaces.indptr[column + 1]]
            if chosen[rivals].any():
                times_covered[members[column]] += 1
                chosen[column] = True
                if not drop_needless(rivals):
                    drop_needless(np.array([column]))
        drop_needless(np.flatnonzero(chosen & (reach.T @ (times_covered == 1) == 0)))
        stalled = 0 if chosen.sum() < before else stalled + 1
        if stalled == _PATIENCE:
            break
    return np.flatnonzero(chosen)


def _replacements(
    reach: sparse.csr_matrix, chosen: np.ndarray, times_covered: np.ndarray
) -> sparse.csr_matrix:
    """Columns × columns: whether the first covers every row that only the second covers now."""
    lone = reach[times_covered == 1]
    owned = lone.multiply(chosen[None]).tocsr()
    owned.eliminate_zeros()
    overlap = (lone.T @ owned).tocsr()
    overlap.data = (overlap.data == owned.getnnz(axis=0)[overlap.indices]).astype(np.int32)
    overlap.eliminate_zeros()
    return overlap


def _members(reach: sparse.csr_matrix) -> list[np.ndarray]:
    columns = reach.tocsc()
    return np.split(columns.indices, columns.indptr[1:-1])
