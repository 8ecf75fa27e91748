"""What the targets share: the shape of the module, and the way to refuse a step."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

from orbitwise._core.errors import Error
from orbitwise._export.source import Call, Each, Name, flat, lay_out
from orbitwise._export.steps import Step

_MOST_LISTED_ANGLES = 3601


class Writer(ABC):
    """Writes one module for one library."""

    target: ClassVar[str]
    usage: ClassVar[str]
    """The module's docstring."""
    imports: ClassVar[dict[str, str]]
    """Each import, by the prefix in the code that calls for it."""

    def __init__(self) -> None:
        self._helpers: list[str] = []

    @abstractmethod
    def calls(self, step: Step) -> list[Call]:
        """The library's transforms that together make the step; or raise :meth:`lacks`."""

    @abstractmethod
    def occasionally(self, calls: list[Call], chance: float) -> Call:
        """All of the calls or none, decided for each image."""

    @abstractmethod
    def pipeline(self, calls: list[Call]) -> Call:
        """The value of ``transform``."""

    def module(self, steps: Sequence[Step], notes: Sequence[str]) -> str:
        pipeline = self.pipeline([call for step in steps for call in self._with_chance(step)])
        body = "\n\n\n".join([*self._helpers, lay_out(pipeline, "transform = ")])
        imports = "\n".join(line for prefix, line in self.imports.items() if prefix in body)
        comments = "\n".join(f"# {note}" for note in notes)
        # The notes stay below line 2, where a file name could declare the source's encoding.
        return f'"""{self.usage}\n"""\n\n{comments}\n\n{imports}\n\n\n{body}\n'

    def _with_chance(self, step: Step) -> list[Call]:
        calls = self.calls(step)
        return calls if step.chance == 1 else [self.occasionally(calls, step.chance)]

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
