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
from orbitwise.transforms._grammar import family_of, parse, product
from orbitwise.transforms._products import leaves

_MOST_TRIALS = 6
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
    trials: int = 0

    def run(self, candidates: Sequence[Transformation]) -> None:
        for step in self.constraints.required:
            self._include(step, "required")
        if self.judge is None:
            return
        outcome = self.judge.outcome
        ranked = sorted(candidates, key=lambda step: -outcome(step).gains.mean())
        with progress("Combining", len(ranked)) as advance:
            for step in ranked:
                if not isinstance(step, Identity) and step.spec not in self._decided():
                    self._consider(self.judge, step)
                advance(1)

    @property
    def whole(self) -> Transformation:
        return _in_order(self.steps)

    @property
    def spec(self) -> str:
        """With pixel strengths as shares of the side, so that it serves at any size."""
        return "+".join(_portable(step, self.shape) for step in leaves(self.whole))

    def views(self, judge: Judge) -> int:
        """A product needs more views than one step does, to show each step's part."""
        return judge.most or 2 * judge.views

    def _decided(self) -> set[str]:
        return {decision.transform for decision in self.decisions}

    def _consider(self, judge: Judge, step: Transformation) -> None:
        alone = estimate(judge.outcome(step).gains, judge.groups)
        if reason := self._objection(
            step, alone.low > 0 and alone.mean > NEGLIGIBLE, alone.high < 0
        ):
            self.decisions.append(Decision(transform=step.spec, included=False, reason=reason))
        elif not self.steps:
            self._include(step, f"the best single step ({100 * alone.mean:+.1f})")
        else:
            self.trials += 1
            before, after = (
                judge.outcome(_in_order(steps), self.views(judge)).gains.mean()
                for steps in (self.steps, [*self.steps, step])
            )
            change = f"{100 * before:+.1f} to {100 * after:+.1f}"
            if after > before + NEGLIGIBLE / 2:
                self._include(step, f"raises the whole from {change}")
            else:
                reason = f"helps alone, but takes the whole only from {change}"
                self.decisions.append(Decision(transform=step.spec, included=False, reason=reason))

    def _objection(self, step: Transformation, helps: bool, harms: bool) -> str | None:
        if banned := self.constraints.broken_by([step], self.shape):
            return "forbidden" if banned == step.spec else f"falls under the forbidden {banned}"
        if not helps:
            return "harms" if harms else "no clear gain"
        if banned := self.constraints.broken_by([*self.steps, step], self.shape):
            return f"with the other steps it would make the forbidden {banned}"
        mine, held = leaves(step), [leaf for s in self.steps for leaf in leaves(s)]
        if all(isinstance(leaf, Dihedral) for leaf in mine) and poses(mine) <= poses(held):
            return "the other steps already make it"
        families = {family_of(leaf) for leaf in mine if not isinstance(leaf, Dihedral)} - {None}
        if rival := next((leaf for leaf in held if family_of(leaf) in families), None):
            return f"{rival.spec} is in already"
        if self.trials >= _MOST_TRIALS:
            return "not tried in combination: stronger steps came first"
        return None

    def _include(self, step: Transformation, reason: str) -> None:
        self.steps.append(step)
        self.decisions.append(Decision(transform=step.spec, included=True, reason=reason))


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
