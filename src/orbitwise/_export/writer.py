"""What the targets share: the shape of the module, and the way to refuse a step."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

from orbitwise._core.errors import Error
from orbitwise._export.source import Call, Each, Name, flat, lay_out
from orbitwise._export.steps import Step

_MOST_LISTED_ANGLES = 3601

RELABEL = '''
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


class Writer(ABC):
    """Writes one module for one library. ``task`` says what the images come with, if known."""

    target: ClassVar[str]
    usage: ClassVar[str]
    """The module's docstring."""
    imports: ClassVar[dict[str, str]]
    """Each import, by the prefix in the code that calls for it."""
    carries_places: ClassVar[bool] = True
    """Whether masks and boxes can be passed along."""

    def __init__(self, task: str | None = None) -> None:
        self.task, self._helpers = task, list[str]()

    @abstractmethod
    def calls(self, step: Step) -> list[Call]:
        """The library's transforms that together make the step; or raise :meth:`lacks`."""

    @abstractmethod
    def occasionally(self, calls: list[Call], chance: float) -> Call:
        """All of the calls or none, decided for each image."""

    @abstractmethod
    def pipelines(self, steps: Sequence[Step]) -> dict[str, Call]:
        """What the module defines."""

    def relabelling(self, step: Step) -> Call:
        cause = "its transforms cannot change a label"
        raise self.refusal(step, cause, "Export to torchvision or albumentations")

    @property
    def has_places(self) -> bool:
        return self.task in ("segmentation", "detection")

    def module(self, steps: Sequence[Step], notes: Sequence[str]) -> str:
        for step in steps if self.has_places else ():
            if step.limits is not None:
                raise self.refusal(step, "there it moves no masks or boxes", "Leave it out")
            if step.moves and not self.carries_places:
                cause = "the code would move the images alone"
                raise self.refusal(step, cause, "Export to torchvision or albumentations")
        body = self.body(self.pipelines(steps))
        return as_module(self.usage, [*notes, *self.departures()], body)

    def body(self, pipelines: dict[str, Call], imports: dict[str, str] | None = None) -> str:
        """With the helpers that the calls so far asked for, and the imports for it all."""
        defined = "\n".join(lay_out(call, f"{name} = ") for name, call in pipelines.items())
        code = "\n\n\n".join([*self._helpers, defined])
        known = {**self.imports, **(imports or {})}
        lines = [
            line for prefix, line in known.items() if re.search(rf"\b{re.escape(prefix)}", code)
        ]
        return "\n".join(lines) + "\n" * (2 + bool(self._helpers)) + code + "\n"

    def departures(self) -> list[str]:
        """Comments on where the code differs from the spec."""
        return []

    def all_calls(self, steps: Sequence[Step]) -> list[Call]:
        found = []
        for step in steps:
            calls = [self.relabelling(step)] if step.relabelling else self.calls(step)
            found += calls if step.chance == 1 else [self.occasionally(calls, step.chance)]
        return found

    def relabelling_arguments(self, step: Step) -> dict[str, object]:
        """For a helper that calls ``relabel``, which the module then defines."""
        assert step.relabelling is not None
        self.helper(RELABEL)
        partners, negates = step.relabelling.partners, step.relabelling.negates
        return {"swaps": partners, "negates": None if negates is None else list(negates)}

    def helper(self, source: str, *positional: object, **keywords: object) -> Call:
        """A call of the class in ``source``, which the module then defines, once."""
        source = source.strip()
        if source not in self._helpers:
            self._helpers.append(source)
        return Call(source.removeprefix("class ").partition("(")[0], *positional, **keywords)

    def refusal(self, step: Step, cause: str, way_out: str) -> Error:
        return Error(f"Cannot export {step.spec!r} to {self.target}: {cause}. {way_out}.")

    def lacks(self, step: Step) -> Error:
        return self.refusal(step, "it has no such step", "Leave it out, or choose another target")

    def each_angle(self, step: Step, rotation: Callable[[object], Call]) -> Each:
        """One fixed rotation for each listed angle."""
        if len(step.multiples) > _MOST_LISTED_ANGLES:
            cause = f"it would need a transform for each of {len(step.multiples):,} angles"
            raise self.refusal(step, cause, "Raise step=, drop it, or export to kornia")
        angle = Name(f"k * {flat(step.spacing)}")
        return Each(rotation((angle, angle)), step.multiples)


def as_module(usage: str, notes: Sequence[str], body: str) -> str:
    """The notes stay below line 2, where a file name could declare the source's encoding."""
    comments, end = "".join(f"# {note}\n" for note in notes), "\n" * ("\n" in usage)
    return f'"""{usage}{end}"""\n\n{comments}\n{body}'
