"""Following sample images through a pipeline, to see in which format they reach each step."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from orbitwise._check.objects import known
from orbitwise._check.objects.calling import (
    Caller,
    ImageFormat,
    Size,
    StepFailed,
    planes_of,
    required_arguments,
    resized,
    restoring_generators,
)
from orbitwise._check.objects.nodes import Node, copied
from orbitwise._core.form import Form
from orbitwise._core.transformation import Transformation

_LIBRARY_DRAWS, _OWN_DRAWS = 8, 64  # the user's own step may hide a small chance in itself
_LEVEL_DRAWS, _SAME_DRAWS = 5, 4
_LEAST_SPAN = 0.05  # from black to white. Less means that images were divided by 255 twice


@dataclass(frozen=True)
class Passage:
    """What happens at one node."""

    before: ImageFormat
    after: ImageFormat
    caller: Caller | None = None
    """For a copy of the step that is always applied. None if it cannot be called."""
    is_random: bool = False
    varies_size: bool = False
    """Whether the size of what it returns is drawn at random."""
    failure: str | None = None

    @property
    def rescales(self) -> bool:
        """Whether it is what puts the images outside the range from 0 to 1."""
        before, after = self.before, self.after
        is_same = (before.black, before.white) == (after.black, after.white)
        return after.is_rescaled and not (before.is_rescaled and is_same)

    @property
    def resizes(self) -> bool:
        return not self.varies_size and sorted(self.before.size) != sorted(self.after.size)


Trace = dict[Node, Passage]


class Tracer:
    """``images`` are a few of the user's, as N×C×H×W from 0 to 1. ``size`` is their stored one."""

    def __init__(self, root: Node, images: Tensor, size: Size, form: Form) -> None:
        self.images, self._passages = images, dict[tuple[Node, ImageFormat], Passage]()
        faults = {}
        for entry in _entry_formats(root, size, form):
            steps = [p for node, p in self._trace(root, entry).items() if node.children is None]
            faults[entry] = sum(bool(p.failure) or _span(p.after) < _LEAST_SPAN for p in steps)
            if not faults[entry]:
                break
        self.entry = min(faults, key=faults.__getitem__)
        """What the pipeline is taken to be called with: the format in which most steps run."""

    def trace(self, root: Node) -> Trace:
        return self._trace(root, self.entry)

    def passage(self, node: Node, before: ImageFormat) -> Passage:
        """Of one step, or of a container that is taken as one."""
        if (node, before) not in self._passages:
            self._passages[node, before] = self._passage(node, before)
        return self._passages[node, before]

    def outputs(self, caller: Caller, before: ImageFormat, draws: int) -> Iterator[Tensor]:
        """Under the seeds 0, 1, 2 and so on, for an image on which any change would show."""
        noise = torch.rand(self.images[:1].shape, generator=torch.Generator().manual_seed(0))
        image = resized(torch.lerp(self.images[:1], noise, 0.75), before.size)
        for seed in range(draws):
            with restoring_generators():
                planes = planes_of(caller(before.encoded(image)[0], seed)[0])
            yield planes

    def are_same(self, node: Node, twin: Node, before: ImageFormat) -> bool:
        """Whether two steps have one chance, and give the same pixels under the same seeds."""
        if (mine := self.passage(node, before).caller) is None:
            return True
        theirs = replace(mine, step=_always_applied(twin))
        pairs = zip(*(self.outputs(c, before, _SAME_DRAWS) for c in (mine, theirs)), strict=True)
        return node.chance == twin.chance and all(
            a.shape == b.shape and torch.allclose(a.float(), b.float(), atol=1e-3, equal_nan=True)
            for a, b in pairs
        )

    def _trace(self, node: Node, before: ImageFormat) -> Trace:
        if node.children is None:
            return {node: self.passage(node, before)}
        found, after = {node: Passage(before, before)}, before
        for child in node.children:
            found |= self._trace(child, before if node.is_choice else after)
            # What only some images get leaves the usual format as it was.
            if child is node.children[0] if node.is_choice else child.chance == 1:
                after = found[child].after
        return found | {node: Passage(before, after)}

    def _passage(self, node: Node, before: ImageFormat) -> Passage:
        is_ours = isinstance(node.source, Transformation)
        if node.source is None or is_ours or node.problem or known.mixes(node):
            return Passage(before, replace(before, size=known.size_after(node, before.size)))
        if node.library == "torchvision" and before.kind == "array" and not _takes_arrays(node):
            return Passage(before, before, failure="it passes arrays through untouched")
        failure = None
        for caller in _callers(node):
            try:
                after = self._format_after(node, caller, before)
                draws = self.outputs(caller, before, _LIBRARY_DRAWS if node.library else _OWN_DRAWS)
                first = next(draws).nan_to_num()
                is_random = any(not torch.equal(first, other.nan_to_num()) for other in draws)
                more = self.outputs(caller, before, _SAME_DRAWS * is_random)
                sizes = sorted({after.size, *((p.shape[2], p.shape[3]) for p in more)})
                if varies_size := len(sizes) > 1:
                    after = replace(after, size=sizes[len(sizes) // 2])
                return Passage(before, after, caller, is_random, varies_size)
            except StepFailed as error:
                failure = failure or str(error)
        return Passage(before, before, failure=failure)

    def _format_after(self, node: Node, caller: Caller, before: ImageFormat) -> ImageFormat:
        with restoring_generators():
            result = caller(before.encoded(resized(self.images[:1], before.size))[0], 0)[0]
            after = ImageFormat.of(result)
            if after.is_bytes or before.kind == "signal":
                return after
            is_same_type = not before.is_bytes and after.channels == before.channels
            same_levels = replace(after, black=before.black, white=before.white)
            if is_same_type and node.library and not known.may_rescale(node):
                return same_levels
            plain = torch.tensor([0.0, 1.0]).view(2, 1, 1, 1, 1).expand(2, 1, 1, *before.size)
            levels = torch.stack([_levels(caller, before, image) for image in plain])
        black, white = levels.median(1).values
        if is_same_type and (levels.std(1) > 1e-4).any():  # it is a random change of colour
            return same_levels
        if not ((white - black).isfinite() & (white > black)).all():
            # Each image is scaled by its own statistics, so a sample image has to show the range.
            planes = planes_of(result).float().transpose(0, 1).flatten(1)
            black, white = planes.amin(1), planes.amax(1)
            if is_same_type and black.min() >= 0 and white.max() <= 1:
                return same_levels
            white = torch.maximum(white, black + _LEAST_SPAN)
        return replace(after, black=_rounded(black), white=_rounded(white))


def rescaling_before(trace: Trace, node: Node) -> Node | None:
    """The last step before ``node`` that takes the images out of the range from 0 to 1."""
    earlier = list(itertools.takewhile(lambda other: other is not node, trace))
    passages = ((other, trace[other]) for other in reversed(earlier) if other.children is None)
    return next((s for s, p in passages if p.rescales), None)


def _takes_arrays(node: Node) -> bool:
    return node.name in ("ToImage", "ToPILImage", "ToTensor", "Lambda")


def _levels(caller: Caller, before: ImageFormat, image: Tensor) -> Tensor:
    """Draws×channels: what becomes of an image of one shade."""
    draws = (caller(before.encoded(image)[0], seed)[0] for seed in range(_LEVEL_DRAWS))
    middles = (p[0, :, p.shape[2] // 2, p.shape[3] // 2].float() for p in map(planes_of, draws))
    return torch.stack(list(middles))


def _rounded(levels: Tensor) -> tuple[float, ...]:
    found = tuple(round(level, 5) for level in levels.tolist())
    return found[:1] if len(set(found)) == 1 else found


def _span(images: ImageFormat) -> float:
    return max(images.white) - min(images.black)


def _entry_formats(root: Node, size: Size, form: Form) -> Iterator[ImageFormat]:
    """The likeliest first. A loader may well turn grey images into RGB."""
    if form.kind == "signal":
        yield ImageFormat("signal", False, form.shape[0], size)
        return
    first = next((node.base for node in root.walk() if node.base not in (None, "torch")), None)
    kinds = [("pil", True), ("tensor", False), ("tensor", True), ("array", True), ("batch", False)]
    if first == "albumentations":
        kinds = [("array", True), ("array", False)]
    elif first == "kornia":
        kinds = [("batch", False), *kinds[:-1]]
    for kind, is_bytes in kinds:
        for channels in dict.fromkeys((form.shape[0], 3) if form.shape[0] == 1 else form.shape[:1]):
            if (form.unit_range or not is_bytes) and (kind != "pil" or channels in (1, 3)):
                yield ImageFormat(kind, is_bytes, channels, size, white=(255 if is_bytes else 1,))
    if form.unit_range:  # floats up to 255, which the pipeline's own Normalize then divides
        kind = "batch" if first == "kornia" else "array" if first == "albumentations" else "tensor"
        yield ImageFormat(kind, False, form.shape[0], size, white=(255,))


def style_of(node: Node) -> str:
    """How it is called, in the words of ``Caller.style``."""
    if node.base == "albumentations":
        return "keywords"
    if any(k.__module__.startswith("torchvision.transforms.v2") for k in type(node.source).__mro__):
        return "v2"
    return "mask" if node.library is None and required_arguments(node.source) > 1 else "image"


def _always_applied(node: Node) -> Any:
    step = copied(node.source)
    for name in node.chance_names if step is not node.source else ():
        setattr(step, name, 1.0)
    if node.base == "albumentations" and hasattr(step, "set_deterministic"):
        step.set_deterministic(False)  # within a ReplayCompose it would write to that one's record
    return step


def _callers(node: Node) -> list[Caller]:
    step, style = _always_applied(node), style_of(node)
    if style == "mask":
        return [Caller(step, way) for way in ("mask", "none", "empty")]
    if style == "image" and node.library is None:
        return [Caller(step, "image"), Caller(step, "sample")]
    return [Caller(step, style), *[Caller(step, style, needs_targets=True)] * (style != "image")]
