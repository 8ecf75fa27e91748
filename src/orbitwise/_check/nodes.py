"""A pipeline of any library as one kind of tree: class names and their arguments."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor, nn

_SEQUENCES = ("Compose", "ReplayCompose", "Sequential", "AugmentationSequential", "ImageSequential")
_CHOICES = ("OneOf", "RandomChoice", "OneOrOther")
_CONTAINERS = (*_SEQUENCES, *_CHOICES, "RandomApply", "RandomOrder", "SomeOf")
_LIBRARIES = ("albumentations", "kornia", "timm", "torchvision")


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    children: tuple[Node, ...] | None = None
    """None for a step, which holds no others."""
    library: str | None = None
    """None for the user's own."""
    source: Any = None
    """The object, if there is one to call."""

    def get(self, *names: str, default: Any = None) -> Any:
        """The first of these arguments that is set."""
        return next((v for n in names if (v := self.arguments.get(n)) is not None), default)

    @property
    def chance(self) -> float:
        """That it is applied, once it is reached."""
        given = self.get("p", "probability", default=1)
        return float(given) if isinstance(given, int | float) else 1

    @property
    def is_choice(self) -> bool:
        return self.name in _CHOICES

    @property
    def is_plain_sequence(self) -> bool:
        return self.name in _SEQUENCES and self.chance == 1 and not self.get("random_apply")

    def reaches(self) -> Iterator[tuple[Node, float]]:
        """Each child, with the chance that it is applied once this node is."""
        children = self.children or ()
        own = [child.chance for child in children]
        if self.is_choice and self.library == "albumentations":  # its children's p are weights
            chances = [p / (sum(own) or 1) for p in own]
        elif self.is_choice:
            weights = self.get("p") or [1] * len(own)
            chances = [p * weight / sum(weights) for p, weight in zip(own, weights, strict=True)]
        else:
            picked = np.mean(self.get("n", "random_apply") or len(own))
            chances = [p * min(1, float(picked) / len(own)) for p in own]
        return zip(children, chances, strict=True)

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children or ():
            yield from child.walk()


def container(
    name: str, arguments: Mapping[str, Any], children: Sequence[Node], **rest: Any
) -> Node:
    """Sequences within a sequence are opened, as they change nothing."""
    node = Node(name, arguments, (), **rest)
    is_open = node.name in _SEQUENCES and not node.get("random_apply")
    opened = (c.children or () if is_open and c.is_plain_sequence else (c,) for c in children)
    return Node(name, arguments, tuple(child for run in opened for child in run), **rest)


def from_object(thing: Any) -> Node:
    if isinstance(thing, list | tuple):
        return container("Compose", {}, list(map(from_object, thing)))
    kinds = type(thing).__mro__
    packages = [kind.__module__.partition(".")[0] for kind in kinds]
    about = {"library": packages[0] if packages[0] in _LIBRARIES else None, "source": thing}
    for kind, package in zip(kinds, packages, strict=True):
        if kind.__name__ in _CONTAINERS and package in (*_LIBRARIES, "torch"):
            steps = thing.children() if isinstance(thing, nn.Sequential) else thing.transforms
            about["library"] = package if package in _LIBRARIES else None
            return container(
                kind.__name__, _arguments(thing), list(map(from_object, steps)), **about
            )
    return Node(getattr(thing, "__name__", type(thing).__name__), _arguments(thing), **about)


def _arguments(thing: Any) -> dict[str, Any]:
    found = dict(getattr(thing, "__dict__", {}))
    package = type(thing).__module__.partition(".")[0]
    if package == "albumentations" and hasattr(thing, "get_base_init_args"):
        found = {**thing.get_base_init_args(), **thing.get_transform_init_args()}
    elif package == "kornia":  # which keeps its ranges in a generator, and the rest in flags
        generator = found.get("_modules", {}).get("_param_generator")
        drawn = {} if generator is None else {**vars(generator), **dict(generator.named_buffers())}
        found |= {
            **found.get("flags", {}),
            **{k.removesuffix("_factor"): v for k, v in drawn.items()},
        }
    return {key: plain(value) for key, value in found.items() if not key.startswith("_")}


def plain(value: Any) -> Any:
    """With tuples for lists and tensors."""
    if isinstance(value, Tensor | np.ndarray | np.generic):  # 0.485, not 0.48500001430511475
        return plain(
            json.loads(json.dumps(value.tolist()), parse_float=lambda n: float(f"{float(n):.7g}"))
        )
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    return {key: plain(entry) for key, entry in value.items()} if isinstance(value, dict) else value
