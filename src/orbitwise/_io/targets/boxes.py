"""Boxes: checked against their images, and brought to the size of those."""

from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np
import torch

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import Boxes
from orbitwise._io.faults import and_more
from orbitwise._io.images.planes import Frame
from orbitwise._io.targets.annotations import Annotations, Decoded, TargetRequest
from orbitwise._samples.summary import Doubt

Place = Callable[[int, Frame], Sequence[Sequence[float]]]
"""A row's K×5 boxes, in the pixels of its upright image. It raises if they cannot be placed."""

_SLACK = 1.001  # pixels; formats disagree by one on where an image ends
_MOST_CLASSES = 100_000
MOST_LISTED = 1000
"""Of more classes than these, only those are kept that some box has."""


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
    used = np.unique(every[:, 4]).astype(int).tolist()
    count = len(names) if names else max(used, default=0) + 1
    kept = range(count) if count <= MOST_LISTED else used
    for boxes_of_one in rows if count > MOST_LISTED else ():
        boxes_of_one[:, 4] = np.searchsorted(used, boxes_of_one[:, 4])
    return list_tables(rows, tuple(names[i] if names else str(i) for i in kept))


def list_tables(rows: Sequence[np.ndarray], classes: tuple[str, ...]) -> Annotations:
    """A K×5 table for each item, whose class numbers are sound."""
    return Annotations(
        Boxes.task,
        lambda asked: placed_boxes(asked, lambda row, _: rows[row].tolist(), classes),
        lambda asked: [rows[row][:, 4] for row in asked.tolist()],
    )


def placed_boxes(asked: TargetRequest, place: Place, classes: tuple[str, ...]) -> Decoded:
    placed, failed = asked.each(place)
    counts = [len(placed.get(at, ())) for at in range(len(asked.rows))]
    # All images at once: a call of NumPy costs more than reading a label file.
    boxes = np.fromiter(chain.from_iterable(chain.from_iterable(placed.values())), float)
    boxes, owners = boxes.reshape(-1, 5), np.repeat(np.arange(len(counts)), counts)
    ends = np.array([frame.size[::-1] * 2 for frame in asked.frames])[owners]
    inside = boxes[:, :4].clip(0, ends)
    has_area = (boxes[:, 2:4] > boxes[:, :2]).all(1) & np.isfinite(boxes).all(1)
    is_good = has_area & (inside[:, 2:] > inside[:, :2]).all(1)
    juts = is_good & (np.abs(inside - boxes[:, :4]) > _SLACK).any(1)

    def name(i: int) -> str:
        return f"{asked.names[owners[i]]}, box {i - np.searchsorted(owners, owners[i]) + 1}"

    skipped = tuple(
        Skipped(
            f"{name(i)} ({classes[int(boxes[i, 4])]})",
            "it lies outside its image" if has_area[i] else "it has no area",
        )
        for i in np.flatnonzero(~is_good).tolist()
    )
    notes = _note([f"{s.file}: {s.reason}" for s in skipped], "left out")
    notes += _note(list(map(name, np.flatnonzero(juts).tolist())), "cut at the edge of the image")
    notes += _doubts(boxes, ~is_good | juts)
    scaled = np.c_[inside * (asked.size[::-1] * 2) / ends, boxes[:, 4]][is_good]
    left = np.delete(np.bincount(owners[is_good], minlength=len(counts)), list(failed))
    kept = torch.from_numpy(scaled).float().split(left.tolist())
    return Decoded(Boxes(tuple(kept)), classes, notes, skipped, failed)


def _doubts(boxes: np.ndarray, misfits: np.ndarray) -> tuple[str, ...]:
    if 2 * misfits.sum() > len(boxes):
        finding = f"{misfits.mean():.0%} of the boxes reach outside their images or have no area"
        cause = "They may be for images of another size, or mix up corners with widths and heights"
    elif len(boxes) and boxes[:, :4].max() <= _SLACK:
        finding = "Every box lies within the first pixel of its image"
        cause = "They may be shares of the sides, where the format has pixels"
    else:
        return ()
    return (Doubt(f"{finding}. {cause}; inspect --report draws them."),)


def _note(boxes: Sequence[str], what: str) -> tuple[str, ...]:
    if not boxes:
        return ()
    count = f"{len(boxes):,} box{'es' * (len(boxes) > 1)}"
    return (f"{count} {what}: {boxes[0]}{and_more(len(boxes) - 1)}",)
