"""Whether the data objects to one step. ``rank`` and ``check`` ask the same judge."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orbitwise._core.transformation import Transformation
from orbitwise._rank.effects import Estimate
from orbitwise._rank.policy.decisions import Cause, Reason
from orbitwise._rank.policy.order import halved
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._families.symmetries import Dihedral
from orbitwise.transforms._family import Habit
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._registry import FAMILIES, STOCK_RECIPES
from orbitwise.transforms._steps import Step, family_of, strength_of


class Standing(enum.Enum):
    """Who bears the burden of proof."""

    GIVEN = enum.auto()
    """It is in the user's pipeline, and stays unless the data clearly objects."""
    USUAL = enum.auto()
    """Nearly every pipeline has it, so it enters unless the data objects."""
    VARIETY = enum.auto()
    """The same, but for half of the items, and only where variety can gain something."""
    UNPROVEN = enum.auto()
    """It must clearly help."""


@dataclass(frozen=True, kw_only=True)
class Findings:
    """What the measurements show about one step alone."""

    score: float = 0.0
    verdict: str = "unknown"
    """As the table has it, which allows for the number of steps tried."""
    leaning: str = "unknown"
    """The verdict if it were the only step tried."""
    is_proven: bool = False
    """It helps beyond doubt, and not merely by its variety."""
    merges: str | None = None
    harmed_class: str | None = None
    is_one_sided: bool = False
    against_variety: Cause | None = None
    """Why variety alone can gain nothing on this data."""


def objection(found: Findings, standing: Standing) -> Reason | None:
    """Why the step should not be in the pipeline, or None if it may be."""
    is_given, score = standing is Standing.GIVEN, (found.score,)
    if found.merges:
        return Reason(Cause.MERGES, found.merges)
    if found.verdict == "harms":
        return Reason(Cause.HARMS, scores=score)
    if found.leaning == "harms" and not is_given:
        return Reason(Cause.MAY_HARM, scores=score)
    if found.is_proven or (is_given and found.verdict == "helps"):
        return None
    too_little = Cause.ONLY_VARIETY if found.leaning == "helps" else Cause.UNCLEAR
    if standing is Standing.UNPROVEN:
        return Reason(too_little, scores=score)
    if found.harmed_class is not None:
        return Reason(Cause.CLASS_OBJECTS, found.harmed_class)
    if found.is_one_sided and found.verdict != "helps":
        return Reason(Cause.ONE_SIDED)
    if standing is Standing.VARIETY and found.against_variety:
        return Reason(found.against_variety, scores=score)
    return None


@dataclass(frozen=True)
class Judge:
    """It gathers the findings on a step, and chooses among rivals."""

    scorer: Scorer
    confidence: float
    """Of the table that the steps are shown in."""
    fits: Callable[[Transformation], bool] = lambda step: True
    """Whether the pipeline can take a step in just that form."""

    def objection(self, step: Transformation, standing: Standing) -> Reason | None:
        return objection(self.findings(step, standing), standing)

    def findings(self, step: Transformation, standing: Standing) -> Findings:
        scorer, names, weights = self.scorer, self.scorer.data.classes, self.scorer.weights
        if standing is Standing.VARIETY:  # half of the items stay clean, so there is no shift
            weights = weights._replace(shift=0)
        terms, merged = scorer.terms(step), scorer.merged(step)
        effect = terms.effect(weights, scorer.groups, self.confidence)
        harmed = scorer.harmed(terms.gains(weights))
        return Findings(
            score=effect.mean,
            verdict=effect.verdict,
            leaning=terms.effect(weights, scorer.groups, SETTINGS.objection).verdict,
            is_proven=self.is_proven(step),
            merges=f"{names[merged[0].first]} with {names[merged[0].second]}" if merged else None,
            harmed_class=names[harmed[0]] if harmed else None,
            is_one_sided=standing is not Standing.UNPROVEN and self._is_one_sided(step),
            against_variety=self._against_variety(),
        )

    def standing(self, step: Transformation) -> Standing:
        """Of a step that the user does not have. Only mild strengths are usual."""
        family, data = family_of(step), self.scorer.as_trained
        # A number often measures a place, a direction or a shade, so nothing is safe by habit.
        if family is None or family.habit is None or self.scorer.objective.has_signs:
            return Standing.UNPROVEN
        is_variety = family.habit is Habit.OCCASIONAL
        if is_variety and not self.fits(halved(step)):
            return Standing.UNPROVEN
        # On top of the other steps, a strong one leaves a short training unfinished.
        strengths = family.candidates if is_variety else family.sweep or family.candidates
        usual, shape = Step(family.name, None, {}).each(strengths, data), data.form.shape
        if all(strength_of(step, shape) > strength_of(other, shape) for other in usual):
            return Standing.UNPROVEN
        return Standing.VARIETY if is_variety else Standing.USUAL

    def is_proven(self, step: Transformation) -> bool:
        """Variety counts only for lossless moves and for whole recipes."""
        if isinstance(step, Dihedral) or step.spec in STOCK_RECIPES:
            return self.scorer.effect(step, SETTINGS.admission).verdict == "helps"
        if self.scorer.terms(step).resizes:
            return False
        return self.measured_gain(step, SETTINGS.admission).verdict == "helps"

    def measured_gain(self, step: Transformation, confidence: float = 0.95) -> Estimate:
        return self.scorer.lead(step, parse("none"), confidence)

    def unbeaten(self, rivals: Sequence[Transformation]) -> list[Transformation]:
        """Those that the best of them does not clearly beat, in their order."""
        best = max(rivals, key=self.scorer.score, default=None)
        lead = self.scorer.lead
        return [s for s in rivals if best and lead(best, s, SETTINGS.preference).low <= 0]

    def choose(self, rivals: Sequence[Transformation]) -> Transformation:
        """The most usual, and then the mildest: strong steps cost epochs that no score sees."""
        for_variety = [step for step in rivals if self.standing(step) is Standing.VARIETY]
        return min(self.unbeaten(for_variety or rivals), key=self._preference)

    def _preference(self, step: Transformation) -> tuple[bool, int, bool, float]:
        family, data = family_of(step), self.scorer.as_trained
        if family is None:
            return True, len(FAMILIES), True, -self.scorer.score(step)
        strength = strength_of(step, data.form.shape)
        defaults = Step(family.name, None, {}).each(family.candidates, data)
        is_default = strength in [strength_of(default, data.form.shape) for default in defaults]
        is_unusual = self.standing(step) is Standing.UNPROVEN
        return is_unusual, list(FAMILIES).index(family.name), not is_default, strength

    def _is_one_sided(self, step: Transformation) -> bool:
        """Text and hands face one way, and their mirror images cost a network capacity.

        Items that look alike only within one photo session seem to face one way too. There all
        flips and turns together help, and more than the turns alone.
        """
        scorer, square = self.scorer, parse("d4")
        if not isinstance(step, Dihedral) or step._needs_labels or not scorer.looks_strange(step):
            return False
        # On a large sample d4 is costly to measure, and a flip's own gain would show.
        is_large = not scorer.meter.proxy.model.is_exact
        if is_large or square.obstacle(scorer.as_trained.form) or not self.is_proven(square):
            return True
        return scorer.score(square) < scorer.score(parse("rot90"))

    def _against_variety(self) -> Cause | None:
        if not self.scorer.meter.task.weights.variety:
            return Cause.RICH_TARGETS
        if self.scorer.is_fine_tuning:
            return Cause.SHORT_TRAINING
        return Cause.NO_ROOM if self.scorer.accuracy >= SETTINGS.ceiling else None
