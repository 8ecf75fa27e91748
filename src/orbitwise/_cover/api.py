"""What is the covering number?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset, in_content_order
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import check_views, non_negative, one_of, parse_memory
from orbitwise._core.executor import Executor, run_tasks
from orbitwise._core.orbit import Orbit
from orbitwise._core.result import Plotted, Record
from orbitwise._core.storage import PathLike
from orbitwise._cover.orbits.graph import kernel_name, nearest_neighbour_distances
from orbitwise._cover.orbits.resources import Checkpoint, Resources
from orbitwise._cover.proofs import CoverBounds, check_bound_settings, cover_bounds
from orbitwise._cover.solvers.solution import assign
from orbitwise._cover.solving import METHODS, Measured, Solver
from orbitwise._io import DataLike, Reading, open_source
from orbitwise._samples.summary import DataSummary, summarise
from orbitwise.transforms import parse
from orbitwise.transforms._candidates import Specs, default_candidates, parse_candidates

DRAWN_VIEWS = 50

_RADIUS_QUANTILES = (0.05, 0.2, 0.5)


@dataclass(frozen=True, eq=False, kw_only=True)
class Cover(Record):
    """Centres that bring every item within ``epsilon``. Row numbers are the input's."""

    epsilon: float
    size: int
    """The number of centres. It is the covering number if ``status`` is ``optimal``."""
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
    """The rows of the items that are centres."""
    weights: np.ndarray
    """How many items each centre stands for."""
    assignments: np.ndarray
    """The centre of each of ``data.rows``."""
    distances: np.ndarray
    """From each of ``data.rows`` to its centre."""
    bounds: CoverBounds | None = None
    """Generalisation bounds, if ``lipschitz`` and ``output_bound`` were given."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Covered(Record):
    """One transformation's covers."""

    transform: str
    """Its spec."""
    views: int
    """How many views of each item were used for the covers."""
    whole_orbit: bool
    """Whether those are all the views there are. If not, they were drawn at random, and the covers'
    sizes are upper bounds on those for all views."""
    class_distance: float | None
    """The least distance between differently labelled items."""
    kernel: str | None
    """The arithmetic that computed the distances."""
    plan: str | None
    """``dense``, ``pruned`` or ``fft``. All give the same distances."""
    covers: tuple[Cover, ...]
    """One for each radius."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Covering(Plotted):
    """What :func:`orbitwise.cover` returns. ``result["hflip"]`` finds a candidate."""

    data: DataSummary
    method: str
    candidates: tuple[Covered, ...]
    _rows = "candidates.covers"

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
    lipschitz: float | None = None,
    output_bound: float | None = None,
    delta: float = 0.05,
    views: int | None = None,
    samples: int | Literal["all"] = 1000,
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    device: str | torch.device = "cpu",
    memory: float | str | None = None,
    checkpoint: PathLike | None = None,
    executor: Executor = None,
    **reading: Unpack[Reading],
) -> Covering:
    """Find the fewest items that bring all others within ε, once a transformation is ignored.

    Their count is the sample covering number of Zhu, An and Huang (2021).

    Args:
        transforms: Specs, transformations or callables. By default, those that suit the data.
        epsilon: One radius or several. By default, three taken from the data.
        method: ``kmedoids`` is the paper's Algorithm 1; like ``greedy``, it may overshoot.
        time_limit: Seconds for each exact cover, after which its lower bound may fall short.
        lipschitz: With ``output_bound``, adds each cover's bounds for the class of invariant
            functions with that Lipschitz constant; ``delta`` is the chance that they may fail.
        views: The most views of an item. By default, a whole listed orbit, or 50 draws.
        size: The analysed side in pixels. By default, images above 32×32 shrink to that.
        memory: The most that the run may hold, such as ``"2GiB"``.
        checkpoint: A folder for finished distances. The same call resumes from it.
        executor: A ``concurrent.futures`` executor or a Dask client to spread distances over.

    The other arguments are those of :func:`load`.

    >>> result = cover(np.arange(10.0), transforms="none", epsilon=[0.5, 1, 2, 5])
    >>> [c.size for c in result["none"].covers]
    [10, 4, 2, 1]
    """
    candidates, radii, most = parse_candidates(transforms), check_radii(epsilon), check_views(views)
    check_bound_settings(lipschitz, output_bound, delta)
    blocks = None if checkpoint is None else Checkpoint(checkpoint)
    most_bytes = np.inf if memory is None else parse_memory(memory)
    resources = Resources(resolve_device(device), most_bytes, executor, blocks)
    seconds = non_negative("--time-limit", time_limit)
    solver = Solver(one_of("method", method, METHODS), seconds, resources)
    sample = in_content_order(open_source(data, labels, **reading).read(samples, seed, size))
    orbits = [
        Orbit.plan(candidate, sample.form, most=most, drawn=DRAWN_VIEWS, seed=seed)
        for candidate in candidates or default_candidates(sample)
    ]
    covered = list(cover_each(sample, orbits, radii, solver))
    if lipschitz is not None and output_bound is not None:
        covered = [_with_bounds(entry, lipschitz, output_bound, delta) for entry in covered]
    if blocks is not None:
        blocks.clear()
    return Covering(data=summarise(sample, seed), method=method, candidates=tuple(covered))


def _with_bounds(entry: Covered, *settings: float) -> Covered:
    covers = (
        replace(c, bounds=cover_bounds(c.weights, c.distances, c.epsilon, *settings))
        for c in entry.covers
    )
    return replace(entry, covers=tuple(covers))


def check_radii(epsilon: float | Iterable[float] | None) -> list[float]:
    if epsilon is None:
        return []
    listed = np.atleast_1d(epsilon if np.ndim(epsilon) or np.isscalar(epsilon) else list(epsilon))  # type: ignore[arg-type]
    return [non_negative("--epsilon", radius) for radius in listed.tolist()]


def cover_each(
    data: Dataset,
    orbits: Sequence[Orbit],
    radii: Sequence[float],
    solver: Solver,
    executor: Executor = None,
) -> Iterable[Covered]:
    """Covers under each orbit, of which the first is the baseline's. Each orbit is one task."""
    radii = radii or radii_from(data, solver.resources.device)
    yield (baseline := _covered((data, radii, solver, None), orbits[0]))
    shared = data, radii, solver, baseline
    if executor is None:
        yield from (_covered(shared, orbit) for orbit in orbits[1:])
    else:
        done = dict(run_tasks(executor, _covered, shared, orbits[1:]))
        yield from (done[orbit] for orbit in orbits[1:])


def _covered(
    shared: tuple[Dataset, Sequence[float], Solver, Covered | None], orbit: Orbit
) -> Covered:
    data, radii, solver, baseline = shared
    # No transformation moves classes apart, so no normalised radius exceeds the plain one.
    found = solver.measure(data, orbit, max(radii), baseline.class_distance if baseline else None)
    between = found.class_distance
    plain = baseline.class_distance if baseline else between
    share = min(between / plain, 1.0) if between and plain else None
    return Covered(
        transform=orbit.transformation.spec,
        views=orbit.size,
        whole_orbit=orbit.whole,
        class_distance=between,
        kernel=kernel_name(data, orbit, solver.resources.device),
        plan=found.plan,
        covers=tuple(_describe(data, found, radius, share) for radius in radii),
    )


def radii_from(data: Dataset, device: torch.device) -> list[float]:
    """Radii within which 5%, 20% and 50% of the untransformed items have a neighbour."""
    still = Orbit.plan(parse("none"), data.form, most=1, drawn=1, seed=0)
    nearest = nearest_neighbour_distances(data, still, device)
    nearest = nearest[np.isfinite(nearest)]
    if not len(nearest):
        return [0.0]
    return sorted({float(f"{radius:.3g}") for radius in np.quantile(nearest, _RADIUS_QUANTILES)})


def _describe(data: Dataset, found: Measured, radius: float, share: float | None) -> Cover:
    graph, solve = found.graph, found.solve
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
