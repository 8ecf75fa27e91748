"""The best strength of each family, and how far it is safe to go."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from orbitwise._core.dataset import Dataset
from orbitwise._core.executor import Executor
from orbitwise._core.form import to_float
from orbitwise._core.result import Record
from orbitwise._core.transformation import Transformation
from orbitwise._rank.effects import NEGLIGIBLE
from orbitwise._rank.policy.constraints import strength_of
from orbitwise._rank.scorer import Judge
from orbitwise.transforms._grammar import family_of, parse, split_step

_LADDERS = {
    "rotate": (10, 30, 60, 180),
    "scale": (0.1, 0.2, 0.4),
    "shear": (10, 25),
    "cutout": (0.05, 0.2),
    "jitter": (0.1, 0.25, 0.5, 0.8),
    "hue": (0.03, 0.1, 0.3),
    "gamma": (0.15, 0.3, 0.6, 0.8),
    "blur": (0.5, 1, 2),
    "noise": (0.02, 0.05, 0.15),
    "shift": (0.02, 0.05, 0.15),
}
_CROP_SHARES = (1 / 16, 1 / 8, 1 / 4)


@dataclass(frozen=True, kw_only=True)
class Rung(Record):
    transform: str
    strength: float
    """In the family's unit; pixels or steps for shifts."""
    score: float
    interval: tuple[float, float]
    verdict: str
    safe: bool
    """Neither stand-in model loses more than a negligible amount."""


@dataclass(frozen=True, kw_only=True)
class Sweep(Record):
    family: str
    rungs: tuple[Rung, ...]
    """Weakest first."""
    best: str | None
    """The highest score; None if no strength scores above 0."""
    safe_limit: str | None
    """The strongest strength tried that is safe, with all below it."""


def sweep_all(
    judge: Judge, candidates: Sequence[Transformation], executor: Executor = None
) -> list[Sweep]:
    """Each family that a candidate belongs to, with that candidate's options kept."""
    shape = judge.data.form.shape
    ladders: dict[str, dict[float, Transformation]] = {}
    for candidate in candidates:
        family = str(family_of(candidate))
        if family in (*_LADDERS, "crop") and strength_of(candidate, shape) < float("inf"):
            ladder = ladders.setdefault(family, _ladder(candidate, judge.data))
            ladder[strength_of(candidate, shape)] = candidate
    confidence = judge.confidence_among(candidates)  # so that a rung agrees with the ranking
    waiting = {family: sorted(ladder.items()) for family, ladder in ladders.items()}
    rungs: dict[str, list[Rung]] = {family: [] for family in ladders}
    while waiting:  # all families climb together, and each stops once its score is negative
        climbing = {family: ladder.pop(0) for family, ladder in waiting.items()}
        judge.score_all([step for _, step in climbing.values()], executor)
        for family, (strength, step) in climbing.items():
            rungs[family].append(_rung(judge, step, strength, confidence))
            if not waiting[family] or rungs[family][-1].score < -NEGLIGIBLE:
                del waiting[family]
    return [_summarise(family, found) for family, found in rungs.items()]


def strongest_usual(family: str, data: Dataset) -> float:
    """The top of the family's own ladder, in the unit of a rung's strength."""
    return max(_ladder(parse(family), data), default=0)


def _ladder(candidate: Transformation, data: Dataset) -> dict[float, Transformation]:
    family, shape = str(family_of(candidate)), data.form.shape
    strengths: Sequence[float] = _LADDERS.get(family, ())
    if family == "crop":
        strengths = [max(1, round(share * min(shape[1:]))) for share in _CROP_SHARES]
    elif family == "noise" and data.form.kind == "signal":
        strengths = [2 * s * float(to_float(data.x).std(correction=0)) for s in strengths]
    _, options = split_step(candidate.spec, without=["step", "unit"])
    numbers = (f"{s:.3g}" if s >= 100 else f"{s:.2g}" for s in strengths if s > 0)
    steps = (parse(":".join([family, n.replace("e+", "e"), *options])) for n in numbers)
    return {strength_of(step, shape): step for step in steps if step.obstacle(data.form) is None}


def _rung(judge: Judge, step: Transformation, strength: float, confidence: float) -> Rung:
    effect, invariant = judge.effect(step, confidence), judge.outcomes(step).invariant
    return Rung(
        transform=step.spec,
        strength=float(strength),
        score=effect.mean,
        interval=(effect.low, effect.high),
        verdict=effect.verdict,
        safe=min(effect.mean, float(invariant.gains.mean())) > -NEGLIGIBLE,
    )


def up_to_safe_limit(rungs: Sequence[Rung]) -> list[Rung]:
    return list(itertools.takewhile(lambda rung: rung.safe, rungs))


def _summarise(family: str, rungs: Sequence[Rung]) -> Sweep:
    best = max(rungs, key=lambda rung: rung.score)
    safe = up_to_safe_limit(rungs)
    return Sweep(
        family=family,
        rungs=tuple(rungs),
        best=best.transform if best.score > 0 else None,
        safe_limit=safe[-1].transform if safe else None,
    )


def swept_steps(sweeps: Sequence[Sweep]) -> list[Transformation]:
    """Every strength that was tried."""
    return [parse(rung.transform) for sweep in sweeps for rung in sweep.rungs]
