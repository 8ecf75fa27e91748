"""Writing one module for one library. Each family knows its own calls."""

import copy
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from orbitwise._core.errors import Error
from orbitwise._core.targets import Relabelling
from orbitwise._export.planning import PlannedStep
from orbitwise.transforms._code import Call, Destination, lay_out
from orbitwise.transforms._families.base import Assumption

_ELSEWHERE = "Export to torchvision or albumentations."

_RELABEL = '''
def relabel(label, swaps, negates):
    """Tags and numbers change by column. A class, and the classes in a mask, change by value."""
    if getattr(label, "ndim", 0) == 1:
        changed = label[[swaps.get(column, column) for column in range(len(label))]]
        changed[slice(None) if negates is None else negates] *= -1
        return changed
    if negates != []:
        return -label
    return label + sum((label == old) * (new - old) for old, new in swaps.items())
'''


class Writer(Destination, ABC):
    """Complete code goes from a photo to what the ``model`` takes. Other code is exact."""

    usage: ClassVar[str]
    """What the docstring of exact code says after its first line."""
    complete_usage: ClassVar[str]
    imports: ClassVar[dict[str, str]]
    """Each import, by the prefix in the code that calls for it."""
    carries_places: ClassVar[bool] = True
    """Whether masks and boxes can be passed along."""

    @abstractmethod
    def occasionally(self, calls: list[Call], chance: float) -> Call:
        """All of the calls or none, decided for each image."""

    @abstractmethod
    def sequence(self, calls: list[Call]) -> Call: ...

    @abstractmethod
    def resizing(self) -> list[Call]:
        """To a square: by a central crop, or with masks and boxes by squeezing."""

    @abstractmethod
    def shorter_side(self, side: int) -> Call:
        """Resizing that keeps the image's shape."""

    @abstractmethod
    def window(self, is_random: bool) -> Call:
        """A square at random or from the centre. Where the image is too small, it is padded."""

    def windowing(self, is_training: bool) -> list[Call]:
        """For a model that trains on windows. Masks and boxes are evaluated on whole images."""
        scale = self.model.windows
        assert scale is not None
        calls = [self.shorter_side(scale.size)] if scale.size else []
        return calls + [self.window(is_training)] * (is_training or not self.targets.has_places)

    @abstractmethod
    def complete(self, first: list[Call], steps: Sequence[PlannedStep]) -> Call:
        """The calls that resize, then the steps, and then normalising."""

    def exact(self, steps: Sequence[PlannedStep]) -> Call:
        return self.sequence(self.all_calls(steps))

    def relabelling(self, flips: list[Call], change: dict[str, object]) -> Call:
        """The flips, and the change of label with them, for half of the images."""
        raise Error(f"its transforms cannot change a label. {_ELSEWHERE}")

    def module(self, steps: Sequence[PlannedStep], notes: Sequence[str]) -> str:
        for planned in steps if self.targets.has_places else ():
            if planned.step.assumes is Assumption.NO_TARGETS:
                raise self._refusal(planned, "there it moves no masks or boxes. Leave it out.")
            if planned.step.moves_pixels and not self.carries_places:
                raise self._refusal(planned, f"the code would move the images alone. {_ELSEWHERE}")
        if self.is_complete and self.model.windows and not self.carries_places:
            require_no_places(self)
        notes = [*notes, *on_windows(self)]
        library = self.target.replace("albumentationsx", "AlbumentationsX")
        if self.is_complete:
            body = self.body(self._both_pipelines(steps))
            usage = f"Transforms for {library}, by orbitwise: from {self.complete_usage}."
            return as_module(usage, [*notes, *departures(self)], body)
        assumed = {planned.step.assumes for planned in steps}
        notes = [*notes, *(a.value.format(side=self.size) for a in Assumption if a in assumed)]
        usage = f"Augmentation for {library}, written by orbitwise.\n\n{self.usage}\n"
        return as_module(usage, notes, self.body({"transform": self.exact(steps)}))

    def body(self, pipelines: dict[str, Call], imports: dict[str, str] | None = None) -> str:
        """With the helpers that the calls so far asked for, and the imports for it all."""
        defined = "\n".join(lay_out(call, f"{name} = ") for name, call in pipelines.items())
        code = "\n\n\n".join([*self.helpers, defined])
        known = {**self.imports, **(imports or {})}
        lines = [line for start, line in known.items() if re.search(rf"\b{re.escape(start)}", code)]
        return "\n".join(lines) + "\n" * (2 + bool(self.helpers)) + code + "\n"

    def all_calls(self, steps: Sequence[PlannedStep]) -> list[Call]:
        found: list[Call] = []
        method = f"to_{self.target.removesuffix('x')}"  # one serves both albumentations
        for planned in _fused(steps) if self.is_complete else steps:
            try:
                if (calls := getattr(planned.step, method)(self)) is None:
                    raise Error("it has no such step. Leave it out, or choose another target.")
                if change := planned.step._relabelling:
                    calls = [self._with_labels(calls[0], change)]
            except Error as error:
                raise self._refusal(planned, str(error)) from None
            found += calls if planned.chance == 1 else [self.occasionally(calls, planned.chance)]
        return found

    def _with_labels(self, coin: Call, change: Relabelling) -> Call:
        """``coin`` is a flip for half of the images, or holds a list of flips."""
        flips = coin.positional[0] if coin.positional else [coin.but(p=1.0)]
        assert isinstance(flips, list)
        if self.targets.always_relabels:
            return self.relabelling(flips, {"swaps": change.partners})
        self.helper(_RELABEL)
        negates = None if change.negates is None else list(change.negates)
        return self.relabelling(flips, {"swaps": change.partners, "negates": negates})

    def _both_pipelines(self, steps: Sequence[PlannedStep]) -> dict[str, Call]:
        if self.model.windows:  # every step acts on the window, as it did when it was judged
            train = self.complete(self.windowing(True), steps)
            evaluate = self.complete(self.windowing(False), [])
            return {"train_transform": train, "eval_transform": evaluate}
        rest, first = list(steps), self.resizing()
        # Cropping the photo itself keeps its detail, and saves a resampling.
        if crop := next((s for s in steps if s.step.sets_size and s.chance == 1), None):
            if any(earlier.step.span != (0, 0) for earlier in steps[: steps.index(crop)]):
                self.differs("the crop comes first")
            rest.remove(crop)
            first = self.all_calls([crop])
        train = self.complete(first, rest)
        return {"train_transform": train, "eval_transform": self.complete(self.resizing(), [])}

    def _refusal(self, step: PlannedStep, why: str) -> Error:
        return Error(f"Cannot export {str(step.parsed)!r} to {self.target}: {why}")


def _fused(steps: Sequence[PlannedStep]) -> Iterator[PlannedStep]:
    """Neighbours with one job, that every image gets, become one step."""
    rest = list(steps)
    while rest:
        first = rest.pop(0)
        step = copy.copy(first.step)
        while step.job and rest and rest[0].step.job == step.job:
            if min(first.chance, rest[0].chance) < 1 or step.spans.keys() & rest[0].step.parts:
                break
            step.fused += (rest.pop(0).step,)
        yield replace(first, step=step)


def require_no_places(code: Destination) -> None:
    if code.targets.has_places:
        raise Error(f"{code.target} would cut windows from the images alone. {_ELSEWHERE}")


def on_windows(code: Destination) -> list[str]:
    if not (scale := code.model.windows):
        return []
    if not code.is_complete:
        return [f"It is for {scale}. Cut those first."]
    evaluated = "whole images, of any size" if code.targets.has_places else "the central one"
    return [f"Training takes {scale}.", f"Evaluation takes {evaluated}."]


def departures(code: Destination) -> list[str]:
    return [f"Unlike the spec, {'; '.join(code.differences)}."] * bool(code.differences)


def as_module(usage: str, notes: Sequence[str], body: str) -> str:
    """The notes stay below line 2, where a file name could declare the source's encoding."""
    comments = "".join(f"# {note}\n" for note in notes)
    return f'"""{usage}"""\n\n{comments}\n{body}'
