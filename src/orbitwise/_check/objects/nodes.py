"""A pipeline of any library as one kind of tree: class names, their arguments and the objects."""

from __future__ import annotations

import copy
import enum
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orbitwise._check.objects.calling import required_arguments, restoring_generators
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._steps import step_of

Place = tuple[int, ...]
"""Which child to take at each level, from the root down."""

_SEQUENCES = ("Compose", "ReplayCompose", "Sequential", "AugmentationSequential", "ImageSequential")
_CHOICES = ("OneOf", "RandomChoice", "OneOrOther", "SomeOf")
CONTAINERS = (*_SEQUENCES, *_CHOICES, "RandomApply", "RandomOrder")
_LIBRARIES = ("albumentations", "kornia", "timm", "torchvision", "torch")
_PROCESSORS = {"bbox_params": "bboxes", "keypoint_params": "keypoints"}
_SEQUENCE_TRIALS = 16


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """By the names that its constructor gives them."""
    children: tuple[Node, ...] | None = None
    """None for a step, which holds no others."""
    library: str | None = None
    """None for the user's own, even if it shares a library's name."""
    source: Any = None
    """The object, if there is one to call."""
    place: Place | None = None
    """Where it stood in the pipeline as given. None for what we add."""
    edits: Mapping[str, Any] = field(default_factory=dict)
    """The arguments that we changed."""
    entry: Mapping[str, Any] = field(default_factory=dict)
    """Its arguments as a file states them."""
    problem: str | None = None
    """Why an entry of a file cannot be read."""

    def get(self, *names: str, default: Any = None) -> Any:
        """The first of these arguments that is set."""
        return next((v for n in names if (v := self.arguments.get(n)) is not None), default)

    @property
    def base(self) -> str | None:
        """The library whose way of being called it has or inherits."""
        packages = (_package(kind) for kind in type(self.source).__mro__)
        return self.library or next((p for p in packages if p in _LIBRARIES[:2]), None)

    @property
    def chance_names(self) -> tuple[str, ...]:
        """The attributes that hold its chance of being applied. Other ``p`` mean other things."""
        if self.base is None or self.name in ("OneOrOther", "RandomPhotometricDistort"):
            return ()
        names = ("p", "p_batch", "probability")
        return tuple(name for name in names if isinstance(self._attribute(name), int | float))

    @property
    def chance(self) -> float:
        """That it is applied, once it is reached."""
        return float(np.prod([self._attribute(name) for name in self.chance_names]))

    @property
    def is_choice(self) -> bool:
        """Whether it picks among its children, so that removing one changes the others' odds."""
        if self.children is None or self.library is None:
            return False
        is_some = self.library == "albumentations" and self.name == "RandomOrder"
        return self.name in _CHOICES or is_some or bool(self.get("random_apply"))

    @property
    def is_sequence(self) -> bool:
        """Whether it applies all its children in their order."""
        is_ordered = self.library is None or self.name in _SEQUENCES
        return self.children is not None and is_ordered and not self.is_choice

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children or ():
            yield from child.walk()

    def leaves(self) -> list[Node]:
        return [node for node in self.walk() if node.children is None]

    def _attribute(self, name: str) -> Any:
        return getattr(self.source, name, self.arguments.get(name))


def from_object(thing: Any, place: Place | None = ()) -> Node:
    if isinstance(thing, Transformation):
        return Node(str(step_of(thing) or thing.spec), source=thing, place=place)
    kind = container_class(thing)
    steps = _steps_in(thing) if kind else None
    if kind is None or steps is None:
        name = getattr(thing, "__name__", type(thing).__name__)
        return Node(name, arguments_of(thing), None, library_of(type(thing)), thing, place)
    children = [
        from_object(step, None if place is None else (*place, at)) for at, step in enumerate(steps)
    ]
    arguments = {k: v for k, v in arguments_of(thing, kind).items() if k != _list_name(thing)}
    return Node(kind.__name__, arguments, tuple(children), library_of(kind), thing, place)


def library_of(kind: type) -> str | None:
    return package if (package := _package(kind)) in _LIBRARIES else None


def container_class(thing: Any) -> type | None:
    """The class that says how it applies the steps in it. None for what is judged as one step."""
    if isinstance(thing, list | tuple):
        return type(thing)
    kind = next((kind for kind in type(thing).__mro__ if library_of(kind)), None)
    if kind and kind.__name__ in CONTAINERS:
        # Subclasses in albumentations override the call to seed it, and cannot hold stand-ins.
        methods = ("__call__", "forward")
        is_same = all(getattr(type(thing), m, None) is getattr(kind, m, None) for m in methods)
        if is_same or library_of(kind) == "albumentations":
            return kind
    return type(thing) if not library_of(type(thing)) and _runs_in_order(thing) else None


def holding(container: Any, steps: Sequence[Any]) -> Any:
    """A copy of the container with these steps in place of its own. Nothing else is updated."""
    if isinstance(container, list | tuple):
        return type(container)(steps)
    own = _steps_in(container) or ()
    twin = copy.deepcopy(container, {id(step): step for step in own})
    if (name := _list_name(container)) is not None:
        setattr(twin, name, type(getattr(container, name))(steps))
        return twin
    names = list(container._modules)
    if len(names) != len(steps) or any(a is not b for a, b in zip(own, steps, strict=True)):
        known = {id(step): name for name, step in container._modules.items() if not name.isdigit()}
        names = [known.pop(id(step), str(at)) for at, step in enumerate(steps)]
    twin._modules = dict(zip(names, steps, strict=True))
    return twin


def copied(thing: Any) -> Any:
    """A deep copy. Steps that cannot be copied, such as one with an open file, are shared."""
    try:
        return copy.deepcopy(thing)
    except Exception:
        if (node := from_object(thing)).children is None:
            return thing
        return holding(thing, [copied(child.source) for child in node.children])


def arguments_of(thing: Any, kind: type | None = None) -> dict[str, Any]:
    """What its constructor would take to build it again, as far as its attributes show."""
    if inspect.isroutine(thing) or isinstance(thing, list | tuple):
        return {}
    names = parameters_of(kind := kind or type(thing))
    found = {name: getattr(thing, name) for name in names if hasattr(thing, name)}
    if library_of(kind) == "albumentations" and hasattr(thing, "get_transform_init_args"):
        found |= thing.get_transform_init_args()
    elif library_of(kind) == "albumentations" and getattr(thing, "main_compose", False):
        held = thing.processors
        found |= {name: held[key].params for name, key in _PROCESSORS.items() if key in held}
    elif library_of(kind) == "kornia":
        found = {**found, **_kornia_arguments(thing)}
    return {name: plain(found[name]) for name in names if name in found}


def parameters_of(kind: type) -> dict[str, Any]:
    """The constructor's named parameters, with their defaults."""
    try:
        parameters = list(inspect.signature(kind.__init__).parameters.values())[1:]  # type: ignore[misc]
    except ValueError:
        return {}
    named = (p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
    return {parameter.name: parameter.default for parameter in named}


def plain(value: Any) -> Any:
    """With tuples for lists and tensors, and names for kornia's options."""
    if isinstance(value, Tensor | np.ndarray | np.generic):
        array = value.detach().cpu().numpy() if isinstance(value, Tensor) else np.asarray(value)
        if array.size > 64 or array.dtype.kind not in "biuf":
            return value
        if array.dtype == np.float32:  # 0.485, and not 0.48500001430511475
            array = array.astype(str).astype(float)
        return plain(array.tolist())
    if isinstance(value, enum.Enum) and _package(type(value)) == "kornia":
        return value.name.lower()
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    if isinstance(value, dict):
        return {plain(key): plain(entry) for key, entry in value.items()}
    return value


def _kornia_arguments(thing: Any) -> dict[str, Any]:
    """It keeps its ranges in a generator, and the rest in flags."""
    generator = getattr(thing, "_param_generator", None)
    drawn = {**vars(generator), **dict(generator.named_buffers())} if generator else {}
    found = {name.removesuffix("_factor"): value for name, value in drawn.items()}
    if getattr(thing, "p_batch", 1) != 1 and "p_batch" not in parameters_of(type(thing)):
        found["p"] = thing.p_batch  # a crop must be made for all of a batch or none
    if counts := getattr(thing, "random_apply", None):  # stored with the upper end left out
        found["random_apply"] = (counts[0], counts[1] - 1)
    elif counts is False:
        found["random_apply_weights"] = None
    return found | getattr(thing, "flags", {})


def _package(kind: type) -> str:
    return kind.__module__.partition(".")[0]


def _list_name(thing: Any) -> str | None:
    """The attribute that holds its steps."""
    if isinstance(thing, nn.Sequential):
        return None
    if isinstance(getattr(thing, "transforms", None), list | tuple | nn.ModuleList):
        return "transforms"
    held = {**getattr(thing, "__dict__", {}), **getattr(thing, "_modules", {})}
    lists = {k: v for k, v in held.items() if isinstance(v, list | tuple | nn.ModuleList) and v}
    return next((name for name, steps in lists.items() if all(map(callable, steps))), None)


def _steps_in(thing: Any) -> list[Any] | None:
    if isinstance(thing, list | tuple | nn.Sequential):
        return list(thing)
    return None if (name := _list_name(thing)) is None else list(getattr(thing, name))


class _Recorder(nn.Module):
    """It stands in for a step, and notes that it was called."""

    def __init__(self, calls: list[_Recorder]) -> None:
        super().__init__()
        self.calls = calls

    def forward(self, *inputs: Any) -> Any:
        self.calls.append(self)
        return inputs if len(inputs) > 1 else inputs[0]


def _runs_in_order(thing: Any) -> bool:
    """Whether a class of the user's own calls each of its steps in turn, and does nothing else."""
    if not (steps := _steps_in(thing)):
        return False
    calls: list[_Recorder] = []
    recorders, image = [_Recorder(calls) for _ in steps], torch.zeros(3, 8, 8)
    try:
        twin, count = holding(thing, recorders), max(1, required_arguments(thing))
        with restoring_generators():
            results = [twin(*[image] * count) for _ in range(_SEQUENCE_TRIALS)]
    except Exception:
        return False
    firsts = (result[0] if isinstance(result, tuple) else result for result in results)
    return calls == recorders * _SEQUENCE_TRIALS and all(first is image for first in firsts)
