"""Filling in a fixed pipeline, and finding the nearest steps where that cannot be done."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from orbitwise._core.errors import Error
from orbitwise._export.complete.base import Input
from orbitwise._export.steps import Step, plan
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._registry import FAMILIES


class Fixed(ABC):
    target: ClassVar[str]

    def __init__(self, model: Input, task: str | None = None) -> None:
        self.model, self.task = model, task

    @abstractmethod
    def settings(self, step: Step) -> dict[str, object] | None:
        """None where there are none for such a step."""

    @abstractmethod
    def stand_in(self, step: Step) -> str:
        """The spec that comes nearest to such a step, which may be ``none``."""

    @abstractmethod
    def text(self, settings: dict[str, object], notes: Sequence[str]) -> str:
        """The file, in which whatever ``settings`` lacks is turned off."""

    def module(self, steps: Sequence[Step], notes: Sequence[str]) -> str:
        settings, kept = self._fill(steps)
        if lacking := [step.spec for step in steps if step not in kept]:
            raise Error(
                f"Cannot export {'+'.join(lacking)!r} to {self.target}: it has no setting for "
                f"that. The nearest that it can express is {self.nearest(steps)!r}. Export that, "
                "or choose another target."
            )
        return self.text(settings, notes)

    def nearest(self, steps: Sequence[Step]) -> str:
        kept, size = self._fill(steps)[1], self.model.size
        stand_ins = [parse(self.stand_in(step)) for step in steps if step not in kept]
        planned = [step for stand_in in stand_ins for step in plan(stand_in, size, size)]
        found = sorted(self._fill([*kept, *planned])[1], key=lambda s: FAMILIES[s.family].stage)
        return "+".join(step.spec for step in found) or "none"

    def _fill(self, steps: Sequence[Step]) -> tuple[dict[str, object], list[Step]]:
        """Each setting serves the first step that asks for it."""
        settings: dict[str, object] = {}
        kept = []
        for step in steps:
            found = None if step.relabelling else self.settings(step)
            if found is not None and settings.keys().isdisjoint(found):
                settings |= found
                kept.append(step)
        return settings, kept

    def area_kept(self, step: Step) -> float:
        """Of the resized crop that is about as strong as a shift or a zoom."""
        side = 1 - step.high / self.model.size if step.family == "crop" else 1 / step.high
        return max(0.01, round(side**2, 2))
