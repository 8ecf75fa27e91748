"""What ``check`` needs of a pipeline, whether that is an object, a file of settings or a spec."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orbitwise._check.objects.known import Aspect
from orbitwise._check.objects.nodes import Node
from orbitwise._check.objects.odds import Gate, behind
from orbitwise._check.result import Change
from orbitwise._core.dataset import Dataset
from orbitwise._core.form import Shape
from orbitwise._core.transformation import Transformation
from orbitwise._rank import weaker_steps
from orbitwise.transforms._grammar import parse, spec_of
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import portable


@dataclass(frozen=True, eq=False)
class Effect:
    """One thing that a step does, and that gets a verdict. An affine step has up to four."""

    transformation: Transformation
    """As it is judged, with its chance."""
    nearest: Sequence[Transformation] | None = None
    """The steps of the grammar that come nearest, if those are not the transformation's own."""
    is_called: bool = False
    """Whether it calls the real step, item by item. It is then judged alone."""
    aspects: Sequence[Aspect] = ()
    edits: Mapping[str, Any] = field(default_factory=dict)
    """Of a weaker effect: the step's arguments that give it."""

    @property
    def specs(self) -> Sequence[Transformation]:
        own = [leaf for leaf in leaves(self.transformation) if spec_of(leaf)]
        return own if self.nearest is None else self.nearest


@dataclass(frozen=True, eq=False, kw_only=True)
class PipelineStep:
    name: str
    """The library's class name or key."""
    effects: Sequence[Effect] = ()
    chance: float = 1
    action: str | None = None
    """Set where there are no effects to judge."""
    remark: str | None = None
    is_needed: bool = False
    """Whether it stays whatever the data says, as the crop with which the user samples does."""
    misplaced: str | None = None
    """What goes wrong where it stands."""
    node: Node | None = None
    inside: Sequence[str] = ()
    """The names of the containers that it lies in."""

    @property
    def names(self) -> list[str]:
        """Those by which ``--keep`` knows it. A spec also goes by its family."""
        return list(dict.fromkeys((self.name, self.name.partition(":")[0], *self.inside)))

    @property
    def is_own(self) -> bool:
        """Whether it is the user's own code, of which no spec is more than a likeness."""
        node = self.node
        return bool(node and node.library is None and not isinstance(node.source, Transformation))


Replacements = Mapping[PipelineStep, Sequence[Effect | None]]
"""For each step that changes, what takes the place of each of its effects."""
Refusal = Callable[[Transformation, Sequence[Transformation]], bool]
"""Whether an addition must stay out, given what it turns out to do in the user's library."""


@dataclass(frozen=True, kw_only=True)
class Mended:
    pipeline: Any
    changes: Sequence[Change]
    added: Sequence[Transformation]
    code: str | None = None
    """None where the policy has to be exported in its place."""
    edit: Callable[[Any], None] | None = None
    """Makes the same changes in the parsed content of the user's file."""


class Pipeline(ABC):
    """The user's pipeline, read for one dataset."""

    data: Dataset
    steps: Sequence[PipelineStep]
    library: str | None = None
    warnings: Sequence[str] = ()

    def weaker(self, step: PipelineStep, effect: Effect) -> list[Effect]:
        """The weaker effects that an edit can give, the strongest first."""
        return [Effect(s) for s in weaker_steps(effect.transformation, self.data) if self.fits(s)]

    def stronger(self, step: PipelineStep, effect: Effect, to: Transformation) -> Effect | None:
        """The effect at the strength of ``to``, if an edit can give that."""
        return Effect(to)

    def fits(self, addition: Transformation, *, is_needed: bool = False) -> bool:
        """Whether it can take that step, in just that form. The field's steps are needed."""
        return True

    @abstractmethod
    def mend(
        self, replacements: Replacements, additions: Sequence[Transformation], refuses: Refusal
    ) -> Mended: ...


def effects_of(specs: Iterable[str], chance: float = 1) -> tuple[Effect, ...]:
    """Of a step that is applied with that chance, and then does all of these."""
    gates = (Gate(object(), 0, chance),) * (chance < 1)
    return tuple(Effect(behind(gates, parse(spec))) for spec in specs)


def applicable(step: PipelineStep, data: Dataset) -> PipelineStep:
    """Without the effects that cannot act on this data, as a change of hue cannot on grey."""
    obstacles = [effect.transformation.obstacle(data.form) for effect in step.effects]
    usable = [e for e, obstacle in zip(step.effects, obstacles, strict=True) if not obstacle]
    if usable or not obstacles:
        return replace(step, effects=usable)
    return replace(step, effects=(), action="not-judged", remark=f"it {obstacles[0]}")


def spec_for(effects: Iterable[Effect | None], shape: Shape) -> str | None:
    """With lengths as shares of the side, so that it serves at any size."""
    specs = (spec for effect in effects if effect for spec in effect.specs)
    return "+".join(portable(spec, shape) for spec in specs) or None
