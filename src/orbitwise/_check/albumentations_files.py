"""Pipelines that albumentations saved. Its own classes are built by their names, and no others."""

import copy
import itertools
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from orbitwise._check.albumentations_1 import is_old, modernised
from orbitwise._check.objects import known
from orbitwise._check.objects.calling import StepFailed, failing_in_one_line, restoring_generators
from orbitwise._check.objects.editing import with_children
from orbitwise._check.objects.mending import LibraryPipeline
from orbitwise._check.objects.nodes import (
    CONTAINERS,
    Node,
    Place,
    arguments_of,
    from_object,
    parameters_of,
    plain,
)
from orbitwise._check.steps import Mended
from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.transformation import Transformation

_CLASS = "__class_fullname__"
_MOST_STEPS, _DEEPEST = 200, 20
_LARGEST_NUMBER = 10_000  # a size or a kernel beyond it would fill the memory when it is tried
_NOT_SIZES = ("max_pixel_value", "max_value", "temperature_limit", "seed", "fill", "fill_mask")


def describes(content: Any) -> bool:
    root = content.get("transform", content) if isinstance(content, Mapping) else None
    return isinstance(root, Mapping) and _CLASS in root


class AlbumentationsFile(LibraryPipeline):
    def __init__(
        self,
        root: Node,
        is_old: bool,
        data: Dataset,
        items: Sequence[Dataset],
        keep: Collection[str],
        crop: int | None = None,
    ) -> None:
        self._is_old = is_old
        super().__init__(root, data, items, keep, crop)

    def fits(self, addition: Transformation, *, is_needed: bool = False) -> bool:
        return super().fits(addition)  # a file can name only the library's classes

    def _fault(self, root: Node) -> str | None:
        """New arguments are written by the names that they have since albumentations 2."""
        for node in root.leaves() if self._is_old else ():
            written = _entry_of(node) if node.place is None else node.edits
            if written.keys() - node.entry.keys() - {_CLASS, "p", "height", "width"}:
                return "the file is from albumentations 1, which names those arguments otherwise"
        return super()._fault(root)

    def _result(self, root: Node, mended: Mended) -> Mended:
        untouched = set(self.given.walk())

        def edit(content: Any) -> None:
            entries = dict(_entries(top := content.get("transform", content)))
            new = _rewritten(root, entries, untouched)
            if "transform" in content:
                content["transform"] = new
            elif new is not top:
                whole = copy.deepcopy(new)
                content.clear()
                content.update(whole)

        return replace(mended, edit=edit)


def tree_of(content: Mapping[str, Any], file: str) -> Node:
    return _node(content.get("transform", content), file, (), is_old(content), itertools.count())


def _node(entry: Any, file: str, place: Place, old: bool, count: Iterator[int]) -> Node:
    name = str(entry.get(_CLASS)).rpartition(".")[2] if isinstance(entry, Mapping) else ""
    is_sound = name.isidentifier() and _CLASS in entry and all(str(k).isidentifier() for k in entry)
    is_small = next(count) < _MOST_STEPS and len(place) < _DEEPEST and len(name) < 100
    if not (is_sound and is_small and isinstance(entry.get("transforms", []), list)):
        raise Error(
            f"{file} is not as albumentations writes a pipeline. Save it with A.save again."
        )
    arguments = plain({k: v for k, v in entry.items() if k not in (_CLASS, "transforms")})
    arguments = {"p": 1 if name == "Compose" else 0.5, **arguments}
    if not (isinstance(chance := arguments["p"], int | float) and 0 <= chance <= 1):
        raise Error(f"In {file}, p of {name} is {chance!r:.40}. Give a number from 0 to 1.")
    node = Node(name, arguments, library="albumentations", place=place, entry=arguments)
    try:
        if "transforms" in entry:
            steps = enumerate(entry["transforms"])
            children = [_node(step, file, (*place, at), old, count) for at, step in steps]
            return _container(replace(node, children=tuple(children)), old)
        known.aspects_of(node, min(known.size_after(node, (1, 1))))  # they raise on nonsense
        return _step(node, old)
    except Error:
        raise
    except (TypeError, ValueError, ZeroDivisionError):
        raise Error(f"In {file}, an argument of {name} makes no sense. Mend it.") from None


def _container(node: Node, old: bool) -> Node:
    children = node.children or ()
    if old and not node.is_choice:  # a choice forces its pick, and takes p for a weight
        children = tuple(map(_always_applied, children))
    weighs = {"weighs_by_p": True} if old and node.name == "SomeOf" else {}
    node = replace(node, children=children, arguments={**node.arguments, **weighs})
    if (kind := _class_named(node.name)) is None:
        return node
    options = {k: v for k, v in node.arguments.items() if k in parameters_of(kind)}
    try:
        with restoring_generators(), failing_in_one_line():
            idle = [_class_named("NoOp")() for _ in children]
            node = with_children(replace(node, source=kind(transforms=idle, **options)), children)
    except StepFailed as error:
        return replace(node, children=None, problem=f"it cannot be built, as {error}")
    node = replace(node, arguments={**from_object(node.source).arguments, **weighs})
    return node if node.name in CONTAINERS else replace(node, children=None)


def _always_applied(node: Node) -> Node:
    if not node.entry.get("always_apply"):
        return node
    if node.source is not None:
        node.source.p = 1.0
    return replace(node, arguments={**node.arguments, "p": 1.0})


def _step(node: Node, old: bool) -> Node:
    name, arguments = modernised(node.name, node.arguments) if old else (node.name, node.arguments)
    numbers = (v for k, v in arguments.items() if k not in _NOT_SIZES)
    if any(abs(number) > _LARGEST_NUMBER for number in _numbers(tuple(numbers))):
        return replace(node, problem=f"an argument over {_LARGEST_NUMBER:,} is not tried")
    if (kind := _class_named(name)) is None:
        return node
    try:
        with restoring_generators(), failing_in_one_line():
            source = kind(
                **{k: v for k, v in arguments.items() if not (old and k == "always_apply")}
            )
    except StepFailed as error:
        return replace(node, problem=f"the installed albumentations cannot build it, as {error}")
    if old and (unknown := [k for k in getattr(source, "invalid_args", ()) if arguments[k]]):
        problem = f"{', '.join(unknown)} is from albumentations 1, and has no counterpart in 2"
        return replace(node, problem=problem)
    source.invalid_args = [] if old else getattr(source, "invalid_args", [])
    return replace(node, source=source, arguments=arguments_of(source))


def _numbers(value: Any) -> list[float]:
    if isinstance(value, dict | tuple):
        entries = value.values() if isinstance(value, dict) else value
        return [number for entry in entries for number in _numbers(entry)]
    return [value] if isinstance(value, int | float) else []


def _class_named(name: str) -> Any:
    """None if the library is not installed, or has no such step."""
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or its import would go online
    os.environ.setdefault("ALBUMENTATIONS_NO_TELEMETRY", "1")
    try:
        import albumentations
    except ImportError:
        return None
    kind, bases = (
        getattr(albumentations, name, None),
        (albumentations.BasicTransform, albumentations.BaseCompose),
    )
    return kind if isinstance(kind, type) and issubclass(kind, bases) and name != "Lambda" else None


def _entries(entry: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    yield place, entry
    for at, child in enumerate(entry.get("transforms", ())):
        yield from _entries(child, (*place, at))


def _rewritten(node: Node, entries: Mapping[Place, Any], untouched: Collection[Node]) -> Any:
    """The file's own entry for the node, with its edits."""
    entry = _entry_of(node) if node.place is None else entries[node.place]
    if node in untouched:
        return entry
    if sum(other is entry for other in entries.values()) > 1:  # an alias, whose twin must stay
        entry = {key: list(value) if key == "transforms" else value for key, value in entry.items()}
    entry.update({name: _spelt_like(entry.get(name), v) for name, v in node.edits.items()})
    if node.children is not None:
        wanted = [_rewritten(child, entries, untouched) for child in node.children]
        held = entry.setdefault("transforms", [])
        # One entry at a time, so that the comments of a YAML list stay with theirs.
        for at in reversed(range(len(held))):
            if not any(held[at] is step for step in wanted):
                del held[at]
        for at, step in enumerate(wanted):
            if at == len(held) or held[at] is not step:
                held.insert(at, step)
        while len(held) > len(wanted):
            del held[len(held) - 1]
    return entry


def _entry_of(node: Node) -> dict[str, Any]:
    defaults = plain(parameters_of(type(node.source)))
    given = {k: v for k, v in node.arguments.items() if k == "p" or v != defaults.get(k)}
    return {_CLASS: node.name, **_for_files(given)}


def _spelt_like(old: Any, new: Any) -> Any:
    """With whole numbers where there were such, and a list on one line if that one was."""
    if isinstance(new, tuple):
        ends = old if isinstance(old, list) and len(old) == len(new) else [old] * len(new)
        twin = copy.deepcopy(old) if ends is old else list(new)
        for at, value in enumerate(new):
            twin[at] = _spelt_like(ends[at], value)
        return twin
    return (
        round(new)
        if isinstance(old, int) and isinstance(new, float) and new % 1 == 0
        else _for_files(new)
    )


def _for_files(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _for_files(entry) for key, entry in value.items()}
    return list(map(_for_files, value)) if isinstance(value, tuple) else value
