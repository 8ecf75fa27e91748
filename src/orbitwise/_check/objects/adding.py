"""New steps for a pipeline: where they go, and how its library makes them."""

import copy
import functools
import importlib
import re
from dataclasses import replace
from typing import Any

from orbitwise._check.objects import editing
from orbitwise._check.objects.calling import ImageFormat, StepFailed, failing_in_one_line
from orbitwise._check.objects.code import IMPORTS
from orbitwise._check.objects.editing import Slot, next_to
from orbitwise._check.objects.nodes import Node, from_object
from orbitwise._check.objects.tracing import Passage, Tracer
from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.transformation import Transformation
from orbitwise._export import WRITERS, ModelInput, plan
from orbitwise.transforms._code import Call, flat

_WRITERS = {"A": "albumentations", "K": "kornia"}


class StepMaker:
    """It runs the code that ``export`` would write, which holds none of the user's text."""

    def __init__(self, tracer: Tracer, data: Dataset, library: str) -> None:
        self.tracer, self.data, self.library = tracer, data, library
        self.code: dict[Node, tuple[str, list[str]]] = {}
        """For each step that it made: the call, and the classes that this needs defined."""

    def slots(self, root: Node) -> list[Slot]:
        """From after the last step that is random or resizes, up to the one that normalises."""
        trace, found = self.tracer.trace(root), list[Slot]()
        for slot in editing.slots(root):
            found.append(slot)
            if (step := next_to(slot)) is None or (step.is_sequence and step.chance == 1):
                continue
            passage = trace[step]
            if any(trace[leaf].rescales for leaf in step.leaves()):
                break
            is_fixed = not (passage.is_random or step.children or step.chance < 1)
            if not is_fixed or sets_size(step, passage) or passage.before.is_rescaled:
                found.clear()
        return found

    def format_at(self, root: Node, slot: Slot) -> ImageFormat:
        trace, following = self.tracer.trace(root), next_to(slot)
        return trace[following].before if following else trace[slot[0]].after

    def steps(self, root: Node, step: Transformation, images: ImageFormat) -> list[Node]:
        if self.data.form.kind != "image":
            return [from_object(step, None)]
        writer, calls = self._calls(root, step, images)
        texts, helpers = list(map(flat, calls)), list(writer.helpers)
        source = writer.body({"steps": calls})
        if editing.module_name(root) == "transforms" and not helpers and _is_in_v1(calls):
            texts = [text.replace("v2.", "transforms.") for text in texts]
            source = source.replace(IMPORTS["v2."], f"{IMPORTS['transforms.']} as v2")
        with failing_in_one_line():
            nodes = [from_object(built, None) for built in copy.deepcopy(_defined(source)["steps"])]
        self.code |= {node: (text, helpers) for node, text in zip(nodes, texts, strict=True)}
        return nodes

    def writer(self, root: Node, side: int) -> Any:
        target = _WRITERS.get(editing.module_name(root), "torchvision")
        target = self.library if self.library.startswith(target) else target  # AlbumentationsX
        return WRITERS[target](ModelInput(side), self.data.task)

    def _calls(
        self, root: Node, step: Transformation, images: ImageFormat
    ) -> tuple[Any, list[Call]]:
        form, trace = (
            replace(self.data.form, shape=(images.channels, *images.size)),
            self.tracer.trace(root),
        )
        if obstacle := step.obstacle(form):
            raise StepFailed(f"it {obstacle}")
        side, stored = min(images.size), self.data.stored
        writer = self.writer(root, side)
        has_one_size = (stored is not None and len(stored.sizes) == 1) or any(
            sets_size(node, trace[node]) and trace[node].after.size == images.size
            for node in root.leaves()
        )
        writer.is_square = has_one_size and images.size == (side, side)
        try:
            return writer, writer.all_calls(plan(step, min(self.data.form.shape[1:]), side))
        except Error as error:
            raise StepFailed(str(error)) from None


def sets_size(node: Node, passage: Passage) -> bool:
    return passage.resizes or bool(node.library and node.get("size", "height"))


def _is_in_v1(calls: list[Call]) -> bool:
    with failing_in_one_line():
        module = importlib.import_module(editing.MODULES["transforms"])
    return all(hasattr(module, name) for name in re.findall(r"\bv2\.(\w+)", flat(calls)))


@functools.cache
def _defined(source: str) -> dict[str, Any]:
    """Its classes pickle with their source, as a loader's workers could not import them."""
    names: dict[str, Any] = {"__name__": __name__}
    exec(source, names)
    for kind in (v for v in names.values() if isinstance(v, type) and v.__module__ == __name__):
        kind.__reduce_ex__ = lambda step, _: (_blank, (source, type(step).__name__), vars(step))  # type: ignore[method-assign, assignment, misc]
    return names


def _blank(source: str, name: str) -> Any:
    return object.__new__(_defined(source)[name])
