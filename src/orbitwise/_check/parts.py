"""A pipeline's steps in order, each as transformations to judge, or with why it is not."""

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from orbitwise._check import known
from orbitwise._check.nodes import Node
from orbitwise._core.dataset import Dataset, first_views
from orbitwise._core.errors import Error
from orbitwise._core.form import to_float
from orbitwise._core.transformation import Transformation, move
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._products import Occasional
from orbitwise.transforms._steps import step_of
from orbitwise.transforms._wrapping import wrap

_TRIAL_DRAWS = 24
_SURELY = ("HorizontalFlip", "VerticalFlip", "Invert", "InvertImg", "Grayscale", "ToGray")


@dataclass(frozen=True, eq=False)
class Part:
    node: Node
    side: float
    """The shorter one of the images that leave it."""
    size: tuple[int, int] | None
    """Their height and width, if all have the same."""
    steps: Sequence[Transformation] = ()
    action: str | None = None
    """Set where there is nothing to judge."""
    remark: str | None = None


def parts_of(root: Node, data: Dataset, side: float, name: str) -> list[Part]:
    """``side`` is that of the images as stored."""
    parts, size = [], None
    for node, chance in _steps(root, root.chance):
        try:
            after, size = known.side_after(node, side), known.size_after(node, size)
            parts.append(Part(node, after, size, *_read(node, chance, side, data)))
        except (TypeError, ValueError, ZeroDivisionError):
            raise Error(f"In {name}, an argument of {node.name} makes no sense. Mend it.") from None
        side = after
    return parts


def _steps(node: Node, chance: float) -> Iterator[tuple[Node, float]]:
    if node.children is None or _as_turns(node):
        yield node, chance
    else:
        for child, share in node.reaches() if node.children else ():
            yield from _steps(child, chance * share)


def _as_turns(node: Node) -> list[str] | None:
    """The group that people build out of fixed rotations, or out of both flips at once."""
    children = node.children or (node,)
    flips = {child.name.removeprefix("Random") for child in children if child.chance == 1}
    if len(children) == 2 and flips == set(_SURELY[:2]) and not node.is_choice:
        return ["rot180"]
    turns = {known.fixed_turns(child) for child in children}
    if None in turns:
        return None
    return ["rot90"] if turns & {1, 3} else ["rot180"] if 2 in turns else None


def _read(node: Node, chance: float, side: float, data: Dataset) -> tuple[Any, ...]:
    """The steps, the action and the remark."""
    if isinstance(node.source, Transformation):
        return _applicable([node.source], data, None)
    if node.name in known.MIXERS:
        return (), "not-judged", "it mixes items, and orbitwise judges one at a time"
    is_constant = node.name.endswith(_SURELY) or (node.children is None and _as_turns(node))
    if node.name in known.PREPROCESSING or (chance == 1 and is_constant):
        return (), "preprocessing"
    if chance == 0:
        return (), "keep", "it is never applied"
    specs = _as_turns(node) or known.specs_of(node, side)
    if specs is None:
        return _as_callable(node, chance, data)
    if not specs:
        return ((), "preprocessing") if "Crop" in node.name else ((), "keep", "it changes nothing")
    steps = [_with_chance(parse(spec), chance) for spec in specs]
    is_rare = any(step.is_group for step in steps) and chance < 0.5
    remarks = ["Ultralytics' default"] * bool(node.get("default"))
    remarks += ["judged as if every second image got it"] * is_rare
    return _applicable(steps, data, "; ".join(remarks) or None)


def _applicable(
    steps: Sequence[Transformation], data: Dataset, remark: str | None
) -> tuple[Any, ...]:
    obstacles = [obstacle for step in steps if (obstacle := step.obstacle(data.form))]
    usable = [step for step in steps if step.obstacle(data.form) is None]
    return (usable, None, remark) if usable else ((), "not-judged", obstacles[0])


def _with_chance(step: Transformation, chance: float) -> Transformation:
    if chance == 1 or step.is_group:
        return step
    parsed = step_of(step)
    return (
        parsed.with_chance(float(f"{chance:.3g}")).build() if parsed else Occasional(step, chance)
    )


def _as_callable(node: Node, chance: float, data: Dataset) -> tuple[Any, ...]:
    if (function := node.source or _built(node)) is None:
        return (), "not-judged", "orbitwise has no such step, and nothing to call in its place"
    items = to_float(first_views(data)[:2]).float().repeat_interleave(_TRIAL_DRAWS, 0)
    seeds, failure = torch.arange(len(items)).double()[:, None], ""
    for takes in ("auto", "pil"):
        step = wrap(function, name=node.name, takes=takes)
        try:
            views = step.apply(items, seeds).unflatten(0, (-1, _TRIAL_DRAWS))
            if chance == node.chance == 1 and (views == views[:, :1]).all():
                return (), "preprocessing"
            if (targets := data.targets) and targets.has_places:  # it raises unless they can follow
                move(step, targets.take(torch.arange(1)), seeds[:1], data.form.shape)
        except Error as error:
            failure = failure or str(error).partition(". ")[0]
            continue
        return _applicable(
            [_with_chance(step, min(1, chance / node.chance))], data, "judged by calling it"
        )
    return (), "not-judged", failure


def _built(node: Node) -> Any:
    """One of albumentations' own classes, by its name in a file."""
    if node.library != "albumentations":
        return None
    os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")  # or its import would go online
    try:
        import albumentations

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return albumentations.from_dict(
                {"transform": {"__class_fullname__": node.name, **node.arguments}}
            )
    except (ImportError, KeyError, TypeError, ValueError):
        return None
