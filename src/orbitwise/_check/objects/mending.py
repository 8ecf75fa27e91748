"""A library's pipeline: it is read, edited in a copy, and each edit is proven by running it."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from orbitwise._check.objects import editing, known, probes
from orbitwise._check.objects.adding import StepMaker, sets_size
from orbitwise._check.objects.calling import StepFailed
from orbitwise._check.objects.code import IMPORTS, PipelineCode, shown
from orbitwise._check.objects.editing import inserted, next_to, parent_of, replaced
from orbitwise._check.objects.nodes import Node, copied, from_object
from orbitwise._check.objects.proving import Prover
from orbitwise._check.objects.reading import StepReader
from orbitwise._check.objects.tracing import Tracer, rescaling_before
from orbitwise._check.result import Change
from orbitwise._check.steps import (
    Effect,
    Mended,
    Pipeline,
    PipelineStep,
    Refusal,
    Replacements,
    spec_for,
)
from orbitwise._core.dataset import Dataset, first_views
from orbitwise._core.form import to_float
from orbitwise._core.targets.motion import frame_of
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._code import flat
from orbitwise.transforms._moving import relabels
from orbitwise.transforms._products import always
from orbitwise.transforms._steps import portable

_PROBED_IMAGES = 3
_LIBRARIES = ("timm", "albumentations", "kornia", "torchvision")


def _reader_for(root: Node, data: Dataset, size: tuple[int, int], crop: int | None) -> StepReader:
    """``size`` is that of the images as they enter the pipeline."""
    rows = torch.linspace(0, len(data) - 1, _PROBED_IMAGES).long()
    images = to_float(first_views(data)[rows]).float()
    images = images[:, :, None] if data.form.kind == "signal" else images
    return StepReader(Tracer(root, images, size, data.form), data, crop)


class LibraryPipeline(Pipeline):
    """``items`` are a few of the user's, each alone and as stored. The first has the usual size."""

    def __init__(
        self,
        root: Node,
        data: Dataset,
        items: Sequence[Dataset],
        keep: Collection[str],
        crop: int | None = None,
    ) -> None:
        self.data, self.given, self.root, self.library = data, root, root, _library(root)
        self.reader = _reader_for(root, data, frame_of(items[0].form.shape), crop)
        self.tracer = self.reader.tracer
        self.maker = StepMaker(self.tracer, data, self.library)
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

    def stronger(self, step: PipelineStep, effect: Effect, to: Transformation) -> Effect | None:
        assert step.node is not None
        return self.reader.stronger(step.node, effect, to)

    def fits(self, addition: Transformation, *, is_needed: bool = False) -> bool:
        """We put a class of our own making into the pipeline only for a step that it needs."""
        try:
            root = _as_sequence(self.root)
            images = self.maker.format_at(root, self.maker.slots(root)[0])
            new = self.maker.steps(root, addition, images)
        except StepFailed as error:
            return isinstance(error.__cause__, ImportError)  # it is then left to the user
        return is_needed or not any(self.maker.code.get(node, ("", ()))[1] for node in new)

    def mend(
        self, replacements: Replacements, additions: Sequence[Transformation], refuses: Refusal
    ) -> Mended:
        root, added, relabelled = self.root, [], {}
        dropped = {step.node for step, effects in replacements.items() if not any(effects)}
        changes = [change for node, change in self._moves.items() if node not in dropped]
        for step, effects in replacements.items():
            if effects[0] and relabels(effects[0].transformation):
                relabelled[step] = effects[0]
            else:
                root, change = self._changed(root, step, effects)
                changes.append(change)
        for addition in additions:
            if found := self._with_addition(root, addition, refuses):
                root, change = found
                changes.append(change)
                added.append(addition)
        code = self._code(root, relabelled)
        for step, effect in relabelled.items():  # such a flip changes how the pipeline is called
            root, change = self._changed(root, step, [None])
            text = f"{change.text}. Left to you: a flip that changes the labels too, as in the code"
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
        return root, _left_to_the_user(change, fault)

    def _move_those_that_clip(self, keep: Collection[str]) -> dict[Node | None, str]:
        """Such a step is judged where it belongs. Returns what goes wrong with each."""
        trace, found = self.tracer.trace(self.root), dict[Node | None, str]()
        clipping = [n for n in self.root.leaves() if n.chance and probes.clips(trace[n])]
        for node in clipping:
            # A colour step on levels up to 255 makes all white, and so seems to draw nothing.
            is_random = trace[node].is_random or node.chance < 1 or known.aspects_of(node, 1)
            if not is_random or (rescaling := rescaling_before(trace, node)) is None:
                continue
            found[node] = f"after {rescaling.name} it clips the image to the range from 0 to 1"
            outer = self._movable(node)
            kept = {inner.name for inner in outer.walk()} & set(keep)
            if outer in self._moves or kept & {node.name, outer.name}:
                continue

            def move(outer: Node = outer, rescaling: Node = rescaling) -> Node:
                rest = replaced(self.root, outer, [])
                before = (s for s in editing.slots(rest) if next_to(s) is rescaling)
                if (slot := next(before, None)) is None:
                    raise StepFailed(f"{rescaling.name} is not in the same sequence")
                moved = inserted(rest, slot, [outer])
                if any(probes.clips(self.tracer.trace(moved)[n]) for n in outer.leaves()):
                    raise StepFailed("there too the images do not lie between 0 and 1")
                return moved

            text = f"move {outer.name} before {rescaling.name}"
            change = Change(step=node.name, action="move", text=text)
            if kept:
                self._moves[node] = _left_to_the_user(change, f"it holds {min(kept)}, which stays")
            else:
                self.root, self._moves[outer] = self._proven(self.root, move, change)
        return found

    def _movable(self, node: Node) -> Node:
        """The step, or the container that gives it its odds."""
        free = {next_to(slot) for slot in editing.slots(self.root)}
        while node not in free and node is not self.root:
            node = parent_of(self.root, node)
        return node

    def _changed(
        self, root: Node, step: PipelineStep, effects: Sequence[Effect | None]
    ) -> tuple[Node, Change]:
        node, spec = step.node, spec_for(effects, self.data.form.shape)
        assert node is not None
        action, edits = "weaken" if any(effects) else "drop", _edits(node, step.effects, effects)
        change = Change(
            step=step.name, action=action, text=f"{action} {step.name}", spec=spec, old=shown(node)
        )
        try:
            new = (
                [editing.with_arguments(node, edits)]
                if edits
                else self._in_place_of(root, node, effects[0])
            )
            edited = replaced(root, node, new)
        except StepFailed as error:
            return root, _left_to_the_user(change, str(error))
        given = set(root.walk())  # a choice gets a step that does nothing in place of none
        new = new or [leaf for leaf in edited.leaves() if leaf not in given]
        after = ", ".join(map(self._shown, new)) or None
        text = f"replace {step.name} with {after}" if after else f"remove {step.name}"
        if edits:
            pairs = (f"{k}={flat(v)} in place of {flat(node.get(k))}" for k, v in edits.items())
            text = f"in {step.name}, set {', and '.join(pairs)}"
        return self._proven(root, lambda: edited, replace(change, text=text, new=after))

    def _in_place_of(self, root: Node, node: Node, effect: Effect | None) -> list[Node]:
        passage = self.tracer.trace(root)[node]
        if effect and isinstance(node.source, Transformation):
            return [from_object(effect.specs[0], None)]
        if effect:
            return self.maker.steps(root, effect.specs[0], passage.before)
        if not sets_size(node, passage):
            return []
        is_window = node.name == "RandomCrop" or probes.cuts_windows(passage)
        return [
            editing.sizing(root, node, "CenterCrop" if is_window else "Resize", passage.after.size)
        ]

    def _with_addition(
        self, root: Node, addition: Transformation, refuses: Refusal
    ) -> tuple[Node, Change] | None:
        """In the first place where it runs, and if possible does just what was judged."""
        shape, proven = self.data.form.shape, []
        spec = portable(addition, shape)
        change = Change(step=spec, action="add", text=f"add {spec}", spec=spec)
        try:
            whole = _as_sequence(root)
            for slot in self.maker.slots(whole):
                new = self.maker.steps(whole, addition, self.maker.format_at(whole, slot))
                after, following = ", ".join(map(self._shown, new)), next_to(slot)
                text = f"add {after} " + (f"before {following.name}" if following else "at the end")
                change = Change(step=new[0].name, action="add", text=text, spec=spec, new=after)
                if (
                    getattr(always(addition), "moves_pixels", True)
                    and not self.prover.carries_targets
                ):
                    raise StepFailed("this pipeline is not given the targets, which must move too")
                edited, change = self._proven(whole, partial(inserted, whole, slot, new), change)
                if change.done:
                    effects = [e for step in self.reader.steps(edited, new) for e in step.effects]
                    proven.append((effects, edited, change))
                    if not any(effect.is_called for effect in effects):
                        break
        except StepFailed as error:
            change = _left_to_the_user(change, str(error)) if change.done else change
        if not proven:
            return root, change
        effects, edited, change = min(proven, key=lambda each: any(e.is_called for e in each[0]))
        real = [effect.transformation for effect in effects]
        is_as_judged = addition.is_group or spec_for(map(Effect, real), shape) == spec
        return (edited, change) if is_as_judged or not refuses(addition, real) else None

    def _shown(self, node: Node) -> str:
        return self.maker.code[node][0] if node in self.maker.code else shown(node)

    def _code(self, root: Node, relabelled: Mapping[PipelineStep, Effect]) -> str | None:
        if self.data.form.kind != "image" or not root.leaves():
            return None
        trace = self.tracer.trace(root)
        made = {node: self.maker.code[node] for node in root.walk() if node in self.maker.code}
        for step, effect in relabelled.items():
            assert step.node is not None
            with suppress(StepFailed):
                (flip,) = self.maker.steps(root, effect.transformation, trace[step.node].before)
                made[step.node] = self.maker.code[flip]
        texts = {node: text for node, (text, _) in made.items()}
        code = PipelineCode(lambda a, b: self.tracer.are_same(a, b, trace[a].before), texts)
        writer = self.maker.writer(root, 1)
        writer.helpers |= dict.fromkeys(
            helper for _, helpers in made.values() for helper in helpers
        )
        body = writer.body({"train_transform": code.of(root)}, IMPORTS)
        return "".join(f"# {note}\n" for note in ("Mended by orbitwise.", *code.notes)) + body


def _as_sequence(root: Node) -> Node:
    return root if root.is_sequence else editing.in_sequence(root, [root])


def _left_to_the_user(change: Change, cause: str) -> Change:
    return replace(change, done=False, text=f"{change.text}. Left to you: {cause}")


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


def _edits(node: Node, old: Sequence[Effect], new: Sequence[Effect | None]) -> dict[str, Any]:
    """The arguments to set. None if the step goes or is replaced as a whole."""
    edits: dict[str, Any] = {}
    for before, after in zip(old, new, strict=True) if any(new) else ():
        if after is None:
            edits |= {k: v for s in before.aspects for k, v in s.scaled(node, 0).items()}
        elif after is not before:
            edits |= after.edits
    return {name: value for name, value in edits.items() if value != node.get(name)}
