"""Which transformations help?"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset, in_content_order, keys_of, subset
from orbitwise._core.device import resolve_device
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.result import Result
from orbitwise._core.sampling import balanced_sample
from orbitwise._core.transformation import Transformation
from orbitwise._io import DataLike, Reading, read
from orbitwise._workflows.candidates import Specs, default_candidates, parse_candidates
from orbitwise._workflows.covering import Covered, Solver, check_radii, check_views, cover_each
from orbitwise._workflows.judging import Judge, reason_not_to_judge
from orbitwise._workflows.summary import DataSummary, summarise

_MOST_COVERED_ITEMS = 2000
_SOLVER = Solver("exact", time_limit=1.0)


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate(Covered):
    """One transformation's verdict, beside its covers."""

    verdict: str = "unknown"
    """``helps``, ``neutral``, ``harms``, ``unknown`` or ``not-applicable``."""
    score: float = 0.0
    """Higher is better, and ``none`` is 0. Only the sign and the order are promised."""
    interval: tuple[float, float] = (0.0, 0.0)
    confuses: tuple[tuple[str, str], ...] = ()
    """Pairs of classes that it makes harder to tell apart, worst first."""
    reason: str | None = None
    """Why it is not applicable."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ranking(Result):
    """What :func:`orbitwise.rank` returns. ``result["hflip"]`` finds a candidate."""

    data: DataSummary
    candidates: tuple[Candidate, ...]
    """Best first."""
    policy: str
    """The spec to train with."""
    judged: bool
    """False where the labels allow no scores; ``notes`` says why."""
    cover_rows: np.ndarray
    """The rows that the covers are of: ``data.rows``, or a part of a large sample."""
    notes: tuple[str, ...]

    def __getitem__(self, transform: str) -> Candidate:
        return {candidate.transform: candidate for candidate in self.candidates}[transform]


def rank(
    data: DataLike,
    labels: Any = None,
    *,
    transforms: Specs | None = None,
    epsilon: float | Iterable[float] | None = None,
    views: int | None = None,
    samples: int | Literal["all"] = 1000,
    seed: int = 0,
    size: int | Literal["native"] | None = None,
    device: str | torch.device = "cpu",
    **reading: Unpack[Reading],
) -> Ranking:
    """Rank transformations by how much a model gains from ignoring them. No network is trained.

    Args:
        transforms: Specs, transformations or callables. By default, those that suit the data.
        views: The most views of an item. By default, small groups and pre-rendered views are
            whole, and other orbits have 12.

    The other arguments are those of :func:`cover`.
    """
    given, radii, most = parse_candidates(transforms), check_radii(epsilon), check_views(views)
    place = resolve_device(device)
    sample = read(data, labels, samples=samples, seed=seed, size=size, **reading)
    sample = in_content_order(sample)
    tried = given or default_candidates(sample)
    usable = [t for t in tried if t.obstacle(sample.form) is None]
    orbits = [Judge.plan(t, sample.form, most, seed) for t in usable]

    covered = _part_to_cover(sample, seed)
    candidates = _with_covers(covered, orbits, radii, place)
    policy, notes = "none", []
    if reason := reason_not_to_judge(sample):
        notes.append(reason)
    else:
        judge = Judge(sample, orbits[0], most, seed, place)
        with progress("Scoring", len(orbits)) as advance:
            for i, orbit in enumerate(orbits):
                candidates[i] = _scored(candidates[i], orbit, judge)
                advance(1)
        if judge.learns_anything():
            helping = [
                (c, t) for c, t in zip(candidates, usable, strict=True) if c.verdict == "helps"
            ]
            policy = judge.combine([t for _, t in sorted(helping, key=lambda ct: -ct[0].score)])
        else:
            candidates[1:] = [replace(c, verdict="unknown", confuses=()) for c in candidates[1:]]
            notes.append(
                "Cannot tell: the stand-in model does no better than chance on these labels. "
                "Check them, or raise --samples or --size."
            )
    candidates.sort(key=lambda candidate: -candidate.score)
    candidates += [_not_applicable(t, sample) for t in tried if t not in usable]
    return Ranking(
        data=summarise(sample, seed),
        candidates=tuple(candidates),
        policy=policy,
        judged=reason is None,
        cover_rows=np.sort(covered.rows),
        notes=tuple(notes),
    )


def _part_to_cover(data: Dataset, seed: int) -> Dataset:
    """Covers cost the square of the sample, and do not decide the ranking."""
    if len(data) <= _MOST_COVERED_ITEMS:
        return data
    labels = None if data.y is None else data.y.numpy()
    return subset(data, balanced_sample(keys_of(data), labels, _MOST_COVERED_ITEMS, seed))


def _with_covers(
    data: Dataset, orbits: Sequence[Orbit], radii: Sequence[float], device: torch.device
) -> list[Candidate]:
    candidates = []
    with progress("Covering", len(orbits)) as advance:
        for covered in cover_each(data, orbits, radii, _SOLVER, device):
            candidates.append(Candidate(**vars(covered)))
            advance(1)
    return candidates


def _scored(candidate: Candidate, orbit: Orbit, judge: Judge) -> Candidate:
    effect = judge.effect(orbit)
    return replace(
        candidate,
        verdict=effect.verdict,
        score=effect.mean,
        interval=(effect.low, effect.high),
        confuses=judge.confusions(orbit),
    )


def _not_applicable(transformation: Transformation, data: Dataset) -> Candidate:
    return Candidate(
        transform=transformation.spec,
        views=0,
        whole_orbit=False,
        class_distance=None,
        kernel=None,
        covers=(),
        verdict="not-applicable",
        reason=transformation.obstacle(data.form),
    )
