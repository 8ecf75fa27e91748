"""From the shapes in a format's files to boxes or masks on the upright images."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import IGNORE, Boxes, Masks
from orbitwise._io.images.planes import Frame, Size, upright
from orbitwise._io.labels import natural_order
from orbitwise._io.listing import DOUBLE, ORPHAN
from orbitwise._io.regions.files import Annotated, AnnotationFiles, BoxesOnly, without_collecting
from orbitwise._io.regions.shapes import SHARES, Drawing, Shape, fill, rectangle
from orbitwise._io.targets.annotations import Annotations, Decoded, TargetRequest
from orbitwise._io.targets.boxes import MOST_LISTED, placed_boxes
from orbitwise._io.targets.label_maps import BACKGROUND, is_background
from orbitwise._io.targets.masks import doubts_about, nearest
from orbitwise._samples.summary import Guess

_SAME_SHAPE = 0.02  # between the proportions of an image and of its resized copy
_SLACK = 1.02  # tools let a box reach a little beyond its image
_LOOKED_AT = 200


def from_drawings(
    files: AnnotationFiles,
    format: str,
    drawings: Iterable[Drawing],
    declared: Iterable[str] = (),
    *,
    skipped: Sequence[Skipped] = (),
    notes: Sequence[str] = (),
) -> Annotated | None:
    """Of two drawings of one image, the first is used. ``declared`` gives the classes' order."""
    own: dict[str, Drawing] = {}
    skipped = list(skipped)
    for each in drawings:
        if each.image is None:
            skipped.append(Skipped(each.file, ORPHAN))
        elif (first := own.setdefault(each.image, each)) is not each:
            skipped.append(Skipped(each.file, f"{DOUBLE}: {first.file}"))
    if not (used := set().union(*(each.labels for each in own.values()))):
        return None
    task, why = _task(format, own.values(), files.settings.task)
    classes = list(dict.fromkeys([*declared, *sorted(used, key=natural_order)]))
    notes = [*files.notes, *notes, *why]
    if len(classes) > (IGNORE - 1 if task == Masks.task else MOST_LISTED) and set(classes) - used:
        notes.append(f"{len(classes) - len(used):,} classes without an object left out")
        classes = [name for name in classes if name in used]
    # Exporters of COCO often take the size from the image's header, and not from what was shown.
    placer = _Placer(files.settings.drawn_on, trusts_sizes=format != "COCO")

    def listed(images: Sequence[str]) -> Annotations:
        as_targets = placer.masks if task == Masks.task else placer.boxes
        return as_targets([own[image] for image in images], classes)

    roles = {image: each.role for image, each in own.items()}
    return Annotated(format, task, own, listed, roles, skipped, tuple(notes), classes)


def left_out(kinds: Counter[str]) -> list[str]:
    """A note on the shapes that have no area, such as points and lines."""
    counts = ", ".join(f"{count:,} {kind}" for kind, count in sorted(kinds.items()))
    return [f"left out, being neither boxes nor regions: {counts}"] if kinds else []


def _task(format: str, drawings: Iterable[Drawing], asked: str | None) -> tuple[str, list[str]]:
    """Masks if most shapes are regions, and else boxes. With notes on what that entails."""
    drawn, shapes = [each for each in drawings if each.labels], []
    for each in drawn[:: len(drawn) // _LOOKED_AT + 1]:
        with suppress(Error):  # it is named when its image is read
            shapes += each.shapes
    regions = sum(shape.is_region for shape in shapes)
    has_outlines = any(shape.outlines or shape.pixels for shape in shapes)
    notes: list[str] = []
    if asked == Masks.task and shapes and not has_outlines:
        raise BoxesOnly(
            f"The {format} files hold boxes, and no outlines. Leave out --task {asked}."
        )
    task = Masks.task if 2 * regions > len(shapes) else Boxes.task
    if asked in (Masks.task, Boxes.task):
        task = asked
    elif task == Masks.task:
        notes.append(Guess("outlines read as masks", f"--task {Boxes.task}"))
    elif regions or (has_outlines and format == "YOLO"):
        notes.append(Guess("outlines read as the boxes round them", f"--task {Masks.task}"))
    return task, notes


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


class _Placer:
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

        def read(asked: TargetRequest) -> Decoded:
            notes = self._settle(drawings, asked)
            names = [drawings[row].file for row in asked.rows.tolist()]
            with without_collecting():
                return placed_boxes(asked, place, tuple(classes), names, notes)

        return Annotations(Boxes.task, read, lambda rows: _labels(drawings, rows))

    def masks(self, drawings: Sequence[Drawing], classes: Sequence[str]) -> Annotations:
        background = next(filter(is_background, classes), BACKGROUND)
        names = tuple(dict.fromkeys([background, *classes]))
        if len(names) > IGNORE:
            raise Error(f"Masks hold {IGNORE} classes, not {len(names):,}. Use --task detection.")
        number = {name: place for place, name in enumerate(names)}

        def read(asked: TargetRequest) -> Decoded:
            notes, failed = self._settle(drawings, asked), {}
            masks = np.zeros((len(asked.rows), *asked.size), np.uint8)
            for place, (row, frame) in enumerate(zip(asked.rows, asked.frames, strict=True)):
                try:
                    canvas = self._canvas(drawings[row], frame)
                    _paint(masks[place], drawings[row].shapes, canvas, number)
                except Error as fault:
                    failed[place] = Skipped(drawings[row].file, str(fault))
            masks = np.delete(masks, list(failed), 0)
            notes += doubts_about(masks, names)
            return Decoded(Masks(torch.from_numpy(masks)), names, notes, failed=failed)

        return Annotations(Masks.task, read, lambda rows: _labels(drawings, rows))

    def _canvas(self, drawing: Drawing, frame: Frame) -> _Canvas:
        height, width = drawing.size if all(drawing.size) else frame.size
        if _has_stored_size(drawing, frame) and (drawing.is_upright or self._drawn_on == "upright"):
            return _Canvas(height, width, frame.size, 1)
        is_stored = self._drawn_on == "stored" and (height, width) != frame.size
        if frame.orientation > 4 and (_has_stored_size(drawing, frame) or is_stored):
            return _Canvas(width, height, (frame.size[1], frame.size[0]), frame.orientation)
        stretch = height * frame.size[1] / (width * frame.size[0])
        if drawing.size != SHARES and not abs(stretch - 1) < _SAME_SHAPE:
            raise Error(
                f"it is for {height:g}×{width:g} pixels, "
                f"and the image has {frame.size[0]}×{frame.size[1]}"
            )
        return _Canvas(width, height, frame.size, 1)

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


def _labels(drawings: Sequence[Drawing], rows: np.ndarray) -> list[Iterable[str]]:
    return [drawings[row].labels for row in rows.tolist()]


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
