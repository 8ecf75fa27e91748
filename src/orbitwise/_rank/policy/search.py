"""One pipeline from many candidates. Each combination is judged as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from orbitwise._core.form import Shape
from orbitwise._core.progress import progress
from orbitwise._core.result import Record
from orbitwise._core.transformation import Transformation
from orbitwise._rank.effects import NEGLIGIBLE, SMALL, estimate
from orbitwise._rank.policy.constraints import Constraints, poses, strength_of
from orbitwise._rank.policy.order import MOVES, in_order, portable
from orbitwise._rank.policy.sweep import Sweep, swept_steps
from orbitwise._rank.policy.variety import FOR_VARIETY, occasional_steps
from orbitwise._rank.scorer import Judge
from orbitwise.transforms._discrete import Dihedral, Identity
from orbitwise.transforms._grammar import family_of, spec_of
from orbitwise.transforms._products import leaves

_MOST_TRIALS = 4
_CONFIDENCE, _ONE_ERROR = 0.99, 0.68


@dataclass(frozen=True, kw_only=True)
class Decision(Record):
    transform: str
    included: bool
    reason: str


@dataclass
class PolicySearch:
    """Greedy: one clear gain first, then each next one that raises the whole's score.

    Then some of the swept families that are left join in for half of the items.
    """

    judge: Judge | None
    constraints: Constraints
    shape: Shape
    steps: list[Transformation] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    tried: dict[str, str] = field(default_factory=dict)
    """The one strength that each family is tried at."""
    swept: set[str] = field(default_factory=set)
    trials: int = 0

    def run(self, given: Sequence[Transformation], sweeps: Sequence[Sweep]) -> None:
        for step in self.constraints.required:
            self._include(step, "required")
        judge = self.judge
        if judge is None:
            return
        self.swept = {sweep.family for sweep in sweeps}
        candidates = [*given, *swept_steps(sweeps)]
        settled = {step.spec for step in self.steps}
        fresh = {spec_of(step) or step: step for step in reversed(candidates)}.values()
        open_steps = [s for s in fresh if not isinstance(s, Identity) and s.spec not in settled]
        # Groups come first: they blur no pixel, which a network gains from and the score misses.
        ranked = sorted(open_steps, key=lambda s: (not s.is_group, -judge.outcome(s).gains.mean()))
        with progress("Combining", len(ranked)) as advance:
            for step in ranked:
                if reason := self._objection(judge, step, ranked):
                    self._exclude(step, reason)
                else:
                    self._try(judge, step)
                advance(1)
        self._add_variety(judge, sweeps)

    @property
    def whole(self) -> Transformation:
        return in_order(self.steps)

    @property
    def spec(self) -> str:
        return "+".join(portable(step, self.shape) for step in leaves(self.whole))

    def _try(self, judge: Judge, step: Transformation) -> None:
        if family := _family_with_strength(step, self.shape):
            self.tried[family] = step.spec
        if not self.steps:
            alone = judge.outcome(step).gains.mean()
            kind = "exact symmetry" if step.is_group else "single step"
            self._include(step, f"the best {kind} ({100 * alone:+.1f})")
            return
        self.trials += 1
        before, after = (_merit(judge, steps) for steps in (self.steps, [*self.steps, step]))
        change = _change(before, after)
        if after > before + NEGLIGIBLE / 2:
            self._include(step, f"raises the whole {change}")
        else:
            self._exclude(step, f"helps alone, but adds nothing: the whole goes {change}")

    def _add_variety(self, judge: Judge, sweeps: Sequence[Sweep]) -> None:
        taken = {family_of(leaf) for step in self.steps for leaf in leaves(step)}
        taken |= self.tried.keys() & MOVES  # the score judges moves well, so its no stands
        extra = [
            step
            for step in occasional_steps(sweeps, judge.data)
            if family_of(step) not in taken
            and not self.constraints.broken_by([*self.steps, step], self.shape)
        ]
        while extra:
            before, after = (_merit(judge, s) for s in (self.steps, [*self.steps, *extra]))
            if after > before - SMALL:
                break
            dropped = [step for step in extra if family_of(step) in MOVES] or extra
            for step in dropped:
                self._exclude(step, f"safe alone, but the whole goes {_change(before, after)}")
            extra = [step for step in extra if step not in dropped]
        for step in extra:
            self._include(step, FOR_VARIETY)

    def _lone_objection(self, judge: Judge, step: Transformation) -> str | None:
        if banned := self.constraints.broken_by([step], self.shape):
            return "forbidden" if banned == step.spec else f"falls under the forbidden {banned}"
        alone = estimate(judge.outcome(step).gains, judge.groups, _CONFIDENCE)
        if alone.verdict != "helps":
            return "harms" if alone.verdict == "harms" else "no clear gain"
        if alone.mean < SMALL and _family_with_strength(step, self.shape) in self.swept:
            return "too small a gain to change every item for"
        return None

    def _objection(
        self, judge: Judge, step: Transformation, ranked: Sequence[Transformation]
    ) -> str | None:
        if reason := self._lone_objection(judge, step):
            return reason
        if banned := self.constraints.broken_by([*self.steps, step], self.shape):
            return f"with the other steps it would make the forbidden {banned}"
        mine, held = leaves(step), [leaf for s in self.steps for leaf in leaves(s)]
        if all(isinstance(leaf, Dihedral) for leaf in mine) and poses(mine) <= poses(held):
            return "the other steps already make it"
        families = {family_of(leaf) for leaf in mine if not isinstance(leaf, Dihedral)} - {None}
        if rival := next((leaf for leaf in held if family_of(leaf) in families), None):
            return f"{rival.spec} is in already"
        if (family := _family_with_strength(step, self.shape)) in self.tried:
            return f"{self.tried[str(family)]} stood for this family"
        if milder := next((s for s in ranked if self._is_milder_match(judge, s, step)), None):
            return f"{milder.spec} is milder and does about as well"
        if self.trials >= _MOST_TRIALS:
            return "not tried in combination: other steps came first"
        return None

    def _is_milder_match(self, judge: Judge, other: Transformation, step: Transformation) -> bool:
        """Within a standard error. Strong steps cost a real network epochs that no score sees."""
        family = _family_with_strength(step, self.shape)
        if not family or family != _family_with_strength(other, self.shape):
            return False
        gains, others = judge.outcome(step).gains, judge.outcome(other).gains
        return (
            strength_of(other, self.shape) < strength_of(step, self.shape)
            and others.mean() <= gains.mean()  # so it is still to come
            and self._lone_objection(judge, other) is None
            and estimate(gains - others, judge.groups, _ONE_ERROR).low <= 0
        )

    def _exclude(self, step: Transformation, reason: str) -> None:
        self.decisions.append(Decision(transform=step.spec, included=False, reason=reason))

    def _include(self, step: Transformation, reason: str) -> None:
        self.steps.append(step)
        self.decisions.append(Decision(transform=step.spec, included=True, reason=reason))


def _merit(judge: Judge, steps: Sequence[Transformation]) -> float:
    """The mean of both stand-in models' scores, on twice the views.

    With few views of a product, the augmented model underrates each further step, and the
    invariant one overrates it.
    """
    found = judge.outcomes(in_order(steps), judge.most or 2 * judge.views)
    return float(found.decisive.gains.mean() + found.invariant.gains.mean()) / 2


def _change(before: float, after: float) -> str:
    return f"from {100 * before:+.1f} to {100 * after:+.1f}"


def _family_with_strength(step: Transformation, shape: Shape) -> str | None:
    return family_of(step) if strength_of(step, shape) < float("inf") else None
