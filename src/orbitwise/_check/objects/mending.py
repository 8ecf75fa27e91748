"""A library's pipeline: it is read, edited in a copy, and each edit is proven by running it."""

import importlib
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from orbitwise._check.objects import editing, probes
from orbitwise._check.objects.calling import StepFailed, failing_in_one_line
from orbitwise._check.objects.code import IMPORTS, PipelineCode, shown
from orbitwise._check.objects.editing import Slot, inserted, parent_of, replaced
from orbitwise._check.objects.nodes import Node, copied, from_object
from orbitwise._check.objects.proving import Prover
from orbitwise._check.objects.reading import StepReader
from orbitwise._check.objects.tracing import Passage, Tracer, rescaling_before
from orbitwise._check.result import Change
from orbitwise._check.steps import Effect, Mended, Pipeline, PipelineStep, Replacements, spec_for
from orbitwise._core.dataset import Dataset, first_views
from orbitwise._core.errors import Error
from orbitwise._core.form import to_float
from orbitwise._core.targets.motion import frame_of
from orbitwise._core.transformation import Transformation
from orbitwise._export import WRITERS, ModelInput, plan
from orbitwise.transforms._code import Call, flat
from orbitwise.transforms._moving import relabels
from orbitwise.transforms._products import always
from orbitwise.transforms._steps import portable

_PROBED_IMAGES = 3
_LIBRARIES = ("timm", "albumentations", "kornia", "torchvision")
_WRITERS = {"A": "albumentations", "K": "kornia"}


def _reader_for(root: Node, data: Dataset, size: tuple[int, int]) -> StepReader:
    """``size`` is that of the images as they enter the pipeline."""
    rows = torch.linspace(0, len(data) - 1, _PROBED_IMAGES).long()
    images = to_float(first_views(data)[rows]).float()
    images = images[:, :, None] if data.form.kind == "signal" else images
    return StepReader(Tracer(root, images, size, data.form), data)


class LibraryPipeline(Pipeline):
    """``items`` are a few of the user's, each alone and as stored. The first has the usual size."""

    def __init__(
        self, root: Node, data: Dataset, items: Sequence[Dataset], keep: Collection[str]
    ) -> None:
        self.data, self.given, self.root, self.library = data, root, root, _library(root)
        self.reader = _reader_for(root, data, frame_of(items[0].form.shape))
        self.tracer = self.reader.tracer
        self.prover = Prover(root, self.tracer, items)
        self.warnings = [warning for node in root.walk() if (warning := _ignored_arguments(node))]
        self._moves: dict[Node, Change] = {}
        misplaced = self._move_those_that_clip(keep)
        steps = self.reader.steps(self.root)
        self.steps = [
            replace(step, misplaced=misplaced.get(step.node), inside=_containers(self.root, step))
            for step in steps
        ]

    def weaker(self, step: PipelineStep, effect: Effect) -> list[Effect]:
        assert step.node is not None
        return self.reader.weaker(step.node, effect)

    def fits(self, addition: Transformation) -> bool:
        """A step that needs a helper class does not: that could not be pickled for a worker."""
        try:
            root = self._as_sequence(self.root)
            self._new_steps(root, addition, self._passage_at(root, self._slots(root)[0]))
        except StepFailed as error:
            return isinstance(error.__cause__, ImportError)  # it is then left to the user
        return True

    def mend(
        self,
        replacements: Replacements,
        additions: Sequence[Transformation],
        is_objected_to: Callable[[Transformation], bool],
    ) -> Mended:
        root, added = self.root, []
        dropped = {step.node for step, effects in replacements.items() if not any(effects)}
        changes = [change for node, change in self._moves.items() if node not in dropped]
        relabelled = {
            s: e[0] for s, e in replacements.items() if e[0] and relabels(e[0].transformation)
        }
        for step, effects in replacements.items():
            if step not in relabelled:
                root, change = self._changed(root, step, effects)
                changes.append(change)
        for addition in additions:
            if found := self._with_addition(root, addition, is_objected_to):
                root, change = found
                changes.append(change)
                added.append(addition)
        code = self._code(root, relabelled)
        for step, effect in relabelled.items():
            root, change = self._changed(root, step, [None])
            text = (
                f"{change.text}, and put in a flip that changes the labels too, as the code shows"
            )
            spec = spec_for([effect], self.data.form.shape)
            changes.append(replace(change, action="weaken", text=text, spec=spec, done=False))
        return self._result(root, Mended(pipeline=None, changes=changes, added=added, code=code))

    def _result(self, root: Node, mended: Mended) -> Mended:
        return replace(mended, pipeline=copied(root.source))

    def _fault(self, root: Node) -> str | None:
        return self.prover.fault(root)

    def _proven(self, root: Node, edit: Callable[[], Node], change: Change) -> tuple[Node, Change]:
        """The edited tree; or the old one, with why the change is left to the user."""
        try:
            fault = self._fault(edited := edit())
        except StepFailed as error:
            fault = str(error)
        if fault is None:
            return edited, change
        return root, replace(change, done=False, text=f"{change.text}. Left to you: {fault}")

    def _move_those_that_clip(self, keep: Collection[str]) -> dict[Node | None, str]:
        """Such a step is judged where it belongs. Returns what goes wrong with each."""
        trace, found = self.tracer.trace(self.root), dict[Node | None, str]()
        clipping = [n for n in self.root.leaves() if n.chance and probes.clips(trace[n])]
        for node in [node for node in clipping if trace[node].is_random or node.chance < 1]:
            if (rescaling := rescaling_before(trace, node)) is None:
                continue
            found[node] = f"after {rescaling.name} it clips the image to the range from 0 to 1"
            outer = self._movable(node)
            if outer in self._moves or (keep and {n.name for n in outer.walk()} & set(keep)):
                continue

            def move(outer: Node = outer, rescaling: Node = rescaling) -> Node:
                rest = replaced(self.root, outer, [])
                before = (s for s in editing.slots(rest) if _next_to(s) is rescaling)
                if (slot := next(before, None)) is None:
                    raise StepFailed(f"{rescaling.name} is not in the same sequence")
                moved = inserted(rest, slot, [outer])
                if any(probes.clips(self.tracer.trace(moved)[n]) for n in outer.leaves()):
                    raise StepFailed("there too the images do not lie between 0 and 1")
                return moved

            text = f"move {outer.name} before {rescaling.name}"
            change = Change(step=node.name, action="move", text=text)
            self.root, self._moves[outer] = self._proven(self.root, move, change)
        return found

    def _movable(self, node: Node) -> Node:
        """The step, or the container that gives it its odds."""
        free = {_next_to(slot) for slot in editing.slots(self.root)}
        while node not in free and node is not self.root:
            node = parent_of(self.root, node)
        return node

    def _changed(
        self, root: Node, step: PipelineStep, effects: Sequence[Effect | None]
    ) -> tuple[Node, Change]:
        node = step.node
        assert node is not None
        spec, passage = spec_for(effects, self.data.form.shape), self.tracer.trace(root)[node]
        action, new, after = "weaken" if any(effects) else "drop", list[Node](), None
        edits = _edits(node, step.effects, effects)

        def edit() -> Node:
            if edits:
                new.append(editing.with_arguments(node, edits))
            elif effects[0] and isinstance(node.source, Transformation):
                new.append(from_object(effects[0].specs[0], None))
            elif effects[0]:
                new.extend(self._new_steps(root, effects[0].specs[0], passage))
            elif _sets_size(node, passage):  # which something must go on doing
                name = (
                    "CenterCrop"
                    if node.name == "RandomCrop" or probes.cuts_windows(passage)
                    else "Resize"
                )
                new.append(editing.sizing(root, node, name, passage.after.size))
            return replaced(root, node, new)

        edited, change = self._proven(root, edit, Change(step=step.name, action=action, text=""))
        if node is not root and parent_of(root, node).is_choice and not new and change.done:
            new += [n for n in edited.walk() if n.place is None and n not in set(root.walk())]
        after = ", ".join(map(shown, new)) or None
        if edits:
            pairs = (f"{k}={flat(v)} in place of {flat(node.get(k))}" for k, v in edits.items())
            text = f"in {step.name}, set {', and '.join(pairs)}"
        else:
            text = (
                f"replace {step.name} with {after or spec}"
                if after or spec
                else f"remove {step.name}"
            )
        return edited, replace(
            change, text=text + change.text, spec=spec, old=shown(node), new=after
        )

    def _with_addition(
        self, root: Node, addition: Transformation, is_objected_to: Callable[[Transformation], bool]
    ) -> tuple[Node, Change] | None:
        """In the first place where it runs, and does what was judged."""
        spec = portable(addition, self.data.form.shape)
        failed, inexact = Change(step=spec, action="add", text=f"add {spec}", spec=spec), []
        try:
            whole = self._as_sequence(root)
            for slot in self._slots(whole):
                new = self._new_steps(whole, addition, self._passage_at(whole, slot))
                after, following = ", ".join(map(shown, new)), _next_to(slot)
                text = f"add {after} " + (f"before {following.name}" if following else "at the end")
                change = Change(step=new[0].name, action="add", text=text, spec=spec, new=after)
                if (
                    getattr(always(addition), "moves_pixels", True)
                    and not self.prover.carries_targets
                ):
                    cause = "this pipeline is not given the masks or boxes, which must move too"
                    return root, replace(change, done=False, text=f"{text}. Left to you: {cause}")
                edited, change = self._proven(whole, partial(inserted, whole, slot, new), change)
                if not change.done:
                    failed = change
                    continue
                effects = [e for step in self.reader.steps(edited, new) for e in step.effects]
                real = [effect.transformation for effect in effects]
                if addition.is_group or spec_for(map(Effect, real), self.data.form.shape) == spec:
                    return edited, change
                inexact += [(edited, change, real)] * bool(real)
        except StepFailed as error:
            failed = replace(failed, text=f"{failed.text}. Left to you: {error}")
        if not inexact:
            return root, replace(failed, done=False)
        edited, change, real = inexact[-1]
        return None if any(map(is_objected_to, real)) else (edited, change)

    def _as_sequence(self, root: Node) -> Node:
        return root if root.is_sequence else editing.in_sequence(root, [root])

    def _slots(self, root: Node) -> list[Slot]:
        """From after the last step that is random or resizes, up to the one that normalises."""
        trace, found = self.tracer.trace(root), list[Slot]()
        for slot in editing.slots(root):
            found.append(slot)
            if (following := _next_to(slot)) is None or (
                following.is_sequence and following.chance == 1
            ):
                continue
            passages = [trace[node] for node in following.leaves()]
            if any(passage.rescales for passage in passages):
                break
            if trace[following].before.is_rescaled > trace[following].after.is_rescaled:
                found.clear()
            if (
                following.chance < 1
                or any(p.is_random or p.resizes for p in passages)
                or following.children
                or following.get("size", "height")
            ):
                found.clear()
        return found

    def _passage_at(self, root: Node, slot: Slot) -> Passage:
        trace, following = self.tracer.trace(root), _next_to(slot)
        images = trace[following].before if following else trace[slot[0]].after
        return Passage(images, images)

    def _calls(self, root: Node, step: Transformation, passage: Passage) -> tuple[Any, list[Call]]:
        """The library's writer, and its calls for the step at that place."""
        images, trace = passage.before, self.tracer.trace(root)
        if obstacle := step.obstacle(
            replace(self.data.form, shape=(images.channels, *images.size))
        ):
            raise StepFailed(f"it {obstacle}")
        target = "albumentationsx" if self.library == "albumentationsx" else None
        target = target or _WRITERS.get(editing.module_name(root), "torchvision")
        writer = WRITERS[target](ModelInput(side := min(images.size)), self.data.task)
        stored = self.data.stored
        has_one_size = (stored is not None and len(stored.sizes) == 1) or any(
            _sets_size(node, trace[node]) and trace[node].after.size == images.size
            for node in root.leaves()
        )
        writer.is_square = has_one_size and images.size == (side, side)
        try:
            return writer, writer.all_calls(plan(step, min(self.data.form.shape[1:]), side))
        except Error as error:
            raise StepFailed(str(error)) from None

    def _new_steps(self, root: Node, step: Transformation, passage: Passage) -> list[Node]:
        """Out of the library's own classes, by running the code that ``export`` would write."""
        if self.data.form.kind != "image":
            return [from_object(step, None)]
        code, module = flat(self._calls(root, step, passage)[1]), editing.module_of(root)
        names: dict[str, Any] = dict.fromkeys(("v2", "A", "K"), module) | {"torch": torch}
        with failing_in_one_line():
            for name, path in (("cv2", "cv2"), ("tv_tensors", "torchvision.tv_tensors")):
                names |= {name: importlib.import_module(path)} if f"{name}." in code else {}
            return [from_object(built, None) for built in eval(code, names)]

    def _code(self, root: Node, relabelled: dict[PipelineStep, Effect]) -> str | None:
        if self.data.form.kind != "image" or not root.leaves():
            return None
        trace, ready = self.tracer.trace(root), {}
        writer = WRITERS["torchvision"](ModelInput(1))
        for step, effect in relabelled.items():
            assert step.node is not None
            with suppress(StepFailed):
                helping, (ready[step.node],) = self._calls(
                    root, effect.transformation, trace[step.node]
                )
                writer = helping
        code = PipelineCode(lambda a, b: self.tracer.are_same(a, b, trace[a].before), ready)
        body = writer.body({"train_transform": code.of(root)}, IMPORTS)
        return "".join(f"# {note}\n" for note in ("Mended by orbitwise.", *code.notes)) + body


def _library(root: Node) -> str:
    if "telemetry" in root.arguments or hasattr(root.source, "telemetry"):
        return "albumentationsx"
    used = {node.base for node in root.walk()}
    return next((name for name in _LIBRARIES if name in used), "torchvision")


def _containers(root: Node, step: PipelineStep) -> list[str]:
    inner = (node for node in root.walk() if node is not root and node is not step.node)
    return [node.name for node in inner if step.node in list(node.walk())]


def _ignored_arguments(node: Node) -> str | None:
    """albumentations goes on with its defaults, after a warning that is easily missed."""
    names = getattr(node.source, "invalid_args", None) if node.base == "albumentations" else None
    if not names or node.problem:
        return None
    return (
        f"The installed albumentations ignores {', '.join(names)} of {node.name}, and uses its "
        "defaults. The step is judged as it runs."
    )


def _next_to(slot: Slot) -> Node | None:
    """The child that follows."""
    return next(iter((slot[0].children or ())[slot[1] :]), None)


def _sets_size(node: Node, passage: Passage) -> bool:
    return passage.resizes or bool(node.library and node.get("size", "height"))


def _edits(node: Node, old: Sequence[Effect], new: Sequence[Effect | None]) -> dict[str, Any]:
    """The arguments to set. None if the step goes or is replaced as a whole."""
    edits: dict[str, Any] = {}
    for before, after in zip(old, new, strict=True) if any(new) else ():
        if after is None:
            edits |= {k: v for s in before.aspects for k, v in s.scaled(node, 0).items()}
        elif after is not before:
            edits |= after.edits
    return {name: value for name, value in edits.items() if value != node.get(name)}
