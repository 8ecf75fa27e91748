"""The mended pipeline in the user's own library. What is kept is written as they had it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from orbitwise._check.known import CONVERTERS, MIXERS
from orbitwise._check.nodes import Node
from orbitwise._check.parts import Part
from orbitwise._check.rewriting import IMPORTS, container_code, own_name, step_code
from orbitwise._core.transformation import Transformation
from orbitwise._export import FIXED, ULTRALYTICS_DEFAULTS, WRITERS, ModelInput, as_yaml, plan
from orbitwise.transforms._code import Call
from orbitwise.transforms._grammar import product
from orbitwise.transforms._products import always

Changes = Mapping[Part, Sequence[Transformation]]
"""What takes the place of each part that changes."""

_HEADING = "Mended by orbitwise."


def mended_yaml(root: Node, changes: Changes, added: Sequence[Transformation], side: int) -> str:
    target = FIXED["ultralytics"](ModelInput(side), ultralytics_task(root))
    values = {**root.arguments, **ULTRALYTICS_DEFAULTS, **root.arguments}  # theirs come first
    values |= {part.node.name: None if part.node.name == "auto_augment" else 0 for part in changes}
    new = [step for steps in (*changes.values(), added) for step in steps]
    for step in plan(product(*new), side, side):
        values |= target.fill([step])[0]
    return as_yaml(values, [f"{_HEADING} Every augmentation key is set."])


def ultralytics_task(root: Node) -> str | None:
    return "classification" if root.get("task") == "classify" else None


class Mender:
    """``analysed`` is the side that the new steps' pixels refer to."""

    def __init__(self, library: str, parts: Sequence[Part], task: str, analysed: int) -> None:
        target = "torchvision" if library == "timm" else library
        self.writer, self.parts, self.analysed = (
            WRITERS[target](ModelInput(analysed), task),
            parts,
            analysed,
        )

    def code(self, root: Node, changes: Changes, added: Sequence[Transformation]) -> str:
        replaced = {part.node: self._in_place_of(part, steps) for part, steps in changes.items()}
        children = list(root.children or ()) if root.is_plain_sequence else [root]
        runs = [self._written(child, replaced) for child in children]
        for step in added:
            place = self._place(children, step)
            runs.insert(place, self._calls(self._last_part_in(children[:place]), [step], 1))
            children.insert(place, Node("added"))
        calls = [call for run in runs for call in run]
        is_rebuilt = root.is_plain_sequence and (root.source or root.library) is not None
        whole = container_code(root, calls) if is_rebuilt else self.writer.sequence(calls)
        kept = (part.node for part in self.parts if part not in changes)
        own = dict.fromkeys(filter(None, map(own_name, kept)))
        notes = [_HEADING, *(f"{name!a} stands for your own." for name in own)]
        body = self.writer.body({"train_transform": whole}, IMPORTS)
        return "".join(f"# {note}\n" for note in notes) + body

    def _in_place_of(self, part: Part, steps: Sequence[Transformation]) -> list[Any]:
        """A crop also sets the size, which it must go on doing."""
        node = part.node
        if "ResizedCrop" in node.name and node.library is not None:
            planned = plan(product(*steps), self.analysed, self.analysed)
            whole = {"scale": planned[0].step.span} if planned else {"scale": (1.0, 1.0)}
            return [step_code(replace(node, arguments={**node.arguments, **whole}))]
        calls = self._calls(part, steps, node.chance)
        if node.name == "RandomCrop" and part.size:
            name = self.writer.resizing()[-1].function.partition(".")[0] + ".CenterCrop"
            return [Call(name, *(part.size if name[0] == "A" else [part.size])), *calls]
        return calls

    def _calls(self, after: Part, steps: Sequence[Transformation], chance: float) -> list[Any]:
        side = round(after.side)
        self.writer.size, self.writer.is_square = side, after.size == (side, side)
        # A group has its chance within it, and an outer container keeps its own.
        planned = plan(product(*steps), self.analysed, side)
        return self.writer.all_calls(
            [s if s.chance == 1 else replace(s, chance=chance) for s in planned]
        )

    def _place(self, children: Sequence[Node], step: Transformation) -> int:
        """Before the images are normalised; and if the step allows, before they become tensors."""
        names = [child.name for child in children]
        ends = [at for at, name in enumerate(names) if name in ("Normalize", *MIXERS)]
        place = min(ends, default=len(names))
        needs_floats = getattr(always(step), "needs_floats", False)
        on_floats = self.writer.target == "torchvision" and needs_floats
        while place and names[place - 1] in CONVERTERS and not on_floats:
            place -= 1
        return place

    def _last_part_in(self, children: Sequence[Node]) -> Part:
        nodes = {node for child in children for node in child.walk()}
        return [replace(self.parts[0], size=None), *(p for p in self.parts if p.node in nodes)][-1]

    def _written(self, node: Node, replaced: Mapping[Node, list[Any]]) -> list[Any]:
        if node in replaced:
            return replaced[node]
        if node.children is None:
            return [step_code(node)]
        runs = [self._written(child, replaced) for child in node.children]
        if node.is_choice:
            if isinstance(weights := node.get("p"), tuple):
                weights = tuple(weight for weight, run in zip(weights, runs, strict=True) if run)
                node = replace(node, arguments={"p": weights if len(set(weights)) > 1 else None})
            runs = [run if len(run) < 2 else [self.writer.occasionally(run, 1.0)] for run in runs]
        calls = [call for run in runs for call in run]
        return [container_code(node, calls)] if calls else []
