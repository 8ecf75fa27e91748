"""Boxes: checked against their images, and brought to the size of those."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import Boxes
from orbitwise._io.faults import and_more
from orbitwise._io.images.planes import Frame
from orbitwise._io.targets.annotations import Annotations, Decoded, TargetRequest

Place = Callable[[int, Frame], np.ndarray | Sequence[Sequence[float]]]
"""A row's K×5 boxes, in the pixels of its upright image. It raises if they cannot be placed."""

_SLACK = 1.001  # pixels; formats disagree by one on where an image ends
_MOST_CLASSES = 100_000


def list_boxes(boxes: Sequence[np.ndarray], names: Sequence[str] | None, where: str) -> Annotations:
    """Boxes in memory. A row of zeros, or one with a negative class, is padding."""
    rows = []
    for row, given in enumerate(boxes):
        if given.size and (given.shape[1:] != (5,) or given.dtype.kind not in "iuf"):
            raise Error(
                f"{where}: the boxes of item {row} have shape {given.shape}. Give K×5 numbers: "
                "x1, y1, x2, y2 in pixels, and the class."
            )
        given = given.reshape(-1, 5).astype(float)
        rows.append(given[given.any(1) & ~(given[:, 4] < 0)])
    every = np.concatenate(rows)
    most = len(names) if names else _MOST_CLASSES
    if (bad := (every[:, 4] != every[:, 4].round()) | (every[:, 4] >= most)).any():
        raise Error(
            f"{where}: a box has the class {every[bad.argmax(), 4]:g}. Give x1, y1, x2, y2 and "
            f"then a whole class number below {most:,}."
        )
    if len(every) and every[:, :4].max() <= 1 and (every[:, :4] % 1).any():
        raise Error(f"{where}: every box lies within one pixel. Give pixels, not shares of a side.")
    classes = tuple(names or map(str, range(int(every[:, 4].max(initial=0)) + 1)))
    return placed_boxes(lambda row, _: rows[row], lambda row: rows[row][:, 4], classes)


def placed_boxes(
    place: Place,
    classes_in: Callable[[int], Iterable[Any]],
    classes: tuple[str, ...],
    files: Sequence[str] | None = None,
) -> Annotations:
    """``files`` says where each row's boxes are written, if not with the item."""

    def read(asked: TargetRequest) -> Decoded:
        names = asked.names if files is None else [files[row] for row in asked.rows.tolist()]
        placed, failed = {}, {}
        for at, (row, frame) in enumerate(zip(asked.rows.tolist(), asked.frames, strict=True)):
            try:
                placed[at] = place(row, frame)
            except Error as fault:
                failed[at] = Skipped(names[at], str(fault))
        # All images at once: a call of NumPy costs more than reading a label file.
        boxes = np.array([box for each in placed.values() for box in each], float).reshape(-1, 5)
        owners = np.repeat(np.array([*placed], int), [len(each) for each in placed.values()])
        ends = np.array([frame.size[::-1] * 2 for frame in asked.frames])[owners]
        inside = boxes[:, :4].clip(0, ends)
        has_area = (boxes[:, 2:4] > boxes[:, :2]).all(1) & np.isfinite(boxes).all(1)
        is_good = has_area & (inside[:, 2:] > inside[:, :2]).all(1)
        juts = is_good & (np.abs(inside - boxes[:, :4]) > _SLACK).any(1)
        numbers = np.arange(len(owners)) - np.searchsorted(owners, owners) + 1
        skipped = tuple(
            Skipped(
                f"{names[owners[i]]}, box {numbers[i]} ({classes[int(boxes[i, 4])]})",
                "it lies outside its image" if has_area[i] else "it has no area",
            )
            for i in np.flatnonzero(~is_good)
        )
        clipped = [f"{names[owners[i]]}, box {numbers[i]}" for i in np.flatnonzero(juts)]
        notes = _note([f"{s.file}: {s.reason}" for s in skipped], "left out")
        notes += _note(clipped, "cut at the edge of the image")
        scaled = np.c_[inside * (asked.size[::-1] * 2) / ends, boxes[:, 4]][is_good]
        counts = np.bincount(owners[is_good], minlength=len(names))[[*placed]].tolist()
        kept = torch.from_numpy(scaled).float().split(counts)
        return Decoded(Boxes(tuple(kept)), classes, notes, skipped, failed)

    return Annotations(Boxes.task, read, lambda rows: list(map(classes_in, rows.tolist())))


def _note(boxes: Sequence[str], what: str) -> tuple[str, ...]:
    if not boxes:
        return ()
    count = f"{len(boxes):,} box{'es' * (len(boxes) > 1)}"
    return (f"{count} {what}: {boxes[0]}{and_more(len(boxes) - 1)}",)
