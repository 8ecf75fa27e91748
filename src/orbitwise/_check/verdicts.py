"""The judge of ``rank``, asked about a pipeline's steps, and its rulings as a result holds them."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from orbitwise._check.field import RuledEffect, reach_the_field
from orbitwise._check.objects.calling import StepFailed
from orbitwise._check.result import Addition, Change, CheckedStep
from orbitwise._check.steps import Effect, Pipeline, PipelineStep, Replacements, spec_for
from orbitwise._core.transformation import Transformation
from orbitwise._rank import (
    Analysis,
    Cause,
    Estimate,
    advise,
    collisions,
    contribution,
    estimate,
    example_items,
    example_views,
    in_order,
    job_of,
    relabel_of,
    with_and_without,
)
from orbitwise.transforms._family import Stage
from orbitwise.transforms._grammar import product, spec_of
from orbitwise.transforms._moving import relabels
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import family_of, portable


class Verdicts:
    """``replacements`` and ``additions`` are what the pipeline is to be mended with."""

    def __init__(
        self,
        pipeline: Pipeline,
        analysis: Analysis,
        keep: Collection[str],
        *,
        add: bool,
        relabel: bool,
    ) -> None:
        self.pipeline, self.keep, self.shape = pipeline, set(keep), analysis.data.form.shape
        self._scorer = analysis.scorer
        self.steps = list(map(self._if_it_runs, pipeline.steps))
        self._owners = {e.transformation: (step, e) for step in self.steps for e in step.effects}
        self._effects = {transformation: e for transformation, (_, e) in self._owners.items()}
        called = [effect for effect in self._effects.values() if effect.is_called]
        jobs = {job_of(spec) for effect in called for spec in effect.specs}
        candidates = analysis.usual_candidates() if add else []
        self.advice = advise(
            analysis.scorer,
            list(filter(_is_worth_trying, candidates)) if self._effects else candidates,
            given=[given for given, effect in self._effects.items() if not effect.is_called],
            alone=[effect.transformation for effect in called],
            keep=[given for given, (step, _) in self._owners.items() if self._stays(step)],
            weaker=self._weaker,
            fits=lambda step: (
                not relabels(step) and job_of(step) not in jobs and pipeline.fits(step)
            ),
            relabel=relabel,
        )
        self._scorer = analysis.scorer if self.advice.is_informed else None
        self._rulings = {**self.advice.rulings, **self.advice.alone}
        self._for_the_field: dict[Effect, Effect] = {}
        """The effects that it needs, each with itself or a stronger one."""
        if analysis.field is not None:
            ruled = [
                RuledEffect(
                    step, effect, self._rulings[given], self._outcome(effect), self._stays(step)
                )
                for given, (step, effect) in self._owners.items()
            ]
            self.advice, self._for_the_field = reach_the_field(
                analysis, self.advice, pipeline, ruled, add
            )
        self.additions = in_order(list(self.advice.added))
        outcomes = {step: list(map(self._outcome, step.effects)) for step in self.steps}
        self._outcomes: Replacements = outcomes
        self.replacements: Replacements = {
            step: effects for step, effects in outcomes.items() if effects != list(step.effects)
        }
        if self._scorer:  # side by side, before each step's score asks for its own
            pairs = (
                with_and_without(self.advice.rulings, self._in_wholes(s))
                for s in self.steps
                if self._in_wholes(s)
            )
            self._scorer.score_all([whole for pair in pairs for whole in pair], as_whole=True)

    def refuses(self, addition: Transformation, real: Sequence[Transformation]) -> bool:
        """What the field needs may well do worse on the training images."""
        try:
            is_open = self._scorer is not None and not self._is_for_the_field(addition)
            advice = advise(self._scorer if is_open else None, [], alone=real, keep=real)
        except StepFailed:
            return True
        return any(ruling.objection for ruling in advice.alone.values())

    def explained(self, change: Change) -> Change:
        """With the field as its reason, where it is that."""
        added = [portable(s, self.shape) for s in self.additions if self._is_for_the_field(s)]
        changed = self.replacements.items()
        stronger = [(s.name, spec_for(e, self.shape)) for s, e in changed if self._is_stronger(s)]
        if change.action == "weaken" and (change.step, change.spec) in stronger:
            change = replace(change, action="strengthen")
        elif change.action != "add" or change.spec not in added:
            return change
        return replace(change, text=f"for the field, {change.text}")

    def policy(self, added: Sequence[Transformation]) -> str:
        kept = [effect for effects in self._outcomes.values() for effect in effects]
        return spec_for([*kept, *map(Effect, added)], self.shape) or "none"

    def gain(self, added: Sequence[Transformation]) -> Estimate | None:
        """Of the mended pipeline over the given. Called steps that stay are left out of both."""
        if self._scorer is None or not (self.replacements or added):
            return None
        pairs = [
            pair for s, new in self._outcomes.items() for pair in zip(s.effects, new, strict=True)
        ]
        pairs = [(old, new) for old, new in pairs if not (old.is_called and new is old)]
        given = product(*(old.transformation for old, _ in pairs))
        mended = product(*(new.transformation for _, new in pairs if new), *added)
        return self._scorer.lead(mended, given, 0.95, as_whole=True)

    def warnings(self) -> Iterator[str]:
        for step in filter(self._stays, self.steps):
            objections = (self._rulings[given].objection for given in self._objected_to(step))
            if cause := step.misplaced or next(filter(None, objections), None):
                why = "it is how you sample" if step.is_needed else "you asked"
                yield f"{step.name} is kept because {why}, though the data objects: {cause}."

        targets = self.pipeline.data.targets
        for step in self.replacements if targets and targets.always_relabels else ():
            if self._scorer and any(map(self._scorer.relabelled, self._objected_to(step))):
                yield (
                    f"{step.name} is right only if left and right points are swapped after it. "
                    f"If your own code does that, pass --keep {step.name}."
                )

    def addition(self, step: Transformation) -> Addition:
        """Its score is 0 where the data allows none, as it may for a step for the field."""
        effect = self._scorer and self._scorer.effect(step, self.advice.confidence)
        # Flips and turns that were chosen one by one have no reason here once they join as d4.
        reasons = {leaf: why for added, why in self.advice.added.items() for leaf in leaves(added)}
        return Addition(
            transform=portable(step, self.shape),
            score=effect.mean if effect else 0.0,
            interval=(effect.low, effect.high) if effect else (0.0, 0.0),
            cause=reasons[step].cause.key if step in reasons else Cause.RAISES.key,
        )

    def checked(self, step: PipelineStep) -> CheckedStep:
        whole = product(*(effect.transformation for effect in step.effects))
        found: dict[str, Any] = {
            "step": step.name,
            "action": step.action or "keep",
            "spec": None if step.is_own else spec_for(step.effects, self.shape),
            "judged_as": spec_of(whole) if step.effects else None,
            "chance": step.chance,
            "reason": step.remark,
        }
        if step.misplaced and not self._stays(step):
            found |= {"action": "move", "cause": "clips", "reason": step.misplaced}
        if not self._for_the_field.keys().isdisjoint(step.effects):
            found |= {"cause": Cause.FIELD.key, "reason": "it is needed to reach the field images"}
        if (effects := self.replacements.get(step)) is not None:
            action = "weaken" if any(effects) else "drop"
            action = "strengthen" if self._is_stronger(step) else action
            found |= {"action": action, "to": spec_for(effects, self.shape)}
        if (scorer := self._scorer) is None or not step.effects:
            return CheckedStep(**found)
        score = self._score(step)
        examples = example_views(example_items(scorer.data), scorer.meter.orbit(whole))
        found |= {"score": score.mean, "interval": (score.low, score.high), "examples": examples}
        if not (objected := self._objected_to(step)):
            return CheckedStep(**found)
        worst, names = min(objected, key=scorer.score), scorer.data.classes
        ruling, merged = self._rulings[worst], scorer.merged(worst, or_nearly=worst.is_group)
        assert ruling.objection is not None
        found |= {"reason": str(ruling.objection), "cause": ruling.objection.cause.key}
        return CheckedStep(
            **found,
            harms=tuple(names[c] for c in scorer.harmed(scorer.gains(worst))),
            confuses=tuple((names[pair.first], names[pair.second]) for pair in merged),
            collisions=collisions(scorer, scorer.meter.orbit(worst), merged),
            relabel=relabel_of(ruling.offer, names) if ruling.offer else None,
            relabel_spec=ruling.offer.spec if ruling.offer else None,
        )

    def _is_for_the_field(self, addition: Transformation) -> bool:
        reason = self.advice.added.get(addition)
        return reason is not None and reason.cause is Cause.FIELD

    def _is_stronger(self, step: PipelineStep) -> bool:
        """Whether all that changes in it is for the field."""
        pairs = zip(step.effects, self._outcomes[step], strict=True)
        return all(new is old or old in self._for_the_field for old, new in pairs)

    def _objected_to(self, step: PipelineStep) -> list[Transformation]:
        given = (e.transformation for e in step.effects if e not in self._for_the_field)
        return [each for each in given if self._rulings[each].objection]

    def _if_it_runs(self, step: PipelineStep) -> PipelineStep:
        """A step may run on the few images that it was read with, and fail on another."""
        try:
            if self._scorer:
                self._scorer.score_all([e.transformation for e in step.effects if e.is_called])
        except StepFailed as error:
            return replace(step, effects=(), action="not-judged", remark=f"on some images {error}")
        return step

    def _stays(self, step: PipelineStep) -> bool:
        return step.is_needed or not self.keep.isdisjoint(step.names)

    def _weaker(self, given: Transformation) -> list[Transformation]:
        step, effect = self._owners[given]
        tried = (
            self._if_it_runs(replace(step, effects=[e])) for e in self.pipeline.weaker(step, effect)
        )
        found = {e.transformation: e for weaker in tried for e in weaker.effects}
        self._effects |= found
        return list(found)

    def _outcome(self, effect: Effect) -> Effect | None:
        if effect in self._for_the_field:
            return self._for_the_field[effect]
        new = self._rulings[effect.transformation].step
        if new is None or new is effect.transformation:
            return effect if new else None
        return self._effects.get(new) or Effect(new)

    def _in_wholes(self, step: PipelineStep) -> list[Transformation]:
        """Its effects, if the judge has set them all beside the other steps."""
        is_alone = any(effect.is_called for effect in step.effects)
        return [] if is_alone else [effect.transformation for effect in step.effects]

    def _score(self, step: PipelineStep) -> Estimate:
        assert self._scorer is not None
        if given := self._in_wholes(step):
            return contribution(self._scorer, self.advice.rulings, given)
        # The gains of its effects add up, which saves calling the step for their product.
        scorer, weights = self._scorer, self._scorer.weights._replace(variety=0)
        gains = [scorer.terms(effect.transformation).gains(weights) for effect in step.effects]
        return estimate(np.sum(gains, axis=0), scorer.groups, 0.95)


def _is_worth_trying(candidate: Transformation) -> bool:
    """Beside the user's own steps. A whole recipe would replace them, and rare ones seldom help."""
    family = family_of(candidate)
    return family is not None and not family.is_rare and family.stage is not Stage.RECIPE
