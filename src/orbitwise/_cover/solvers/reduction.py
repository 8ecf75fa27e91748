"""Shrinking a cover problem without changing its optimum."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

_MOST_OVERLAP_WORK = 2e8


@dataclass(frozen=True)
class ReducedCover:
    """What is left to decide, once the ``forced`` centres are taken."""

    forced: np.ndarray
    candidates: np.ndarray
    """The item that each column stands for."""
    reach: sparse.csr_matrix
    """Uncovered items × candidates, 1 where the candidate covers the item."""

    def centres(self, columns: np.ndarray) -> np.ndarray:
        return np.concatenate([self.forced, self.candidates[columns]])

    def independent_parts(self, least_columns: int) -> list[tuple[sparse.csr_matrix, np.ndarray]]:
        """Each part's matrix and columns, smallest first. Tiny components share a part."""
        rows = self.reach.shape[0]
        if not rows:
            return []
        links = sparse.bmat([[None, self.reach], [self.reach.T, None]])
        component = csgraph.connected_components(links, directed=False)[1]
        sizes = np.bincount(component[rows:])
        part, number, filled = np.empty(len(sizes), np.int64), 0, 0
        for c in np.argsort(sizes, kind="stable"):
            if filled and filled + sizes[c] > least_columns:
                number, filled = number + 1, 0
            part[c], filled = number, filled + sizes[c]
        of_row, of_column = part[component[:rows]], part[component[rows:]]
        owned = (np.flatnonzero(of_column == p) for p in range(number + 1))
        return [(self.reach[of_row == p][:, own], own) for p, own in enumerate(owned)]


def reduce(adjacency: sparse.csr_matrix) -> ReducedCover:
    """Apply three safe rules until none changes anything.

    An item with one candidate forces it. A candidate that covers a subset of another's items
    can go. So can an item whose candidates include all of another item's.
    """
    reach, candidates = adjacency, np.arange(adjacency.shape[1])
    forced = [candidates[:0]]
    while reach.shape[0]:
        before = reach.shape
        only = np.unique(reach.indices[reach.indptr[:-1][np.diff(reach.indptr) == 1]])
        forced.append(candidates[only])
        reach = reach[reach[:, only].getnnz(axis=1) == 0]

        columns = reach.T.tocsr()
        useful = (np.diff(columns.indptr) > 0) & ~_nested(columns, drop_inner=True)
        reach, candidates = reach[:, useful], candidates[useful]
        reach = reach[~_nested(reach, drop_inner=False)]
        if reach.shape == before:
            break
    return ReducedCover(np.concatenate(forced), candidates, reach)


def _nested(sets: sparse.csr_matrix, *, drop_inner: bool) -> np.ndarray:
    """Rows that lie inside (or else around) another row. Of equal rows, the first stays."""
    dropped = np.zeros(sets.shape[0], bool)
    if (sets.getnnz(axis=0).astype(np.float64) ** 2).sum() > _MOST_OVERLAP_WORK:
        return dropped
    sizes = np.diff(sets.indptr)
    overlap = (sets @ sets.T).tocoo()
    inside = overlap.data == sizes[overlap.row]
    inner, outer = overlap.row[inside], overlap.col[inside]
    loser, winner = (inner, outer) if drop_inner else (outer, inner)
    dropped[loser[(sizes[inner] < sizes[outer]) | (loser > winner)]] = True
    return dropped
