"""Running a whole pipeline on the user's images and targets, to see that an edit broke nothing."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from orbitwise._check.objects import known
from orbitwise._check.objects.calling import (
    Caller,
    ImageFormat,
    Size,
    StepFailed,
    failing_in_one_line,
    planes_of,
    reseed,
    restoring_generators,
)
from orbitwise._check.objects.editing import in_sequence, replaced
from orbitwise._check.objects.nodes import Node, copied, from_object
from orbitwise._check.objects.odds import chance_of, gated_steps
from orbitwise._check.objects.tracing import Trace, Tracer, style_of
from orbitwise._core.dataset import Dataset, first_views
from orbitwise._core.form import to_float

_SEEDS = 4


class Prover:
    """``items`` are a few of the user's, each alone and as it is stored."""

    def __init__(self, root: Node, tracer: Tracer, items: Sequence[Dataset]) -> None:
        self.tracer, self.items, self._trace = tracer, items, tracer.trace(root)
        self._format, self._odds = self._trace[root].after, _odds(root)
        self._failing = {node.place for node in root.leaves() if self._trace[node].failure}
        # What the pipeline as given cannot do is no edit's fault.
        ways = [(item, with_targets) for item in items for with_targets in (False, True)]
        self._ways = [way for way in ways if not self._failure(root, *way)]

    @property
    def carries_targets(self) -> bool:
        """Whether masks and boxes go through it with their images, if the data has any."""
        return not _has_places(self.items[0]) or any(with_targets for _, with_targets in self._ways)

    def fault(self, root: Node) -> str | None:
        """What is wrong with an edited pipeline, if anything."""
        trace = self.tracer.trace(root)
        for node in root.leaves():
            if (failure := trace[node].failure) and node.place not in self._failing - {None}:
                return f"{node.name} would fail, as {failure}"
        after = trace[root].after
        if _varies_size(self._trace):
            after = replace(after, size=self._format.size)
        if after != self._format:
            return "the images would come out in another size or type"
        kept = {place: odds for place, odds in _odds(root).items() if place is not None}
        if any(abs(odds - self._odds.get(place, odds)) > 1e-9 for place, odds in kept.items()):
            return "the other steps would not keep their odds"
        is_built = all(node.source is not None for node in root.walk())
        if is_built and _outline(from_object(root.source)) != _outline(root):
            return "the edited object does not read back as it was judged"
        failures = (self._failure(root, *way) for way in self._ways)
        return next(
            (f"the pipeline would fail, as {failure}" for failure in failures if failure), None
        )

    def _failure(self, root: Node, item: Dataset, with_targets: bool) -> str | None:
        if root.source is None or (with_targets and not _has_places(item)):
            return "there is nothing to run"
        try:
            trace = self.tracer.trace(root)
            for node in [n for n in root.leaves() if trace[n].failure or known.mixes(n)]:
                root = replaced(root, node, [])
            if isinstance(root.source, list | tuple):  # as the user will put it together
                root = in_sequence(root, root.children or ())
            pipeline, x = copied(root.source), to_float(first_views(item)).float()
            with restoring_generators(), failing_in_one_line():
                for seed in range(_SEEDS):
                    (image,) = self.tracer.entry.encoded(x[:, :, None] if x.ndim == 3 else x)
                    _run(root, pipeline, image, item if with_targets else None, seed)
        except StepFailed as error:
            return str(error)
        return None


def _has_places(item: Dataset) -> bool:
    return item.targets is not None and item.targets.has_places


def _varies_size(trace: Trace) -> bool:
    return any(passage.varies_size for passage in trace.values())


def _odds(root: Node) -> dict[object, float]:
    return {node.place: chance_of(gates) for node, gates in gated_steps(root)}


def _outline(root: Node) -> list[tuple[type, float]]:
    return [(type(node.source), node.chance) for node in root.walk()]


def _run(root: Node, pipeline: Any, image: Any, item: Dataset | None, seed: int) -> None:
    """It raises unless an image comes out, and with it whatever targets went in."""
    reseed(pipeline, seed)
    style = style_of(root)
    if item is None:
        options = {"data_keys": ["input"]} if root.name == "AugmentationSequential" else {}
        result = pipeline(image, **options) if options else Caller(pipeline, style)(image, seed)[0]
        if not planes_of(result).float().isfinite().any():
            raise StepFailed("it returns no numbers")
        return
    assert item.targets is not None
    target, size = vars(item.targets)["values"][0], ImageFormat.of(image).size
    # A mask has a class for each pixel, a box is a row, and an object's points are a table.
    key = "mask" if item.targets.is_map else "boxes" if target.ndim == 2 else "keypoints"
    if style == "keywords":
        pipeline(image=image, **_for_albumentations(pipeline, key, target, size))
    elif style == "v2":
        pipeline(image, _for_torchvision(key, target, size))
    elif root.name == "AugmentationSequential" and root.get("data_keys", default=[0, 0])[1:]:
        rows = (
            target[None]
            if key == "mask"
            else target[:, :4]
            if key == "boxes"
            else target[..., :2].flatten(0, 1)
        )
        pipeline(image, rows[None].float(), data_keys=["input", key.replace("boxes", "bbox_xyxy")])
    elif style == "mask" and key == "mask":
        Caller(pipeline, style)(image, seed, target)
    else:
        raise StepFailed("it takes images alone")


def _for_torchvision(key: str, target: Tensor, size: Size) -> Any:
    from torchvision import tv_tensors

    if key == "mask":
        return tv_tensors.Mask(target)
    if key == "keypoints":
        return tv_tensors.KeyPoints(target[..., :2], canvas_size=size)
    boxes = tv_tensors.BoundingBoxes(target[:, :4], format="XYXY", canvas_size=size)
    return {"boxes": boxes, "labels": target[:, 4].long()}


def _for_albumentations(pipeline: Any, key: str, target: Tensor, size: Size) -> dict[str, Any]:
    if key == "mask":
        return {"mask": target.numpy()}
    if (name := key.replace("boxes", "bboxes")) not in pipeline.processors:
        raise StepFailed(f"it takes no {key}")
    options, frame = pipeline.processors[name].params, np.array(size[::-1] * 2)
    if key == "keypoints":
        points = target[..., :2].flatten(0, 1).numpy().clip(0, frame[:2] - 1)
        rows = (
            points[:, ::-1]
            if options.format == "yx"
            else np.pad(points, ((0, 0), (0, len(options.format) - 2)))
        )
    else:
        corners = target[:, :4].double().numpy().clip(0, frame)
        start, sides = corners[:, :2], corners[:, 2:] - corners[:, :2]
        rows = {
            "pascal_voc": corners,
            "albumentations": corners / frame,
            "coco": np.hstack((start, sides)),
            "yolo": np.hstack((start + sides / 2, 0.999 * sides)) / frame,
        }[options.format]
    return {name: rows} | {field: [0] * len(rows) for field in options.label_fields or ()}
