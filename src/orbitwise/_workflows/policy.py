"""One pipeline from many candidates. Each combination is judged as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from orbitwise._core.form import Shape
from orbitwise._core.progress import progress
from orbitwise._core.result import Record
from orbitwise._core.transformation import Transformation
from orbitwise._probe.effects import NEGLIGIBLE, estimate
from orbitwise._workflows.constraints import Constraints, poses, strength_of
from orbitwise._workflows.judging import Judge
from orbitwise.transforms._discrete import Dihedral, Identity
from orbitwise.transforms._grammar import family_of, parse, product, spec_of
from orbitwise.transforms._products import leaves

_MOST_TRIALS = 4
_CONFIDENCE, _ONE_ERROR = 0.99, 0.68
_ORDER = ("views", "groups", "shift", "rotate", "scale", "shear", "crop")
_LAST = ("blur", "noise", "cutout")


@dataclass(frozen=True, kw_only=True)
class Decision(Record):
    transform: str
    included: bool
    reason: str


@dataclass
class PolicySearch:
    """Greedy: the best candidate first, then each next one that raises the whole's score."""

    judge: Judge | None
    constraints: Constraints
    shape: Shape
    steps: list[Transformation] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)
    tried: dict[str, str] = field(default_factory=dict)
    """The one strength that each family is tried at."""
    trials: int = 0

    def run(self, candidates: Sequence[Transformation]) -> None:
        for step in self.constraints.required:
            self._include(step, "required")
        judge = self.judge
        if judge is None:
            return
        settled = {step.spec for step in self.steps}
        fresh = {spec_of(step) or step: step for step in reversed(candidates)}.values()
        open_steps = [s for s in fresh if not isinstance(s, Identity) and s.spec not in settled]
        ranked = sorted(open_steps, key=lambda step: -judge.outcome(step).gains.mean())
        with progress("Combining", len(ranked)) as advance:
            for step in ranked:
                if reason := self._objection(judge, step, ranked):
                    self._exclude(step, reason)
                else:
                    self._try(judge, step)
                advance(1)

    @property
    def whole(self) -> Transformation:
        return _in_order(self.steps)

    @property
    def spec(self) -> str:
        """With pixel strengths as shares of the side, so that it serves at any size."""
        return "+".join(_portable(step, self.shape) for step in leaves(self.whole))

    def _try(self, judge: Judge, step: Transformation) -> None:
        if family := _family_with_strength(step, self.shape):
            self.tried[family] = step.spec
        if not self.steps:
            alone = judge.outcome(step).gains.mean()
            self._include(step, f"the best single step ({100 * alone:+.1f})")
            return
        self.trials += 1
        before, after = (_merit(judge, steps) for steps in (self.steps, [*self.steps, step]))
        change = f"{100 * before:+.1f} to {100 * after:+.1f}"
        if after > before + NEGLIGIBLE / 2:
            self._include(step, f"raises the whole from {change}")
        else:
            self._exclude(step, f"helps alone, but adds nothing: the whole goes from {change}")

    def _objection(
        self, judge: Judge, step: Transformation, ranked: Sequence[Transformation]
    ) -> str | None:
        if banned := self.constraints.broken_by([step], self.shape):
            return "forbidden" if banned == step.spec else f"falls under the forbidden {banned}"
        alone = estimate(judge.outcome(step).gains, judge.groups, _CONFIDENCE)
        if alone.verdict != "helps":
            return "harms" if alone.verdict == "harms" else "no clear gain"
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
            return "not tried in combination: stronger steps came first"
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
            and estimate(others, judge.groups, _CONFIDENCE).verdict == "helps"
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
    found = judge.outcomes(_in_order(steps), judge.most or 2 * judge.views)
    return float(found.decisive.gains.mean() + found.invariant.gains.mean()) / 2


def _family_with_strength(step: Transformation, shape: Shape) -> str | None:
    return family_of(step) if strength_of(step, shape) < float("inf") else None


def _in_order(steps: Sequence[Transformation]) -> Transformation:
    """Exact moves first, then those that fill borders, then colour, and erasing last."""

    def place(step: Transformation) -> float:
        family = "groups" if step.is_group else family_of(step)
        if family in _ORDER:
            return _ORDER.index(family)
        return len(_ORDER) + (1 + _LAST.index(family) if family in _LAST else 0)

    flat = [leaf for step in steps for leaf in leaves(step)]
    square = [leaf for leaf in flat if isinstance(leaf, Dihedral)]
    if len(square) > 1 and len(poses(square)) == 8:
        flat = [parse("d4"), *(leaf for leaf in flat if leaf not in square)]
    return product(*sorted(flat, key=place))


def _portable(step: Transformation, shape: Shape) -> str:
    family = family_of(step)
    if family not in ("crop", "blur"):
        return step.spec
    options = [f for f in step.spec.split(":") if "=" in f and "unit" not in f.lower()]
    share = f"{strength_of(step, shape) / min(shape[1:]):.4g}"
    if family == "crop":
        return (
            step.spec if getattr(step, "strength", 0) < 1 else ":".join([family, share, *options])
        )
    return f"blur:{share}:unit=side"
