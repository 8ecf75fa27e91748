"""Covering numbers beside a ranking. They decide nothing, so they get a small share of the work."""

import math
from collections.abc import Sequence
from typing import Any

from orbitwise._core.dataset import Dataset
from orbitwise._core.executor import Executor
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.transformation import Transformation
from orbitwise._cover import Resources, Solver, cover_each
from orbitwise._rank import explain
from orbitwise._rank.analysis import Analysis
from orbitwise._rank.result import Candidate
from orbitwise._samples.sampling import part_of

_MOST_ITEMS, _FEWEST_ITEMS, _FEW_CANDIDATES = 2000, 50, 8
_PIXELS = 3200 * 32 * 32  # for all candidates together
_LISTED_VIEWS, _DRAWN_VIEWS = 48, 8
_SECONDS_PER_COVER = 0.25
_SECONDS_TO_FINISH = 1


def part_to_cover(analysis: Analysis, candidates: int) -> Dataset:
    data, count = analysis.data, _MOST_ITEMS
    if analysis.scorer is not None and (candidates > _FEW_CANDIDATES or analysis.clock.is_set):
        count = _PIXELS // (max(candidates, _FEW_CANDIDATES) * math.prod(data.form.shape[1:]))
    return part_of(data, min(max(count, _FEWEST_ITEMS), _MOST_ITEMS), analysis.seed)


def with_covers(
    analysis: Analysis,
    data: Dataset,
    steps: Sequence[Transformation],
    radii: Sequence[float],
    most: int | None,
    executor: Executor,
) -> list[Candidate]:
    """A candidate for each step, with its examples; and with covers, while there is time."""
    views: dict[str, Any] = {
        "most": most,
        "listed": _LISTED_VIEWS,
        "drawn": _DRAWN_VIEWS,
        "seed": analysis.seed,
    }
    orbits = [Orbit.plan_small(analysis.as_analysed(step), data.form, **views) for step in steps]
    solver = Solver("exact", _SECONDS_PER_COVER, Resources(analysis.device))
    covers = iter(cover_each(data, orbits, radii, solver, executor))
    items, candidates = explain.example_items(data), []
    with progress("Covering", len(orbits)) as advance:
        for orbit in orbits:
            examples = explain.example_views(items, orbit)
            if analysis.clock.left > _SECONDS_TO_FINISH:
                candidates.append(Candidate(**vars(next(covers)), examples=examples))
            else:
                spec, size = orbit.transformation.spec, orbit.size
                candidates.append(uncovered(spec, views=size, whole=orbit.whole, examples=examples))
            advance(1)
    return candidates


def uncovered(spec: str, *, views: int = 0, whole: bool = False, **fields: Any) -> Candidate:
    nothing: dict[str, Any] = {"class_distance": None, "kernel": None, "plan": None, "covers": ()}
    return Candidate(transform=spec, views=views, whole_orbit=whole, **nothing, **fields)
