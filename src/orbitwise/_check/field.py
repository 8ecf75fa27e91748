"""Which of a pipeline's steps the field needs, and at what strength."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from orbitwise._check.steps import Effect, Pipeline, PipelineStep
from orbitwise._rank import Advice, Analysis, Ruling

_LEAST_CHANCE = 0.1  # a step that fewer images get does not prepare a model for the field


class RuledEffect(NamedTuple):
    """An effect, and what would become of it on the training images alone."""

    step: PipelineStep
    effect: Effect
    ruling: Ruling
    outcome: Effect | None
    is_fixed: bool


def reach_the_field(
    analysis: Analysis, advice: Advice, pipeline: Pipeline, ruled: Sequence[RuledEffect], add: bool
) -> tuple[Advice, dict[Effect, Effect]]:
    """The advice with the field's additions; and each effect that the field needs, with itself or
    a stronger one. An effect takes part as its nearest spec."""
    usable = (r for r in ruled if len(r.effect.specs) == 1 and r.step.chance >= _LEAST_CHANCE)
    by_spec = {r.effect.specs[0]: r for r in usable}
    rulings = {
        spec: replace(r.ruling, step=next(iter(r.outcome.specs), None) if r.outcome else None)
        for spec, r in by_spec.items()
    }
    fixed = {spec for spec, r in by_spec.items() if r.is_fixed}
    while True:
        found = analysis.with_field(
            replace(advice, rulings=rulings),
            fits=lambda step: add and pipeline.fits(step, is_needed=True),
            keep=fixed,
        )
        needed = {}
        for spec, (step, effect, *_) in by_spec.items():
            ruling = found.rulings[spec]
            if ruling is not rulings[spec] and ruling.step is spec:
                needed[effect] = effect
            elif ruling.step is not None and ruling.step is not rulings[spec].step:
                if (stronger := pipeline.stronger(step, effect, ruling.step)) is None:
                    fixed.add(spec)  # and so the next round adds a step in its place
                    break
                needed[effect] = stronger
        else:
            return replace(advice, added=found.added, left_out=found.left_out), needed
