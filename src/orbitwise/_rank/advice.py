"""Verdicts, and a mended pipeline. A policy is the mending of an empty one."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from orbitwise._core.transformation import Transformation
from orbitwise._rank.effects import Estimate
from orbitwise._rank.policy.constraints import UNCONSTRAINED, Constraints
from orbitwise._rank.policy.decisions import Cause, Decision, Reason
from orbitwise._rank.policy.field import FieldNeeds
from orbitwise._rank.policy.judge import Judge
from orbitwise._rank.policy.mending import (
    Ruling,
    Rulings,
    Weaker,
    kept_steps,
    rule_on,
    weaker_steps,
)
from orbitwise._rank.policy.order import extended, is_implied, job_of
from orbitwise._rank.policy.search import Additions, search
from orbitwise._rank.policy.sweep import Sweep, sweep_all, swept_steps
from orbitwise._rank.scorer import Scorer
from orbitwise.transforms._families.symmetries import Identity
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._moving import relabels
from orbitwise.transforms._steps import family_of


@dataclass(frozen=True, kw_only=True)
class Advice:
    is_informed: bool
    """Whether the proxy model beats chance. If not, its differences mean nothing."""
    rulings: Rulings
    alone: Rulings
    """For the given steps that were judged alone."""
    added: Mapping[Transformation, Reason]
    left_out: Mapping[Transformation, Reason] = field(default_factory=dict)
    sweeps: Sequence[Sweep] = ()
    offers: Mapping[Transformation, Transformation] = field(default_factory=dict)
    """For each candidate that does better with a change of labels, the step with that."""
    confidence: float = 0.95
    """Of each interval in the table of candidates."""

    def verdict(self, effect: Estimate) -> str:
        return effect.verdict if self.is_informed else "unknown"

    @property
    def pipeline(self) -> Transformation:
        return extended(kept_steps(self.rulings), list(self.added))

    @property
    def decisions(self) -> tuple[Decision, ...]:
        added = (why.decision(step, included=True) for step, why in self.added.items())
        return *added, *(why.decision(s, included=False) for s, why in self.left_out.items())


def advise(
    scorer: Scorer | None,
    candidates: Sequence[Transformation],
    *,
    given: Sequence[Transformation] = (),
    alone: Sequence[Transformation] = (),
    keep: Collection[Transformation] = (),
    weaker: Weaker | None = None,
    constraints: Constraints = UNCONSTRAINED,
    fits: Callable[[Transformation], bool] = lambda step: True,
    relabel: bool = False,
    sweep: bool | None = None,
) -> Advice:
    """Rule on the ``given`` steps, and add those of the candidates that are worth it.

    Args:
        scorer: None where the targets allow no scores.
        alone: More given steps, which are too slow to be scored beside the others.
        keep: Given steps that stay, whatever the data says.
        weaker: What a given step may be weakened to; by default, its family's milder strengths.
        fits: Whether a step may be added in just that form.
        sweep: Whether to try every strength, or no others; by default, those that could matter.
    """
    rulings: Rulings = {step: Ruling(step) for step in given}
    apart: Rulings = {step: Ruling(step) for step in alone}
    required = dict.fromkeys(constraints.required, Reason(Cause.REQUIRED))
    blind = Advice(is_informed=False, rulings=rulings, alone=apart, added=required)
    if scorer is None:
        return blind
    given = kept_steps(rulings)
    candidates = [step for step in candidates if not isinstance(step, Identity)]
    # The pipeline's own steps may be what keeps the model from learning.
    own = [*given, *alone]
    is_informed = (bool(own) and _learns(scorer, own)) or _learns(scorer, candidates)
    if is_informed and own:
        judge = Judge(scorer, scorer.confidence_among(own))
        weaker = weaker or partial(weaker_steps, data=scorer.as_trained)
        rulings = {**rulings, **rule_on(judge, given, keep, relabel, weaker)}
        apart = {step: rule_on(judge, [step], keep, relabel, weaker)[step] for step in alone}
        candidates = [step for step in candidates if fits(step) and _is_new(step, rulings)]
    confidence = scorer.confidence_among(candidates)
    offers = {step: found for step in candidates if (found := scorer.relabelled(step))}
    if not is_informed:
        return replace(blind, offers=offers, confidence=confidence)

    allowed = [s for s in (*candidates, *offers.values()) if relabel or not relabels(s)]
    is_swept = not scorer.is_fine_tuning if sweep is None else sweep
    sweeps = sweep_all(scorer, allowed, confidence, whole=bool(sweep)) if is_swept else []
    additions = search(
        Judge(scorer, confidence, fits),
        list(filter(fits, [*allowed, *swept_steps(sweeps)])),
        kept_steps(rulings),
        constraints,
        by_habit=not own,  # habit stands in only for choices that the user has not made
    )
    return Advice(
        is_informed=True,
        rulings=rulings,
        alone=apart,
        added=additions.added,
        left_out=additions.left_out,
        sweeps=sweeps,
        offers=offers,
        confidence=confidence,
    )


def for_the_field(
    advice: Advice,
    scorer: Scorer | None,
    needs: FieldNeeds,
    *,
    constraints: Constraints = UNCONSTRAINED,
    fits: Callable[[Transformation], bool] = lambda step: True,
    keep: Collection[Transformation] = (),
) -> Advice:
    """The same advice, with the steps that reach the field. The arguments are as in ``advise``."""
    judge = Judge(scorer, advice.confidence) if scorer and advice.is_informed else None
    objections = needs.objections(judge, constraints, fits)
    before = Additions(advice.added, advice.left_out)
    rulings, after = needs.met(advice.rulings, before, objections, keep)
    return replace(advice, rulings=rulings, added=after.added, left_out=after.left_out)


def verdicts(scorer: Scorer | None, steps: Sequence[Transformation]) -> list[tuple[float, str]]:
    """Each step's score and verdict, as a ranking of just these has them."""
    if scorer is None:
        return [(0.0, "unknown")] * len(steps)
    advice = advise(scorer, steps, fits=lambda step: False, sweep=False)
    effects = (scorer.effect(step, advice.confidence) for step in steps)
    return [(effect.mean, advice.verdict(effect)) for effect in effects]


def _learns(scorer: Scorer, steps: Sequence[Transformation]) -> bool:
    return scorer.learns_anything([parse("none"), *steps])


def _is_new(step: Transformation, rulings: Rulings) -> bool:
    """Whether it is a single step that repeats nothing given, and does a job that is still open."""
    family, kept = family_of(step), kept_steps(rulings)
    if family is None or job_of(step) in map(job_of, kept) or is_implied(step, kept):
        return False
    return not any(family_of(given) is family or is_implied(given, [step]) for given in rulings)
