"""Making room in a pipeline for the steps that reach the field."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from orbitwise._core.form import Shape
from orbitwise._core.transformation import Transformation
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.decisions import Cause, Reason
from orbitwise._rank.policy.judge import Judge, Standing
from orbitwise._rank.policy.mending import Ruling, Rulings, kept_steps
from orbitwise._rank.policy.order import is_implied
from orbitwise._rank.policy.search import Additions
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._registry import STOCK_RECIPES
from orbitwise.transforms._steps import step_of, strength_of

_MOSTLY = 0.5
_NO_HARM = (Cause.BEATEN, Cause.UNCLEAR, Cause.ONLY_VARIETY)


@dataclass(frozen=True)
class FieldNeeds:
    """Harm on the training images is no objection here: the model will not run on those."""

    steps: Sequence[Transformation]
    shape: Shape
    unexplained: float = 0

    def objections(
        self, judge: Judge | None, constraints: Constraints, fits: Callable[[Transformation], bool]
    ) -> dict[Transformation, Reason]:
        found = {}
        for step in self.steps:
            if banned := constraints.broken_by([step], self.shape):
                found[step] = Reason(Cause.FORBIDDEN, banned)
            elif judge and (merges := judge.findings(step, Standing.UNPROVEN).merges):
                found[step] = Reason(Cause.MERGES, merges)
            elif judge and judge.scorer.relabelled(step):
                found[step] = Reason(Cause.CHANGES_LABELS)
            elif not fits(step):
                found[step] = Reason(Cause.NO_SUCH_STEP)
        return found

    def met(
        self,
        rulings: Rulings,
        additions: Additions,
        objections: Mapping[Transformation, Reason],
        keep: Collection[Transformation],
    ) -> tuple[Rulings, Additions]:
        """A given step of the same kind is kept or strengthened. An added one gives way."""
        rulings, added, why = dict(rulings), dict(additions.added), Reason(Cause.FIELD)
        left_out = {s: r for s, r in additions.left_out.items() if s.spec not in self._specs}
        for step in self.steps:
            twin = next((given for given in rulings if _is_like(given, step)), None)
            if twin is not None and self._reaches(twin, step) and not _merges(rulings[twin]):
                kept = rulings[twin].step
                rulings[twin] = Ruling(kept if kept and self._reaches(kept, step) else twin, why)
            elif twin is not None and twin not in keep and not _is_unsafe(objections.get(step)):
                rulings[twin] = Ruling(self._as_strong(twin, step), why)
            elif step in objections:
                left_out[step] = objections[step]
            elif not (rulings and is_implied(step, kept_steps(rulings))):
                for other in [s for s in added if _is_like(s, step)]:
                    if added[other].cause is not Cause.REQUIRED:
                        del added[other]
                        left_out[other] = Reason(Cause.RIVAL, step.spec)
                added[step] = why
        if not rulings and (recipe := self._broad_recipe(added, left_out)):
            added[recipe] = Reason(Cause.UNEXPLAINED)
            del left_out[recipe]
        return rulings, Additions(added, left_out)

    def _broad_recipe(
        self, added: Collection[Transformation], left_out: Mapping[Transformation, Reason]
    ) -> Transformation | None:
        """Where no step imitates most of the gap, a little of everything is the best guess."""
        if self.unexplained <= _MOSTLY or any(step.spec in STOCK_RECIPES for step in added):
            return None
        harmless = (step for step, why in left_out.items() if why.cause in _NO_HARM)
        return next((step for step in harmless if step.spec == "trivialaugment"), None)

    @property
    def _specs(self) -> set[str]:
        return {step.spec for step in self.steps}

    def _reaches(self, given: Transformation, needed: Transformation) -> bool:
        mine, wanted = (strength_of(step, self.shape) for step in (given, needed))
        return mine >= SETTINGS.field_reach * wanted

    def _as_strong(self, given: Transformation, needed: Transformation) -> Transformation:
        """With the user's other choices, such as its chance and its fill."""
        mine, wanted = step_of(given), step_of(needed)
        assert mine is not None
        assert wanted is not None
        tied = {k: v for k, v in wanted.options.items() if wanted.family.all_options[k].tied}
        return mine.at(wanted.strength, **tied).build()


def _is_like(given: Transformation, needed: Transformation) -> bool:
    mine, wanted = step_of(given), step_of(needed)
    return mine is not None and wanted is not None and mine.includes(wanted)


def _is_unsafe(objection: Reason | None) -> bool:
    """A pipeline that can take no new step may still have its own made stronger."""
    return objection is not None and objection.cause is not Cause.NO_SUCH_STEP


def _merges(ruling: Ruling) -> bool:
    return ruling.objection is not None and ruling.objection.cause is Cause.MERGES
