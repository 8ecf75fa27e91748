"""From an orbit to covers at any radius, by the method that the user chose."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.orbit import Orbit
from orbitwise._cover.orbits.graph import Neighbourhoods, distance_matrices, measure_neighbourhoods
from orbitwise._cover.orbits.resources import Resources
from orbitwise._cover.radius_graph import RadiusGraph
from orbitwise._cover.solvers.exact import exact_cover
from orbitwise._cover.solvers.greedy import greedy_cover
from orbitwise._cover.solvers.kmedoids import MedoidSweep
from orbitwise._cover.solvers.solution import Solution

METHODS = ("exact", "greedy", "kmedoids")
MAX_KMEDOIDS_ITEMS = 3000


@dataclass(frozen=True)
class Measured(Neighbourhoods):
    solve: Callable[[float], Solution]


@dataclass(frozen=True)
class Solver:
    method: str
    time_limit: float
    resources: Resources

    def measure(
        self, data: Dataset, orbit: Orbit, radius: float, classes_within: float | None
    ) -> Measured:
        """One distance pass. Two classes are known to come within ``classes_within``."""
        if self.method == "kmedoids":
            return self._for_medoids(data, orbit, radius)
        found = measure_neighbourhoods(data, orbit, radius, classes_within, self.resources)

        def solve(epsilon: float) -> Solution:
            graph = found.graph.within(epsilon)
            is_greedy = self.method == "greedy"
            return greedy_cover(graph) if is_greedy else exact_cover(graph, self.time_limit)

        return Measured(found.graph, found.class_distance, found.plan, functools.cache(solve))

    def _for_medoids(self, data: Dataset, orbit: Orbit, radius: float) -> Measured:
        if len(data) > MAX_KMEDOIDS_ITEMS:
            raise Error(
                f"--method kmedoids takes cubic time, and is limited to {MAX_KMEDOIDS_ITEMS:,} "
                "items. Lower --samples, or use --method exact."
            )
        _, closed = distance_matrices(data, orbit, self.resources.device)
        between = closed[:0] if data.y is None else closed[(data.y[:, None] != data.y).numpy()]
        least = float(between.min()) if between.size else None
        graph = RadiusGraph.from_matrix(closed, radius)
        return Measured(graph, least, "dense", functools.cache(MedoidSweep(closed).cover))
