"""A checked cover, with each item assigned to a centre."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from orbitwise._cover.radius_graph import RadiusGraph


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
