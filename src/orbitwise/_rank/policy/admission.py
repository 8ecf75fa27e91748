"""Whether the data allows one step into a policy, and which of several rivals it should be."""

from collections.abc import Sequence
from dataclasses import dataclass

from orbitwise._core.transformation import Transformation
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.decisions import Cause, Why
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._families.symmetries import Dihedral
from orbitwise.transforms._family import Habit
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._registry import FAMILIES, STOCK_RECIPES
from orbitwise.transforms._steps import Step, family_of, strength_of


@dataclass(frozen=True)
class Admission:
    scorer: Scorer
    constraints: Constraints
    adapts: bool
    """Whether steps may be given to half of the items, and not only as they were typed."""

    def helps(self, step: Transformation) -> bool:
        """By what is measured. Variety counts only for lossless moves and for whole recipes."""
        if isinstance(step, Dihedral) or step.spec in STOCK_RECIPES:
            return self.scorer.effect(step, SETTINGS.admission).verdict == "helps"
        return self.scorer.lead(step, parse("none"), SETTINGS.admission).verdict == "helps"

    def is_usual(self, step: Transformation) -> bool:
        """It needs no evidence in its favour. Beyond its usual strengths it could erase an item."""
        family, data = family_of(step), self.scorer.data
        # A number often measures a place, a direction or a shade, so nothing is safe by habit.
        if family is None or family.habit is None or self.scorer.objective.has_signs:
            return False
        is_occasional = family.habit is Habit.OCCASIONAL
        if is_occasional and not self.adapts:
            return False
        # On top of the other steps, a strong one leaves a short training unfinished.
        strengths = family.candidates if is_occasional else family.sweep or family.candidates
        usual = Step(family.name, None, {}).each(strengths, data)
        shape = data.form.shape
        return any(strength_of(step, shape) <= strength_of(other, shape) for other in usual)

    def is_for_variety(self, step: Transformation) -> bool:
        family = family_of(step)
        return family is not None and family.habit is Habit.OCCASIONAL and self.is_usual(step)

    def objection(self, step: Transformation) -> Why | None:
        scorer, names = self.scorer, self.scorer.data.classes
        if banned := self.constraints.broken_by([step], scorer.data.form.shape):
            return Why(Cause.FORBIDDEN, banned)
        weights = scorer.weights
        if self.is_for_variety(step):  # half of the items stay clean, so there is no shift
            weights = weights._replace(shift=0)
        terms = scorer.terms(step)
        alone = terms.effect(weights, scorer.groups, SETTINGS.objection)
        if alone.verdict == "harms":
            return Why(Cause.HARMS, scores=(alone.mean,))
        if merged := scorer.merged(step):
            return Why(Cause.MERGES, f"{names[merged[0].first]} with {names[merged[0].second]}")
        if self.helps(step):
            return None
        if not self.is_usual(step):
            cause = Cause.ONLY_VARIETY if alone.verdict == "helps" else Cause.UNCLEAR
            return Why(cause, scores=(alone.mean,))
        if harmed := scorer.harmed(terms.gains(weights)):
            return Why(Cause.CLASS_OBJECTS, names[harmed[0]])
        # Text and hands face one way. Their mirror images cost a network capacity for nothing.
        if step.is_group and scorer.looks_strange(step):
            return Why(Cause.ONE_SIDED)
        if self.is_for_variety(step) and not scorer.meter.task.weights.variety:
            return Why(Cause.UNCLEAR, scores=(alone.mean,))
        if self.is_for_variety(step) and scorer.is_fine_tuning:
            return Why(Cause.SHORT_TRAINING)
        if self.is_for_variety(step) and scorer.accuracy >= SETTINGS.ceiling:
            return Why(Cause.NO_ROOM)
        return None

    def choose(self, rivals: Sequence[Transformation]) -> Transformation:
        """The most usual, and then the mildest, of those that the best does not clearly beat.

        Strong steps cost a network epochs that no score sees.
        """
        scorer, rivals = self.scorer, [s for s in rivals if self.is_for_variety(s)] or rivals
        best = max(rivals, key=scorer.score)
        fair = (s for s in rivals if scorer.lead(best, s, SETTINGS.preference).low <= 0)
        return min(fair, key=self._preference)

    def _preference(self, step: Transformation) -> tuple[bool, int, bool, float]:
        family, data = family_of(step), self.scorer.data
        if family is None:
            return True, len(FAMILIES), True, -self.scorer.score(step)
        strength = strength_of(step, data.form.shape)
        defaults = Step(family.name, None, {}).each(family.candidates, data)
        is_default = strength in [strength_of(default, data.form.shape) for default in defaults]
        return not self.is_usual(step), list(FAMILIES).index(family.name), not is_default, strength
