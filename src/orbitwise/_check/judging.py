"""What stays, what is weakened or goes, and what is added. A step stays unless the data objects."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from orbitwise._core.transformation import Transformation
from orbitwise._rank import (
    SETTINGS,
    Admission,
    Cause,
    Constraints,
    Estimate,
    Scorer,
    Why,
    is_implied,
    job_of,
)
from orbitwise.transforms._families.symmetries import Dihedral, poses
from orbitwise.transforms._grammar import parse, product
from orbitwise.transforms._steps import family_of, step_of, strength_of

_SURE = 0.99
_MOST_ADDED = 3
_SUBGROUPS = {"d4": ("rot90", "hflip", "vflip")}


@dataclass(frozen=True)
class Ruling:
    step: Transformation | None
    """What takes the step's place: itself, a weaker one, or nothing."""
    why: Why | None = None
    offer: Transformation | None = None
    """The step with a change of labels that would mend it."""


class Judge:
    def __init__(self, scorer: Scorer, steps: Sequence[Transformation], relabel: bool) -> None:
        self.scorer, self.relabel = scorer, relabel
        self.admission = Admission(scorer, Constraints((), ()), adapts=False)
        self.confidence = scorer.confidence_among([parse("none"), *steps])
        self.rulings = {step: self._rule(step, self._objection(step)) for step in steps}
        self._weigh_together()

    @property
    def kept(self) -> list[Transformation]:
        return [ruling.step for ruling in self.rulings.values() if ruling.step]

    def within(self, steps: Sequence[Transformation], confidence: float = 0.95) -> Estimate:
        """What these steps, as they were given, add to the mended others."""
        return self.scorer.lead(*self.both_ways(steps), confidence, as_whole=True)

    def both_ways(self, steps: Sequence[Transformation]) -> tuple[Transformation, Transformation]:
        """The pipeline with them, and without."""
        line = [given if given in steps else ruling.step for given, ruling in self.rulings.items()]
        held = [step for step in line if step]
        return product(*held), product(*(step for step in held if step not in steps))

    def additions(
        self, candidates: Sequence[Transformation], fits: Callable[[Transformation], bool]
    ) -> dict[Transformation, Estimate]:
        """Steps that clearly help alone, do a job that none does yet, and hold up in the whole."""
        scorer, admission = self.scorer, self.admission
        jobs = {job_of(step) for step in self.kept}
        seen = {family_of(step) for step in self.rulings}
        fresh = [s for s in candidates if job_of(s) not in jobs and family_of(s) not in seen]
        fresh = [
            s
            for s in fresh
            if s.spec not in ("none", "d4") and fits(s) and not is_implied(s, self.kept)
        ]
        scorer.score_all(fresh)
        helpful = [
            step for step in fresh if admission.helps(step) and not admission.objection(step)
        ]
        added: dict[Transformation, Estimate] = {}
        for step in sorted(helpful, key=self._turn):
            if (
                len(added) == _MOST_ADDED
                or job_of(step) in jobs
                or is_implied(step, [*self.kept, *added])
            ):
                continue
            before = product(*self.kept, *added)
            whole = product(before, step)
            change = scorer.lead(
                whole, before, 0.95 if step.is_group else SETTINGS.raising, as_whole=True
            )
            if change.high >= 0 if step.is_group else change.low > 0:
                added[step] = scorer.effect(step, self.confidence)
                jobs.add(job_of(step))
        return added

    def _turn(self, step: Transformation) -> tuple[int, float]:
        """Groups go first, and the larger of them, which may imply the smaller."""
        return -len(poses([step])) * step.is_group, -self.scorer.score(step)

    def _objection(self, step: Transformation) -> Why | None:
        scorer, names = self.scorer, self.scorer.data.classes
        if merged := scorer.merged(step):
            return Why(Cause.MERGES, f"{names[merged[0].first]} with {names[merged[0].second]}")
        if (alone := scorer.effect(step, self.confidence)).verdict == "harms":
            return Why(Cause.HARMS, scores=(alone.mean,))
        if alone.verdict == "helps":
            return None
        if harmed := scorer.harmed(scorer.gains(step)):
            return Why(Cause.CLASS_OBJECTS, names[harmed[0]])
        is_mirror = isinstance(step, Dihedral) and step._relabelling is None
        return Why(Cause.ONE_SIDED) if is_mirror and scorer.looks_strange(step) else None

    def _rule(self, step: Transformation, why: Why | None) -> Ruling:
        if why is None:
            return Ruling(step)
        if (offer := self.scorer.relabelled(step)) and self.scorer.effect(offer).verdict != "harms":
            return Ruling(offer if self.relabel else None, why, offer)
        self.scorer.score_all(weaker := self._weaker(step))
        gaining = (s for s in weaker if self.scorer.lead(s, parse("none"), 0.95).mean > 0)
        safe = [s for s in gaining if not self._objection(s)]
        best = max(safe, key=self.scorer.score, default=step)
        # The user meant it to be strong, so only a clearly better strength beats a stronger one.
        return Ruling(
            next((s for s in safe if self.scorer.lead(best, s, 0.95).low <= 0), None), why
        )

    def _weaker(self, step: Transformation) -> list[Transformation]:
        """The strongest first."""
        parsed, data = step_of(step), self.scorer.data
        if parsed is None or parsed.actual_strength is None:
            return list(map(parse, _SUBGROUPS.get(parsed.name if parsed else "", ())))
        shape, family = data.form.shape, parsed.family
        ladder = parsed.each(family.sweep or [parsed.actual_strength // 2 or 1], data)
        milder = [s for s in ladder if strength_of(s, shape) < 0.8 * strength_of(step, shape)]
        return sorted(milder, key=lambda s: -strength_of(s, shape))

    def _weigh_together(self) -> None:
        """Steps that are safe alone may be too much together. The worst gives way first."""
        while len(self.kept) > 1:
            open_steps = [step for step, ruling in self.rulings.items() if ruling.why is None]
            wholes = [whole for step in open_steps for whole in self.both_ways([step])]
            self.scorer.score_all(wholes, as_whole=True)
            falls = {step: self.within([step], _SURE) for step in open_steps}
            worst = min(falls, key=lambda step: falls[step].high, default=None)
            if worst is None or falls[worst].high >= -SETTINGS.small:
                return
            scores = [self.scorer.score(whole, as_whole=True) for whole in self.both_ways([worst])]
            self.rulings[worst] = self._rule(
                worst, Why(Cause.LOWERS, scores=(scores[1], scores[0]))
            )
