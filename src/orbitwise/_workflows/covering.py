"""What is the covering number?"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset, in_content_order
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import Error, non_negative, one_of, whole_number
from orbitwise._core.orbit import Orbit
from orbitwise._core.radius_graph import RadiusGraph
from orbitwise._core.result import Record, Result
from orbitwise._cover.exact import exact_cover
from orbitwise._cover.greedy import greedy_cover
from orbitwise._cover.kmedoids import MedoidSweep
from orbitwise._cover.solution import Solution, assign
from orbitwise._io import DataLike, Reading, read
from orbitwise._orbits.graph import (
    distance_matrices,
    measure_neighbourhoods,
    nearest_neighbour_distances,
)
from orbitwise._orbits.tiles import kernel_name
from orbitwise._workflows.candidates import Specs, default_candidates, parse_candidates
from orbitwise._workflows.summary import DataSummary, summarise
from orbitwise.transforms import parse

METHODS = ("exact", "greedy", "kmedoids")
DRAWN_VIEWS = 50
MAX_KMEDOIDS_ITEMS = 3000

_RADIUS_QUANTILES = (0.05, 0.2, 0.5)


@dataclass(frozen=True, eq=False, kw_only=True)
class Cover(Record):
    """Centres that bring every item within ``epsilon``. Row numbers are the input's."""

    epsilon: float
    size: int
    lower_bound: int
    """Proven: no cover of these views is smaller."""
    status: str
    """``optimal``, ``time-limit`` or ``heuristic``."""
    normalised: int | None
    """The size at ``normalised_epsilon``; None without two classes that lie apart."""
    normalised_lower_bound: int | None
    normalised_epsilon: float | None
    """``epsilon`` times the share of the least distance between classes that is left."""
    centres: np.ndarray
    weights: np.ndarray
    """Items in each centre's cell."""
    assignments: np.ndarray
    """The centre of each of ``data.rows``."""
    distances: np.ndarray
    """From each of ``data.rows`` to its centre."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Covered(Record):
    """One transformation's covers."""

    transform: str
    views: int
    whole_orbit: bool
    """If not, views were drawn, and the sizes are upper bounds on the whole family's."""
    class_distance: float | None
    """The least distance between differently labelled items."""
    kernel: str | None
    covers: tuple[Cover, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Covering(Result):
    """What :func:`orbitwise.cover` returns. ``result["hflip"]`` finds a candidate."""

    data: DataSummary
    method: str
    candidates: tuple[Covered, ...]

    def __getitem__(self, transform: str) -> Covered:
        return {candidate.transform: candidate for candidate in self.candidates}[transform]


def cover(
    data: DataLike,
    labels: Any = None,
    *,
    transforms: Specs | None = None,
    epsilon: float | Iterable[float] | None = None,
    method: Literal["exact", "greedy", "kmedoids"] = "exact",
    time_limit: float = 30.0,
    views: int | None = None,
    samples: int | Literal["all"] = 1000,
    seed: int = 0,
    size: int | Literal["native"] | None = None,
    device: str | torch.device = "cpu",
    **reading: Unpack[Reading],
) -> Covering:
    """The sample covering numbers of Zhu, An and Huang (2021).

    Args:
        transforms: Specs, transformations or callables. By default, those that suit the data.
        epsilon: One radius or several. By default, three taken from the data.
        method: ``kmedoids`` is the paper's Algorithm 1; like ``greedy``, it may overshoot.
        time_limit: Seconds for each exact cover, after which its lower bound may fall short.
        views: The most views of an item. By default, a whole listed orbit, or 50 draws.
        size: The analysed side in pixels. By default, images above 32×32 shrink to that.

    The other arguments are those of :func:`load`.

    >>> result = cover(np.arange(10.0), transforms="none", epsilon=[0.5, 1, 2, 5])
    >>> [c.size for c in result["none"].covers]
    [10, 4, 2, 1]
    """
    candidates, radii, most = parse_candidates(transforms), check_radii(epsilon), check_views(views)
    solver = Solver(one_of("method", method, METHODS), non_negative("--time-limit", time_limit))
    place = resolve_device(device)
    sample = read(data, labels, samples=samples, seed=seed, size=size, **reading)
    sample = in_content_order(sample)
    orbits = [
        Orbit.plan(candidate, sample.form, most=most, drawn=DRAWN_VIEWS, seed=seed)
        for candidate in candidates or default_candidates(sample)
    ]
    covered = cover_each(sample, orbits, radii, solver, place)
    return Covering(data=summarise(sample, seed), method=method, candidates=tuple(covered))


def check_radii(epsilon: float | Iterable[float] | None) -> list[float]:
    if epsilon is None:
        return []
    listed = np.atleast_1d(epsilon if np.ndim(epsilon) or np.isscalar(epsilon) else list(epsilon))  # type: ignore[arg-type]
    return [non_negative("--epsilon", radius) for radius in listed.tolist()]


def check_views(views: int | None) -> int | None:
    return None if views is None else whole_number("--views", views, least=1)


@dataclass(frozen=True)
class Solver:
    method: str
    time_limit: float

    def measure(
        self, data: Dataset, orbit: Orbit, radius: float, device: torch.device
    ) -> tuple[RadiusGraph, float | None, Callable[[float], Solution]]:
        """One distance pass: the graph, the least distance between classes, and a solver."""
        if self.method == "kmedoids":
            return _measure_for_medoids(data, orbit, radius, device)
        found = measure_neighbourhoods(data, orbit, radius, device)

        def solve(epsilon: float) -> Solution:
            graph = found.graph.within(epsilon)
            is_greedy = self.method == "greedy"
            return greedy_cover(graph) if is_greedy else exact_cover(graph, self.time_limit)

        return found.graph, found.class_distance, solve


def _measure_for_medoids(
    data: Dataset, orbit: Orbit, radius: float, device: torch.device
) -> tuple[RadiusGraph, float | None, Callable[[float], Solution]]:
    if len(data) > MAX_KMEDOIDS_ITEMS:
        raise Error(
            f"--method kmedoids takes cubic time, and is limited to {MAX_KMEDOIDS_ITEMS:,} items. "
            "Lower --samples, or use --method exact."
        )
    _, closed = distance_matrices(data, orbit, device)
    between = closed[:0] if data.y is None else closed[(data.y[:, None] != data.y).numpy()]
    least = float(between.min()) if between.size else None
    return RadiusGraph.from_matrix(closed, radius), least, MedoidSweep(closed).cover


def cover_each(
    data: Dataset,
    orbits: Sequence[Orbit],
    radii: Sequence[float],
    solver: Solver,
    device: torch.device,
) -> Iterable[Covered]:
    """Covers under each orbit, of which the first is the baseline's."""
    radii = radii or radii_from(data, device)
    baseline = None
    for orbit in orbits:
        # No transformation moves classes apart, so no normalised radius exceeds the plain one.
        graph, between, solve = solver.measure(data, orbit, max(radii), device)
        baseline = between if orbit is orbits[0] else baseline
        share = min(between / baseline, 1.0) if between and baseline else None
        solve = functools.cache(solve)
        yield Covered(
            transform=orbit.transformation.spec,
            views=orbit.size,
            whole_orbit=orbit.whole,
            class_distance=between,
            kernel=kernel_name(data, orbit, device),
            covers=tuple(_describe(data, graph, solve, radius, share) for radius in radii),
        )


def radii_from(data: Dataset, device: torch.device) -> list[float]:
    """Radii within which 5%, 20% and 50% of the untransformed items have a neighbour."""
    still = Orbit.plan(parse("none"), data.form, most=1, drawn=1, seed=0)
    nearest = nearest_neighbour_distances(data, still, device)
    nearest = nearest[np.isfinite(nearest)]
    if not len(nearest):
        return [0.0]
    return sorted({float(f"{radius:.3g}") for radius in np.quantile(nearest, _RADIUS_QUANTILES)})


def _describe(
    data: Dataset,
    graph: RadiusGraph,
    solve: Callable[[float], Solution],
    radius: float,
    share: float | None,
) -> Cover:
    solution = solve(radius)
    nearest, distances = assign(graph.within(radius), solution.centres)
    scaled = None if share is None else radius * share
    normalised = None
    if scaled is not None:
        normalised = solve(scaled)
        assign(graph.within(scaled), normalised.centres)
    by_row = np.argsort(data.rows)
    centres, weights = np.unique(data.rows[nearest], return_counts=True)
    return Cover(
        epsilon=radius,
        size=len(centres),
        lower_bound=solution.lower_bound,
        status=solution.status,
        normalised=None if normalised is None else len(normalised.centres),
        normalised_lower_bound=None if normalised is None else normalised.lower_bound,
        normalised_epsilon=scaled,
        centres=centres,
        weights=weights,
        assignments=data.rows[nearest][by_row],
        distances=distances[by_row],
    )
