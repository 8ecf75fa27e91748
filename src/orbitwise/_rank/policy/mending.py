"""What becomes of the steps that a pipeline has already: each is kept, weakened or dropped."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from orbitwise._core.dataset import Dataset
from orbitwise._core.transformation import Transformation
from orbitwise._rank.effects import Estimate
from orbitwise._rank.policy.decisions import Cause, Reason
from orbitwise._rank.policy.judge import Judge, Standing
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._families.symmetries import Identity
from orbitwise.transforms._grammar import parse, product
from orbitwise.transforms._steps import step_of, strength_of


@dataclass(frozen=True)
class Ruling:
    step: Transformation | None
    """What takes the step's place: itself, a weaker one, or nothing."""
    objection: Reason | None = None
    """A step that the user wants kept stays in spite of one."""
    offer: Transformation | None = None
    """The step with a change of labels that would mend it."""


Rulings = Mapping[Transformation, Ruling]
"""For each given step, in the pipeline's order."""
Weaker = Callable[[Transformation], Sequence[Transformation]]
"""What a step may be weakened to, the strongest first."""


def rule_on(
    judge: Judge,
    given: Sequence[Transformation],
    keep: Collection[Transformation],
    relabel: bool,
    weaker: Weaker,
) -> Rulings:
    """Each step alone, and then all together: steps that are safe alone may be too much."""

    def ruling(step: Transformation, objection: Reason | None) -> Ruling:
        if objection is None or step in keep:
            return Ruling(step, objection)
        return replace(_substitute(judge, step, relabel, weaker), objection=objection)

    rulings = {step: ruling(step, judge.objection(step, Standing.GIVEN)) for step in given}
    while len(kept_steps(rulings)) > 1 and (worst := _worst_together(judge.scorer, rulings)):
        with_it, without = (
            judge.scorer.score(whole, as_whole=True) for whole in with_and_without(rulings, [worst])
        )
        rulings[worst] = ruling(worst, Reason(Cause.LOWERS, scores=(without, with_it)))
    return rulings


def kept_steps(rulings: Rulings) -> list[Transformation]:
    return [r.step for r in rulings.values() if r.step and not isinstance(r.step, Identity)]


def with_and_without(
    rulings: Rulings, steps: Collection[Transformation]
) -> tuple[Transformation, Transformation]:
    """The mended pipeline with these steps as they were given, and without them."""
    line = (given if given in steps else ruling.step for given, ruling in rulings.items())
    held = [step for step in line if step]
    return product(*held), product(*(step for step in held if step not in steps))


def contribution(
    scorer: Scorer, rulings: Rulings, steps: Collection[Transformation], confidence: float = 0.95
) -> Estimate:
    """What these steps, as they were given, add to the mended others."""
    return scorer.lead(*with_and_without(rulings, steps), confidence, as_whole=True)


def _worst_together(scorer: Scorer, rulings: Rulings) -> Transformation | None:
    """The step that is safe alone and most clearly lowers the whole, if any does."""
    safe = [step for step, ruling in rulings.items() if ruling.objection is None]
    scorer.score_all([w for step in safe for w in with_and_without(rulings, [step])], as_whole=True)
    at_best = {s: contribution(scorer, rulings, [s], SETTINGS.lowering).high for s in safe}
    lowering = [step for step in safe if at_best[step] < -SETTINGS.small]
    return min(lowering, key=at_best.__getitem__, default=None)


def _substitute(judge: Judge, step: Transformation, relabel: bool, weaker: Weaker) -> Ruling:
    scorer = judge.scorer
    if (offer := scorer.relabelled(step)) and scorer.effect(offer).verdict != "harms":
        return Ruling(offer if relabel else None, offer=offer)
    scorer.score_all(milder := weaker(step))
    gaining = (other for other in milder if judge.measured_gain(other).mean > 0)
    safe = [other for other in gaining if not judge.objection(other, Standing.GIVEN)]
    # The user meant it to be strong, so only a clearly better strength beats a stronger one.
    return Ruling(next(iter(judge.unbeaten(safe)), None))


def weaker_steps(step: Transformation, data: Dataset) -> list[Transformation]:
    """The strongest first."""
    parsed, shape = step_of(step), data.form.shape
    if parsed is None or parsed.actual_strength is None:
        return list(map(parse, parsed.family.subgroups if parsed else ()))
    ladder = parsed.each(parsed.family.sweep or [parsed.actual_strength // 2 or 1], data)
    limit = SETTINGS.weaker * strength_of(step, shape)
    milder = [other for other in ladder if strength_of(other, shape) < limit]
    return sorted(milder, key=lambda other: -strength_of(other, shape))
