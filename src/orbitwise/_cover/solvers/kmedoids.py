"""Algorithm 1 of Zhu, An and Huang (2021): covers from k-medoids clusterings."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from orbitwise._core.progress import progress
from orbitwise._cover.radius_graph import RadiusGraph, with_slack
from orbitwise._cover.solvers.solution import Solution, dual_bound


class MedoidSweep:
    """Clusterings for k = n down to 1. They do not depend on the radius, so radii share them."""

    def __init__(self, distances: np.ndarray) -> None:
        self.distances = distances
        self.clusterings = list(_sweep(distances))

    def cover(self, radius: float) -> Solution:
        """The least of k + (items farther than the radius from their medoid), over all k."""
        covers = (
            np.concatenate([medoids, np.flatnonzero(gaps > with_slack(radius))])
            for medoids, gaps in self.clusterings
        )
        centres = min(covers, key=len)
        reach = RadiusGraph.from_matrix(self.distances, radius).adjacency()
        return Solution.of(centres, dual_bound(reach, len(centres)), "heuristic")


def _sweep(distances: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Medoids, and each item's distance to its own. Each k starts from the k above."""
    medoids = np.arange(len(distances))
    with progress("k-medoids", len(distances)) as advance:
        while True:
            medoids, cluster, gaps = alternate(distances, medoids)
            yield medoids, gaps
            if len(medoids) == 1:
                return
            others = distances[medoids]
            others[cluster, np.arange(len(cluster))] = np.inf
            cost_of_removal = np.bincount(cluster, others.min(0) - gaps, len(medoids))
            medoids = np.delete(medoids, cost_of_removal.argmin())
            advance(1)


def alternate(
    distances: np.ndarray, medoids: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Assign items and re-centre clusters in turn, until no medoid moves."""
    items = np.arange(len(distances))
    while True:
        cluster = distances[medoids].argmin(0)
        cluster[medoids] = np.arange(len(medoids))  # among copies, a medoid keeps itself
        membership = sparse.csr_matrix((np.ones(len(items)), (cluster, items)))
        spread = (membership @ distances)[cluster, items]
        order = np.lexsort((spread, cluster))
        best = order[np.searchsorted(cluster[order], np.arange(len(medoids)))]
        moves = spread[best] < spread[medoids] * (1 - 1e-12)
        if not moves.any():
            return medoids, cluster, distances[medoids[cluster], items]
        medoids = np.where(moves, best, medoids)
