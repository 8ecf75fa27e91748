"""One pipeline from many candidates. Each combination is judged as a whole."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from orbitwise._core.form import Shape
from orbitwise._core.progress import progress
from orbitwise._core.transformation import Transformation
from orbitwise._rank.effects import estimate
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.decisions import Cause, Decision, Why
from orbitwise._rank.policy.order import in_order
from orbitwise._rank.policy.sweep import Sweep, swept_steps
from orbitwise._rank.policy.variety import occasional_steps
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._discrete import Dihedral, Identity, poses
from orbitwise.transforms._family import Family
from orbitwise.transforms._grammar import spec_of
from orbitwise.transforms._products import leaves
from orbitwise.transforms._registry import FAMILIES
from orbitwise.transforms._steps import family_of, portable, strength_of

_ONE_ERROR = 0.68


@dataclass
class PolicySearch:
    """Greedy: one clear gain first, then each next one that raises the whole's score.

    Then some of the swept families that are left join in for half of the items.
    """

    scorer: Scorer | None
    constraints: Constraints
    shape: Shape
    steps: list[Transformation] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    tried: dict[Family, str] = field(default_factory=dict)
    """The one strength that each family is tried at."""
    swept: set[Family] = field(default_factory=set)
    trials: int = 0

    def run(self, given: Sequence[Transformation], sweeps: Sequence[Sweep]) -> None:
        for step in self.constraints.required:
            self._include(step, Why(Cause.REQUIRED))
        scorer = self.scorer
        if scorer is None:
            return
        self.swept = {FAMILIES[sweep.family] for sweep in sweeps}
        candidates = [*given, *swept_steps(sweeps)]
        settled = {step.spec for step in self.steps}
        fresh = {spec_of(step) or step: step for step in reversed(candidates)}.values()
        open_steps = [s for s in fresh if not isinstance(s, Identity) and s.spec not in settled]
        # Groups come first: they blur no pixel, which a network gains from and the score misses.
        ranked = sorted(open_steps, key=lambda s: (not s.is_group, -scorer.outcome(s).gains.mean()))
        with progress("Combining", len(ranked)) as advance:
            for step in ranked:
                if why := self._objection(scorer, step, ranked):
                    self._exclude(step, why)
                else:
                    self._try(scorer, step)
                advance(1)
        self._add_variety(scorer, sweeps)

    @property
    def whole(self) -> Transformation:
        return in_order(self.steps)

    @property
    def spec(self) -> str:
        return "+".join(portable(step, self.shape) for step in leaves(self.whole))

    def _try(self, scorer: Scorer, step: Transformation) -> None:
        if family := _family_with_strength(step, self.shape):
            self.tried[family] = step.spec
        if not self.steps:
            alone = scorer.outcome(step).gains.mean()
            cause = Cause.BEST_SYMMETRY if step.is_group else Cause.BEST_STEP
            self._include(step, Why(cause, scores=(float(alone),)))
            return
        self.trials += 1
        before, after = (_merit(scorer, steps) for steps in (self.steps, [*self.steps, step]))
        if after > before + SETTINGS.negligible / 2:
            self._include(step, Why(Cause.RAISES, scores=(before, after)))
        else:
            self._exclude(step, Why(Cause.ADDS_NOTHING, scores=(before, after)))

    def _add_variety(self, scorer: Scorer, sweeps: Sequence[Sweep]) -> None:
        taken = {family_of(leaf) for step in self.steps for leaf in leaves(step)}
        # The score judges moves well, so its no stands.
        taken |= {family for family in self.tried if family.is_geometric}
        extra = [
            step
            for step in occasional_steps(sweeps, scorer.data)
            if family_of(step) not in taken
            and not self.constraints.broken_by([*self.steps, step], self.shape)
        ]
        while extra:
            before, after = (_merit(scorer, s) for s in (self.steps, [*self.steps, *extra]))
            if after > before - SETTINGS.small:
                break
            dropped = [step for step in extra if (f := family_of(step)) and f.is_geometric] or extra
            for step in dropped:
                self._exclude(step, Why(Cause.LOWERS, scores=(before, after)))
            extra = [step for step in extra if step not in dropped]
        for step in extra:
            self._include(step, Why(Cause.VARIETY))

    def _lone_objection(self, scorer: Scorer, step: Transformation) -> Why | None:
        if banned := self.constraints.broken_by([step], self.shape):
            return Why(Cause.FORBIDDEN, banned)
        alone = estimate(scorer.outcome(step).gains, scorer.groups, SETTINGS.admission)
        if alone.verdict != "helps":
            return Why(Cause.HARMS if alone.verdict == "harms" else Cause.UNCLEAR)
        if alone.mean < SETTINGS.small and _family_with_strength(step, self.shape) in self.swept:
            return Why(Cause.SMALL)
        return None

    def _objection(
        self, scorer: Scorer, step: Transformation, ranked: Sequence[Transformation]
    ) -> Why | None:
        if why := self._lone_objection(scorer, step):
            return why
        if banned := self.constraints.broken_by([*self.steps, step], self.shape):
            return Why(Cause.MAKES_FORBIDDEN, banned)
        mine, held = leaves(step), [leaf for s in self.steps for leaf in leaves(s)]
        if all(isinstance(leaf, Dihedral) for leaf in mine) and poses(mine) <= poses(held):
            return Why(Cause.IMPLIED)
        families = {family_of(leaf) for leaf in mine if not isinstance(leaf, Dihedral)} - {None}
        if rival := next((leaf for leaf in held if family_of(leaf) in families), None):
            return Why(Cause.RIVAL, rival.spec)
        if (family := _family_with_strength(step, self.shape)) and family in self.tried:
            return Why(Cause.RIVAL, self.tried[family])
        if milder := next((s for s in ranked if self._is_milder_match(scorer, s, step)), None):
            return Why(Cause.MILDER, milder.spec)
        if self.trials >= SETTINGS.most_trials:
            return Why(Cause.NOT_TRIED)
        return None

    def _is_milder_match(self, scorer: Scorer, other: Transformation, step: Transformation) -> bool:
        """Within a standard error. Strong steps cost a real network epochs that no score sees."""
        family = _family_with_strength(step, self.shape)
        if not family or family != _family_with_strength(other, self.shape):
            return False
        gains, others = scorer.outcome(step).gains, scorer.outcome(other).gains
        return (
            strength_of(other, self.shape) < strength_of(step, self.shape)
            and others.mean() <= gains.mean()  # so it is still to come
            and self._lone_objection(scorer, other) is None
            and estimate(gains - others, scorer.groups, _ONE_ERROR).low <= 0
        )

    def _exclude(self, step: Transformation, why: Why) -> None:
        self.decisions.append(why.decision(step.spec, included=False))

    def _include(self, step: Transformation, why: Why) -> None:
        self.steps.append(step)
        self.decisions.append(why.decision(step.spec, included=True))


def _merit(scorer: Scorer, steps: Sequence[Transformation]) -> float:
    """The mean of both proxy models' scores, on twice the views.

    With few views of a product, the augmented model underrates each further step, and the
    invariant one overrates it.
    """
    found = scorer.outcomes(in_order(steps), scorer.most or 2 * scorer.views)
    return float(found.decisive.gains.mean() + found.invariant.gains.mean()) / 2


def _family_with_strength(step: Transformation, shape: Shape) -> Family | None:
    return family_of(step) if strength_of(step, shape) < float("inf") else None
