"""The best strength of each family, and how far it is safe to go."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from orbitwise._core.executor import Executor
from orbitwise._core.result import Record
from orbitwise._core.transformation import Transformation
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._steps import step_of, strength_of


@dataclass(frozen=True, kw_only=True)
class SweepPoint(Record):
    transform: str
    strength: float
    """In the family's unit: pixels or steps for shifts, and the area lost for a resized crop."""
    score: float
    interval: tuple[float, float]
    verdict: str
    safe: bool
    """It loses no more than a negligible amount, and merges no classes."""


@dataclass(frozen=True, kw_only=True)
class Sweep(Record):
    family: str
    rungs: tuple[SweepPoint, ...]
    """The strengths tried, weakest first."""
    best: str | None
    """The highest score; None if no strength scores above 0."""
    safe_limit: str | None
    """The strongest strength tried that is safe, with all below it."""


def sweep_all(
    scorer: Scorer, candidates: Sequence[Transformation], executor: Executor = None
) -> list[Sweep]:
    """Each family that a candidate belongs to, with that candidate's options kept."""
    shape = scorer.data.form.shape
    families: dict[str, dict[float, Transformation]] = {}
    for candidate in candidates:
        given = step_of(candidate)
        if given and given.family.sweep and given.actual_strength:
            usual = {strength_of(t, shape): t for t in given.each(given.family.sweep, scorer.data)}
            families.setdefault(given.name, usual)[strength_of(candidate, shape)] = candidate
    confidence = scorer.confidence_among(candidates)  # so that a sweep agrees with the ranking
    waiting = {family: sorted(strengths.items()) for family, strengths in families.items()}
    points: dict[str, list[SweepPoint]] = {family: [] for family in families}
    while waiting:  # all families climb together, and each stops once its score is negative
        climbing = {family: strengths.pop(0) for family, strengths in waiting.items()}
        scorer.score_all([step for _, step in climbing.values()], executor)
        for family, (strength, step) in climbing.items():
            points[family].append(_point(scorer, step, strength, confidence))
            if not waiting[family] or points[family][-1].score < -SETTINGS.negligible:
                del waiting[family]
    return [_summarise(family, found) for family, found in points.items()]


def _point(scorer: Scorer, step: Transformation, strength: float, confidence: float) -> SweepPoint:
    effect = scorer.effect(step, confidence)
    return SweepPoint(
        transform=step.spec,
        strength=float(strength),
        score=effect.mean,
        interval=(effect.low, effect.high),
        verdict=effect.verdict,
        safe=effect.mean > -SETTINGS.negligible and not scorer.merged(step),
    )


def _summarise(family: str, points: Sequence[SweepPoint]) -> Sweep:
    best = max(points, key=lambda point: point.score)
    safe = list(itertools.takewhile(lambda point: point.safe, points))
    return Sweep(
        family=family,
        rungs=tuple(points),
        best=best.transform if best.score > 0 else None,
        safe_limit=safe[-1].transform if safe else None,
    )


def swept_steps(sweeps: Sequence[Sweep]) -> list[Transformation]:
    """Every strength that was tried."""
    return [parse(point.transform) for sweep in sweeps for point in sweep.rungs]
