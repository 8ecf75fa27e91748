"""Edits of a tree. Each gives a new tree, whose objects are copies with just that change."""

import importlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from types import ModuleType
from typing import Any

import torch
from torch import nn

from orbitwise._check.objects.calling import Size, failing_in_one_line, restoring_generators
from orbitwise._check.objects.nodes import (
    Node,
    container_class,
    copied,
    from_object,
    holding,
    parameters_of,
)

Slot = tuple[Node, int]
"""A sequence, and how many of its children come before."""

MODULES = {
    "v2": "torchvision.transforms.v2",
    "transforms": "torchvision.transforms",
    "A": "albumentations",
    "K": "kornia.augmentation",
}
"""By the names that people import them as."""


def module_name(root: Node) -> str:
    """The one in ``MODULES`` whose steps suit this pipeline."""
    bases = [node.base for node in root.walk()]
    for base, name in (("albumentations", "A"), ("kornia", "K")):
        if root.base == base or (base in bases and "torchvision" not in bases):
            return name
    modules = {
        type(node.source).__module__ for node in root.walk() if node.library == "torchvision"
    }
    is_v1 = modules and not any(module.startswith(MODULES["v2"]) for module in modules)
    return "transforms" if is_v1 else "v2"


def module_of(root: Node) -> ModuleType:
    with failing_in_one_line():
        return importlib.import_module(MODULES[module_name(root)])


def with_arguments(node: Node, edits: Mapping[str, Any]) -> Node:
    arguments, source = {**node.arguments, **edits}, None
    with failing_in_one_line(), restoring_generators():
        if node.source is not None and node.library in ("albumentations", "kornia"):
            source = type(node.source)(**arguments)  # they derive their state from the arguments
        elif node.source is not None:
            source = copied(node.source)
            for name, value in edits.items():
                is_list = isinstance(getattr(source, name), list)
                setattr(source, name, list(value) if is_list else value)
    return replace(node, arguments=arguments, source=source, edits={**node.edits, **edits})


def with_children(node: Node, children: Sequence[Node]) -> Node:
    if node.source is None:
        return replace(node, children=tuple(children))
    steps = [_idle(node, c).source if c.source is None else c.source for c in children]
    with failing_in_one_line(), restoring_generators():
        source, kind = holding(node.source, steps), container_class(node.source)
        if kind and node.library == "albumentations":  # which hands seeds and targets to each step
            options = {k: v for k, v in node.arguments.items() if k in parameters_of(kind)}
            kind.__init__(source, transforms=steps, **options)  # type: ignore[misc]
        elif node.library == "kornia":
            source.update_attribute(source.same_on_batch, keepdim=source.keepdim)
            if not node.is_choice:
                source.random_apply_weights = torch.ones(len(steps))
    return replace(node, children=tuple(children), source=source)


def replaced(root: Node, old: Node, new: Sequence[Node]) -> Node:
    """With ``new`` in place of ``old``. If that is nothing, the other steps keep their odds."""
    if root is old:
        return new[0] if len(new) == 1 else in_sequence(root, new)
    parent = parent_of(root, old)
    children = list(parent.children or ())
    if parent.is_choice and len(new) != 1:
        new = [in_sequence(root, new) if new else _idle(parent, old)]
    if parent.is_choice and parent.name == "OneOf" and new[0].chance != old.chance:
        new = [in_sequence(root, new, old.chance)]  # there p is a weight
    at = children.index(old)
    children[at : at + 1] = new
    if not children and parent is not root:
        return replaced(root, parent, [])
    if not children and module_name(root) == "v2" and parent.library:  # it cannot run empty
        children = [_idle(parent, old)]
    return replaced(root, parent, [with_children(parent, children)])


def inserted(root: Node, slot: Slot, new: Sequence[Node]) -> Node:
    parent, at = slot
    children = parent.children or ()
    return replaced(root, parent, [with_children(parent, [*children[:at], *new, *children[at:]])])


def parent_of(root: Node, node: Node) -> Node:
    return next(other for other in root.walk() if node in (other.children or ()))


def slots(root: Node) -> Iterator[Slot]:
    """In order, the places where a step would be applied whenever the pipeline is."""
    for at, child in enumerate(root.children or ()):
        yield root, at
        if child.is_sequence and child.chance == 1:
            yield from slots(child)
    yield root, len(root.children or ())


def next_to(slot: Slot) -> Node | None:
    """The child that follows."""
    return next(iter((slot[0].children or ())[slot[1] :]), None)


def in_sequence(root: Node, steps: Sequence[Node], chance: float = 1) -> Node:
    """A new container of the pipeline's library."""
    module, name = module_of(root), module_name(root)
    if name == "A":
        is_root = list(steps) in ([], [root], list(root.children or ()))
        source = module.Compose([]) if is_root else module.Sequential([], p=chance)
    elif name == "K":
        keys = root.get("data_keys") if root in steps else None
        source = module.AugmentationSequential(data_keys=keys) if keys else module.ImageSequential()
    else:
        source = module.Compose([nn.Identity()])
    empty = from_object(source, None)
    return with_children(empty, steps) if steps else empty


def sizing(root: Node, old: Node, name: str, size: Size) -> Node:
    """The library's ``Resize`` or ``CenterCrop``, with the options that it shares with ``old``."""
    kind = getattr(module_of(root), name)
    wanted = parameters_of(kind).keys() - {"size", "height", "width"}
    options = {k: v for k, v in old.arguments.items() if k in wanted and old.library != "timm"}
    with failing_in_one_line():
        source = kind(*size, **options) if module_name(root) == "A" else kind(size, **options)
    return from_object(source, None)


def _idle(parent: Node, old: Node) -> Node:
    """A step that does nothing, to take the turn of another."""
    if parent.library == "albumentations":
        source = None if parent.source is None else module_of(parent).NoOp(p=old.chance)
        return Node("NoOp", {"p": old.chance}, library="albumentations", source=source)
    is_v2 = type(parent.source).__module__.startswith(MODULES["v2"])
    return from_object(module_of(parent).Identity() if is_v2 else nn.Identity(), None)
