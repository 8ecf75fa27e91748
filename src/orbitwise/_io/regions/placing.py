"""From the shapes in a format's files to boxes, masks or keypoints on the upright images."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from orbitwise._core.errors import Error
from orbitwise._core.targets import IGNORE, Boxes, Keypoints, Masks
from orbitwise._io.images.planes import Frame, Size, upright
from orbitwise._io.regions.files import without_collecting
from orbitwise._io.regions.shapes import SHARES, Drawing, Shape, Skeleton, fill, rectangle
from orbitwise._io.targets.annotations import Annotations, Decoded, TargetRequest
from orbitwise._io.targets.boxes import placed_boxes
from orbitwise._io.targets.keypoints import placed_keypoints, with_flip_idx_checked
from orbitwise._io.targets.label_maps import BACKGROUND, is_background
from orbitwise._io.targets.masks import doubts_about, nearest
from orbitwise._samples.summary import Guess

_SAME_SHAPE = 0.02  # between the proportions of an image and of its resized copy
_SLACK = 1.02  # tools let a box reach a little beyond its image


class _Canvas(NamedTuple):
    """The image as it was seen by whoever drew on it."""

    width: float
    height: float
    """What the coordinates span."""
    size: Size
    """In the pixels of the image's file."""
    turn: int
    """The EXIF orientation that is still to be undone."""

    def shares(self, xs: Sequence[float], ys: Sequence[float]) -> tuple[list[float], list[float]]:
        """Points, as shares of the upright image's sides."""
        xs, ys = [x / self.width for x in xs], [y / self.height for y in ys]
        if self.turn > 4:
            xs, ys = ys, xs
        return (
            [1 - x for x in xs] if self.turn in (2, 3, 6, 7) else xs,
            [1 - y for y in ys] if self.turn in (3, 4, 7, 8) else ys,
        )


class Placer:
    """Serves all splits of a dataset, so that they are read by one rule."""

    def __init__(self, drawn_on: str | None, *, trusts_sizes: bool) -> None:
        self._drawn_on, self._trusts_sizes = drawn_on, trusts_sizes
        self._notes: tuple[str, ...] = ()

    def boxes(self, drawings: Sequence[Drawing], classes: Sequence[str]) -> Annotations:
        number = {name: place for place, name in enumerate(classes)}

        def place(row: int, frame: Frame) -> list[tuple[float, ...]]:
            canvas, (height, width) = self._canvas(drawings[row], frame), frame.size
            labels, xs, ys = _objects(drawings[row].shapes, canvas)
            xs, ys = canvas.shares(xs, ys)
            # Some tools write the corners in the order in which they were dragged.
            return [
                (
                    (x1 if x1 < x2 else x2) * width,
                    (y1 if y1 < y2 else y2) * height,
                    (x2 if x1 < x2 else x1) * width,
                    (y2 if y1 < y2 else y1) * height,
                    number[label],
                )
                for label, x1, x2, y1, y2 in zip(
                    labels, xs[::2], xs[1::2], ys[::2], ys[1::2], strict=True
                )
            ]

        return self._listed(
            Boxes.task, drawings, lambda asked: placed_boxes(asked, place, tuple(classes))
        )

    def masks(self, drawings: Sequence[Drawing], classes: Sequence[str]) -> Annotations:
        background = next(filter(is_background, classes), BACKGROUND)
        names = tuple(dict.fromkeys([background, *classes]))
        if len(names) > IGNORE:
            raise Error(f"Masks hold {IGNORE} classes, not {len(names):,}. Use --task detection.")
        number = {name: place for place, name in enumerate(names)}

        def read(asked: TargetRequest) -> Decoded:
            def place(row: int, frame: Frame) -> np.ndarray:
                canvas, mask = self._canvas(drawings[row], frame), np.zeros(asked.size, np.uint8)
                _paint(mask, drawings[row].shapes, canvas, number)
                return mask

            painted, failed = asked.each(place)
            masks = np.array([*painted.values()], np.uint8).reshape(-1, *asked.size)
            notes = doubts_about(masks, names)
            return Decoded(Masks(torch.from_numpy(masks)), names, notes, failed=failed)

        return self._listed(Masks.task, drawings, read)

    def keypoints(self, drawings: Sequence[Drawing], skeleton: Skeleton) -> Annotations:
        def place(row: int, frame: Frame) -> tuple[np.ndarray, list[str]]:
            canvas, objects, labels = self._canvas(drawings[row], frame), [], []
            for shape in drawings[row].shapes:
                if shape.is_ignored or shape.points is None or not shape.points[:, 2].any():
                    continue
                if len(shape.points) != len(skeleton.names) or not np.isfinite(shape.points).all():
                    raise Error(f"an object lacks some of its {len(skeleton.names)} keypoints")
                places = np.transpose(canvas.shares(*shape.points.T[:2].tolist()))
                places *= frame.size[::-1]
                objects.append(np.c_[places, shape.points[:, 2]] * (shape.points[:, 2:] > 0))
                labels.append(shape.label)
            return np.array(objects), labels

        def read(asked: TargetRequest) -> Decoded:
            found = placed_keypoints(asked, place, skeleton.names)
            if skeleton.flips_in:
                found = with_flip_idx_checked(found, skeleton.flip_idx, skeleton.flips_in)
            return found

        return self._listed(Keypoints.task, drawings, read)

    def _listed(
        self, task: str, drawings: Sequence[Drawing], read: Callable[[TargetRequest], Decoded]
    ) -> Annotations:
        def settled(asked: TargetRequest) -> Decoded:
            notes = self._settle(drawings, asked)
            files = [drawings[row].file for row in asked.rows.tolist()]
            with without_collecting():
                found = read(replace(asked, names=files))
            return replace(found, notes=(*notes, *found.notes))

        return Annotations(task, settled, lambda rows: [drawings[r].labels for r in rows.tolist()])

    def _canvas(self, drawing: Drawing, frame: Frame) -> _Canvas:
        has_stored_size = _has_stored_size(drawing, frame)
        if has_stored_size and (drawing.is_upright or self._drawn_on == "upright"):
            return _Canvas(*drawing.size, frame.size, 1)  # its width and height changed places
        # A stated size tells the two frames apart, unless they have the same proportions.
        is_open = not all(drawing.size) or drawing.size == SHARES or frame.size[0] == frame.size[1]
        is_stored = self._drawn_on == "stored" and (is_open or frame.orientation <= 4)
        turn = frame.orientation if has_stored_size or is_stored else 1
        size = (frame.size[1], frame.size[0]) if turn > 4 else frame.size
        height, width = drawing.size if all(drawing.size) else size
        stretch = height * size[1] / (width * size[0])
        if drawing.size != SHARES and not abs(stretch - 1) < _SAME_SHAPE:
            raise Error(
                f"it is for {height:g}×{width:g} pixels, "
                f"and the image has {frame.size[0]}×{frame.size[1]}"
            )
        return _Canvas(width, height, size, turn)

    def _settle(self, drawings: Sequence[Drawing], asked: TargetRequest) -> tuple[str, ...]:
        """Decide, once, on what the shapes were drawn where a size is from before the EXIF turn.

        A shape that lies within only one of the two frames tells.
        """
        framed = zip((drawings[row] for row in asked.rows.tolist()), asked.frames, strict=True)
        doubtful = [d for d, frame in framed if _has_stored_size(d, frame) and not d.is_upright]
        if self._drawn_on is None and (doubtful := [each for each in doubtful if each.labels]):
            fits = {fit for each in doubtful for fit in _only_fits(each)}
            if len(fits) != 1 and not self._trusts_sizes:
                raise Error(
                    f"{doubtful[0].file} has the width and height from before the image's EXIF "
                    "turn, and does not say on which of the two it was drawn. Pass --drawn-on "
                    "upright if the labelling tool showed it upright, or else --drawn-on stored."
                )
            self._drawn_on, other = ("upright", "stored")[:: 1 if fits == {"upright"} else -1]
            how = "after" if self._drawn_on == "upright" else "before"
            text = f"shapes taken to be drawn {how} the images' EXIF turn"
            self._notes = (Guess(text, f"--drawn-on {other}"),)
        return self._notes


def _has_stored_size(drawing: Drawing, frame: Frame) -> bool:
    """Whether its proportions are those from before a quarter turn, and not those after it."""
    if frame.orientation <= 4 or not all(drawing.size) or drawing.size == SHARES:
        return False
    stated, actual = drawing.size[0] / drawing.size[1], frame.size[0] / frame.size[1]
    return abs(stated * actual - 1) < _SAME_SHAPE <= abs(stated / actual - 1)


def _only_fits(drawing: Drawing) -> Iterator[str]:
    height, width = drawing.size
    with suppress(Error):
        for shape in drawing.shapes:
            right, bottom = (shape.box or (0, 0, 0, 0))[2:]
            stored = right <= width * _SLACK and bottom <= height * _SLACK
            if shape.pixels or stored != (right <= height * _SLACK and bottom <= width * _SLACK):
                yield "stored" if stored else "upright"


def _objects(
    shapes: Sequence[Shape], canvas: _Canvas
) -> tuple[list[str], list[float], list[float]]:
    """Each object's class, its two x and its two y."""
    labels: list[str] = []
    corners: list[float] = []
    starts: dict[tuple[str, int], int] = {}
    for shape in shapes:
        if shape.is_ignored:
            continue
        box = shape.box or _box_round(shape, canvas)
        if shape.group is not None:
            start = starts.setdefault((shape.label, shape.group), len(corners))
            if first := corners[start : start + 4]:
                corners[start : start + 4] = (
                    *map(min, first[:2], box),
                    *map(max, first[2:], box[2:]),
                )
                continue
        labels.append(shape.label)
        corners += box
    return labels, corners[::2], corners[1::2]


def _box_round(shape: Shape, canvas: _Canvas) -> Sequence[float]:
    assert shape.pixels is not None
    mask = shape.pixels(canvas.size)
    xs, ys = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    return (xs[0], ys[0], xs[-1] + 1, ys[-1] + 1) if len(xs) else (0, 0, 0, 0)


def _paint(
    mask: np.ndarray, shapes: Sequence[Shape], canvas: _Canvas, number: dict[str, int]
) -> None:
    """A pixel goes by its centre. Within a layer, small objects lie on top of large ones."""

    def depth(shape: Shape) -> tuple[float, float]:
        x1, y1, x2, y2 = shape.box or _box_round(shape, canvas)
        return shape.layer, -abs((x2 - x1) * (y2 - y1))

    for shape in sorted(shapes, key=depth):
        is_known = not shape.is_ignored and (shape.outlines or shape.pixels)
        value = number[shape.label] if is_known else IGNORE
        if shape.pixels is not None:
            mask[nearest(upright(shape.pixels(canvas.size), canvas.turn), mask.shape)] = value
        elif shape.box is not None and np.isfinite(shape.box).all():
            # An object without an outline is somewhere in its box.
            for outline in shape.outlines or [rectangle(shape.box)]:
                fill(
                    mask, np.transpose(canvas.shares(*outline.T.tolist())) * mask.shape[::-1], value
                )
