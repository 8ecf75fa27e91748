"""The best strength of each family, and how far it is safe to go."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from orbitwise._core.result import Record
from orbitwise._core.transformation import Transformation
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._family import Habit
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._steps import family_of, step_of, strength_of

_ROUNDS_FOR_THE_POLICY = 7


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
    """The strengths of one family that were tried, such as the angles of ``rotate``."""

    family: str
    rungs: tuple[SweepPoint, ...]
    """The strengths tried, weakest first."""
    best: str | None
    """The spec with the highest score; None if no strength scores above 0."""
    safe_limit: str | None
    """The strongest strength tried that is safe, with all below it."""


def sweep_all(
    scorer: Scorer, candidates: Sequence[Transformation], confidence: float, *, whole: bool
) -> list[Sweep]:
    """Each family that a candidate belongs to, with that candidate's options kept.

    Candidates that go different ways, such as darker and brighter, get a sweep each.

    A ``whole`` sweep climbs from the weakest strength until the score is negative. Any other
    starts at the candidates' own, and tries only what could change the policy.
    """
    shape = scorer.as_trained.form.shape
    families: dict[tuple[str, object], dict[float, Transformation]] = {}
    for candidate in candidates:
        given = step_of(candidate)
        if given and given.family.sweep and given.actual_strength:
            usual = {
                strength_of(t, shape): t for t in given.each(given.family.sweep, scorer.as_trained)
            }
            rungs = families.setdefault((given.name, given.narrowing), usual)
            rungs[strength_of(candidate, shape)] = candidate
    ladders = {family: sorted(strengths.items()) for family, strengths in families.items()}
    choose = _climb if whole else _neighbours
    while scorer.has_time(_ROUNDS_FOR_THE_POLICY) and (
        wanted := [s for ladder in ladders.values() for s in choose(scorer, [t for _, t in ladder])]
    ):
        scorer.score_all(wanted[: scorer.width] if scorer.clock.is_set else wanted)
    sweeps = []
    for (family, _), ladder in ladders.items():
        tried = [(strength, step) for strength, step in ladder if scorer.is_scored(step)]
        sweeps.append(_summarise(family, [_point(scorer, s, at, confidence) for at, s in tried]))
    return sweeps


def _climb(scorer: Scorer, ladder: Sequence[Transformation]) -> list[Transformation]:
    for step in ladder:
        if not scorer.is_scored(step):
            return [step]
        if scorer.score(step) < -SETTINGS.negligible:
            break
    return []


def _neighbours(scorer: Scorer, ladder: Sequence[Transformation]) -> list[Transformation]:
    """A stronger step while the measured gain grows, and a weaker one below a loss."""
    places = [at for at, step in enumerate(ladder) if scorer.is_scored(step)]
    measured = scorer.weights._replace(variety=0)
    gains = [float(scorer.terms(ladder[at]).gains(measured).mean()) for at in places]
    family = family_of(ladder[0])
    wanted: list[Transformation] = []
    if gains[0] < -SETTINGS.negligible / 2 or (family and family.habit is Habit.ALWAYS):
        wanted += ladder[: places[0]][-1:]
    if gains[-1] > SETTINGS.negligible and gains[-1] == max(gains):
        wanted += ladder[places[-1] + 1 :][:1]
    return wanted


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
