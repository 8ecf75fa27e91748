"""A checked cover, and proven lower bounds on its size in time linear in the graph."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from orbitwise._cover.radius_graph import RadiusGraph

_ROUNDS, _PATIENCE = 400, 12


@dataclass(frozen=True)
class Solution:
    centres: np.ndarray
    lower_bound: int
    """Proven: no cover is smaller."""
    status: str
    """``optimal`` where the bound meets the size; else ``time-limit`` or ``heuristic``."""

    @classmethod
    def of(cls, centres: np.ndarray, lower_bound: int, otherwise: str) -> Solution:
        status = "optimal" if lower_bound == len(centres) else otherwise
        return cls(np.sort(centres), lower_bound, status)


def assign(graph: RadiusGraph, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each item's nearest centre and its distance. This is also the check of every cover."""
    is_centre = np.zeros(len(graph), bool)
    is_centre[centres] = True
    to_centre = is_centre[graph.neighbours]
    items, options = graph.owners()[to_centre], graph.neighbours[to_centre].astype(np.int64)
    lengths = graph.lengths[to_centre]
    order = np.lexsort((options != items, lengths, items))  # a centre keeps itself
    covered, first = np.unique(items[order], return_index=True)
    if len(covered) < len(graph) or is_centre.sum() != len(centres):
        raise AssertionError("A solver returned centres that are not a cover. Please report this.")
    return options[order[first]], lengths[order[first]]


def packing(reach: sparse.csr_matrix) -> np.ndarray:
    """Rows of which no two share a column: each needs a centre of its own."""
    taken = np.zeros(reach.shape[1], bool)
    rows = []
    for row in np.argsort(np.diff(reach.indptr), kind="stable"):
        options = reach.indices[reach.indptr[row] : reach.indptr[row + 1]]
        if not taken[options].any():
            taken[options] = True
            rows.append(row)
    return np.array(rows, np.int64)


def dual_bound(reach: sparse.csr_matrix, known_size: int) -> int:
    """The Lagrangian bound, by subgradient ascent; it tends to the linear programme's.

    For any prices u ≥ 0 on the rows, a cover has at least Σu − Σ max(0, a column's prices − 1)
    columns, so the bound is valid wherever the ascent stops.
    """
    matrix = reach.astype(np.float64)
    prices = np.zeros(matrix.shape[0])
    prices[packing(reach)] = 1
    best, pace, stalled = 0.0, 0.5, 0
    direction = np.zeros_like(prices)
    for _ in range(_ROUNDS):
        excess = matrix.T @ prices - 1
        value = prices.sum() - excess[excess > 0].sum()
        stalled = 0 if value > best else stalled + 1
        best, pace = max(best, value), pace / 2 if stalled % _PATIENCE == _PATIENCE - 1 else pace
        if best - 1e-6 > known_size - 1 or pace < 1e-3:
            break
        slope = 1 - matrix @ (excess > 0)
        direction = 0.7 * direction + 0.3 * slope  # smoothing damps the zigzag
        direction[(prices == 0) & (direction < 0)] = 0
        length = pace * (known_size - value) / max(direction @ direction, 1e-9)
        prices = np.clip(prices + length * direction, 0, 1)
    return math.ceil(best - 1e-6)
