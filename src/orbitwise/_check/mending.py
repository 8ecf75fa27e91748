"""The mended pipeline in the user's own library. What is kept is written as they had it."""

import enum
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from orbitwise._check.known import CONVERTERS, MIXERS
from orbitwise._check.nodes import Node, plain
from orbitwise._check.parts import Part
from orbitwise._core.transformation import Transformation
from orbitwise._export import (
    COMPLETE,
    FIXED,
    ON_FLOATS,
    ULTRALYTICS_DEFAULTS,
    Call,
    Input,
    Name,
    as_yaml,
    plan,
)
from orbitwise.transforms._grammar import product

Changes = Mapping[Part, Sequence[Transformation]]
"""What takes the place of each part that changes."""

_PREFIXES = {
    "torchvision.transforms.v2": "v2",
    "torchvision": "transforms",
    "albumentations": "A",
    "kornia": "K",
    "torch": "torch.nn",
}
_IMPORTS = {
    "transforms.": "from torchvision import transforms",
    "timm.": "import timm.data",
    "torch.": "import torch",
}
_HEADING = "Mended by orbitwise."


def mended_yaml(root: Node, changes: Changes, added: Sequence[Transformation], side: int) -> str:
    target = FIXED["ultralytics"](Input(side), ultralytics_task(root))
    values = {**root.arguments, **ULTRALYTICS_DEFAULTS, **root.arguments}
    values |= {part.node.name: None if part.node.name == "auto_augment" else 0 for part in changes}
    for step in plan(
        product(*(s for steps in changes.values() for s in steps), *added), side, side
    ):
        values |= (step.relabelling is None and target.settings(step)) or {}
    return as_yaml(values, [f"{_HEADING} Every augmentation key is set."])


def ultralytics_task(root: Node) -> str | None:
    return "classification" if root.get("task") == "classify" else None


class Mender:
    def __init__(self, library: str, parts: Sequence[Part], task: str, analysed: int) -> None:
        self.writer = COMPLETE["torchvision" if library == "timm" else library](
            Input(analysed), task
        )
        self.parts, self.analysed, self.own = parts, analysed, dict[str, None]()

    def code(self, root: Node, changes: Changes, added: Sequence[Transformation]) -> str:
        self._replaced = {p.node: self._calls(p.side, s, p.node.chance) for p, s in changes.items()}
        if not root.is_plain_sequence:
            root = Node("Compose", {}, (root,), self.writer.target)
        children = root.children or ()
        calls = [self._written(child) for child in children]
        for step in added:
            place = self._place(children, step)
            side = self._side_before(children, place)
            calls.insert(place, self._calls(side, [step], 1))
            children = (*children[:place], Node("added"), *children[place:])
        whole = self._around(root, [call for run in calls for call in run])
        body = self.writer.body({"train_transform": whole}, _IMPORTS)
        notes = [_HEADING, *(f"{name!a} stands for your own." for name in self.own)]
        return "".join(f"# {note}\n" for note in notes) + body

    def _calls(self, side: float, steps: Sequence[Transformation], chance: float) -> list[Any]:
        self.writer.model = Input(round(side))
        planned = plan(product(*steps), self.analysed, round(side))
        # A group has its chance within it, and an outer container keeps its own.
        return self.writer.all_calls(
            [s if s.chance == 1 else replace(s, chance=chance) for s in planned]
        )

    def _place(self, children: Sequence[Node], step: Transformation) -> int:
        """Before the images are normalised; and if the step allows, before they become tensors."""
        names = [child.name for child in children]
        place = min(
            (at for at, name in enumerate(names) if name in ("Normalize", *MIXERS)),
            default=len(names),
        )
        on_floats = self.writer.target == "torchvision" and step.spec.startswith(ON_FLOATS)
        while place and names[place - 1] in CONVERTERS and not on_floats:
            place -= 1
        return place

    def _side_before(self, children: Sequence[Node], place: int) -> float:
        earlier = {node for child in children[:place] for node in child.walk()}
        return ([p.side for p in self.parts if p.node in earlier] or [self.parts[0].side])[-1]

    def _written(self, node: Node) -> list[Any]:
        if node in self._replaced:
            return self._replaced[node]
        if node.children is None:
            return [self._step(node)]
        runs = [self._written(child) for child in node.children]
        if node.is_choice:
            weights = node.get("p")
            if isinstance(weights, tuple):
                weights = tuple(w for w, run in zip(weights, runs, strict=True) if run)
                node = replace(node, arguments={"p": weights if len(set(weights)) > 1 else None})
            runs = [run if len(run) < 2 else [self.writer.occasionally(run, 1.0)] for run in runs]
        calls = [call for run in runs for call in run]
        return [self._around(node, calls)] if calls else []

    def _around(self, node: Node, calls: list[Any]) -> Call:
        is_spread = isinstance(node.source, torch.nn.Sequential) or self.writer.target == "kornia"
        arguments = _keywords(node)
        arguments.pop("transforms", None)
        if node.source is None and node.library != "albumentations":
            name = (
                "torch.nn.Sequential"
                if is_spread
                else "A.Compose"
                if self.writer.target == "albumentations"
                else "v2.Compose"
            )
        else:
            name = _qualified(node)
        return Call(name, *(calls if is_spread else [calls]), **arguments)

    def _step(self, node: Node) -> Any:
        if node.library == "timm" and node.name == "RandAugment":
            first = node.get("ops")[0]
            recipe = f"rand-m{first.magnitude}-mstd{first.magnitude_std}-p{first.prob}"
            recipe += f"-n{node.get('num_layers')}"
            rising = "-inc1" * any("Increasing" in op.name for op in node.get("ops"))
            return Call(
                "timm.data.rand_augment_transform",
                recipe + rising,
                _literal(
                    {k: v for k, v in first.hparams.items() if k in ("img_mean", "translate_const")}
                ),
            )
        if node.library is None or node.name == "Lambda":
            name = (
                node.name if node.name.isidentifier() and node.name != "Lambda" else "your_function"
            )
            self.own[name] = None
            is_instance = node.library is None and not inspect.isroutine(node.source)
            return Call(name, **_keywords(node)) if is_instance else Name(name)
        return Call(_qualified(node), **_keywords(node))


def _qualified(node: Node) -> str:
    if node.source is None:
        return f"A.{node.name}"
    kind = next(k for k in type(node.source).__mro__ if k.__name__ == node.name)
    prefix = next(
        (p for module, p in _PREFIXES.items() if kind.__module__.startswith(module)),
        kind.__module__,
    )
    return f"{prefix}.{node.name}"


def _keywords(node: Node) -> dict[str, Any]:
    """The arguments that build it again, but for those at their defaults."""
    given = {key: _literal(value, node.library) for key, value in node.arguments.items()}
    if node.library == "albumentations":
        holder = getattr(node.source, "processors", {})
        for key, held, name in (
            ("bbox_params", "bboxes", "BboxParams"),
            ("keypoint_params", "keypoints", "KeypointParams"),
        ):
            options = holder[held].params.to_dict_private() if held in holder else node.get(key)
            given[key] = options and Call(
                f"A.{name}",
                **{
                    k: _literal(plain(v))
                    for k, v in options.items()
                    if str(k).isidentifier() and v is not None
                },
            )
    if node.source is None:
        return {
            key: value
            for key, value in given.items()
            if value not in (None, _OPAQUE, {}) and key != "is_check_shapes"
        }
    kind = next(
        (k for k in type(node.source).__mro__ if k.__name__ == node.name), type(node.source)
    )
    parameters = inspect.signature(kind).parameters
    usual = {name: _literal(plain(p.default), node.library) for name, p in parameters.items()}
    wanted = usual.keys() - {"random_apply_weights"}  # they are for the steps that it had
    return {
        k: given[k] for k in usual if k in wanted and given.get(k) not in (_OPAQUE, None, usual[k])
    }


_OPAQUE = Name("...")


def _literal(value: Any, library: str | None = None) -> Any:
    """As it can be written in code, or else ``_OPAQUE``."""
    if isinstance(value, enum.Enum):
        is_mode = type(value).__name__ == "InterpolationMode" and library != "timm"
        return Name(f"transforms.InterpolationMode.{value.name}") if is_mode else value.name.lower()
    if isinstance(value, torch.dtype):
        return Name(str(value))
    if isinstance(value, type) and value.__module__.startswith("torchvision.tv_tensors"):
        return Name(f"tv_tensors.{value.__name__}")
    if isinstance(value, tuple | dict):
        entries = [
            _literal(v, library) for v in (value.items() if isinstance(value, dict) else value)
        ]
        if library == "timm" and len(set(map(str, entries)) & {"bilinear", "bicubic"}) == 2:
            return "random"
        return _OPAQUE if _OPAQUE in entries else type(value)(entries)
    return value if isinstance(value, int | float | str | None) else _OPAQUE
