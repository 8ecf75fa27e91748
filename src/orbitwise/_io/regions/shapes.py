"""What VOC, YOLO and COCO have in common: for each image, a sheet of shapes."""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import IGNORE, Masks
from orbitwise._io.images.planes import Frame, Size, upright
from orbitwise._io.options import Settings
from orbitwise._io.tables.rows import read_text
from orbitwise._io.targets.annotations import Annotations, Decoded, TargetRequest
from orbitwise._io.targets.boxes import placed_boxes
from orbitwise._io.targets.masks import BINARY, nearest
from orbitwise._io.trees import Tree

_SAME_SHAPE, _LOOKED_AT = 0.02, 200


class Shape(NamedTuple):
    label: int
    box: Sequence[float]
    """x1, y1, x2, y2."""
    outlines: Sequence[np.ndarray] = ()
    """Polygons, each K×2."""
    pixels: Callable[[], np.ndarray] | None = None
    is_crowd: bool = False

    @property
    def is_more_than_a_box(self) -> bool:
        distinct = (len(set(axis)) for outline in self.outlines for axis in outline.T.tolist())
        return self.pixels is not None or any(count > 2 for count in distinct)


@dataclass
class Sheet:
    """One image's shapes. They are parsed once, and only if the image is in the sample."""

    file: str
    labels: Collection[Hashable] = ()
    """The classes in it, by any names."""
    parse: Callable[[], Iterable[Shape]] = tuple
    size: tuple[float, float] | None = None
    """The height and width that the coordinates refer to, if it says. (1, 1) makes them shares."""

    @classmethod
    def of(cls, file: str, shapes: list[Shape], size: tuple[float, float]) -> "Sheet":
        return cls(file, {s.label for s in shapes}, shapes.copy, size if all(size) else None)

    @cached_property
    def shapes(self) -> list[Shape]:
        return list(self.parse())


@dataclass(frozen=True)
class Found:
    """One format's files in a tree."""

    name: str
    task: str
    files: Mapping[str, str]
    """For each image that has targets, the file that holds them."""
    list: Callable[[Sequence[str]], Annotations]
    """The targets of some of those images."""
    roles: Mapping[str, str] = field(default_factory=dict)
    """Each image's split, where the format says."""
    strays: Sequence[Skipped] = ()
    notes: tuple[str, ...] = ()


def from_sheets(
    name: str, sheets: Mapping[str, Sheet], classes: Sequence[str], task: str | None
) -> Found:
    """Masks if most shapes are outlines, and else boxes; unless ``task`` says."""
    drawn, shapes = [sheet for sheet in sheets.values() if sheet.labels], []
    for sheet in drawn[:: len(drawn) // _LOOKED_AT + 1]:
        with suppress(Error):  # it is named when its image is read
            shapes += sheet.shapes
    are_outlines = 2 * sum(shape.is_more_than_a_box for shape in shapes) > len(shapes)
    is_dense, notes = task == Masks.task or (task is None and are_outlines), []
    if is_dense and task is None:
        notes.append("outlines read as masks (--task detection takes their boxes)")
    if is_dense and shapes and not any(shape.outlines or shape.pixels for shape in shapes):
        raise Error(f"The {name} files hold boxes, and no outlines. Leave out --task {task}.")
    if any(shape.is_crowd for shape in shapes):
        notes.append(f"crowd regions {'ignored' if is_dense else 'left out'}")

    def listed(images: Sequence[str]) -> Annotations:
        return (_as_masks if is_dense else _as_boxes)([sheets[i] for i in images], tuple(classes))

    files = {image: sheet.file for image, sheet in sheets.items()}
    return Found(name, Masks.task if is_dense else "detection", files, listed, notes=tuple(notes))


def _frame(sheet: Sheet, frame: Frame) -> tuple[tuple[float, float], int]:
    """The width and height that its coordinates span, and the EXIF turn that they still need."""
    height, width = sheet.size or frame.size
    turned = frame.orientation > 4 and (width, height) == frame.size and height != width
    stretch = height * frame.size[1] / (width * frame.size[0])
    if not (turned or sheet.size == (1, 1) or abs(stretch - 1) < _SAME_SHAPE):
        raise Error(
            f"it is for {height:g}×{width:g} pixels, "
            f"and the image has {frame.size[0]}×{frame.size[1]}"
        )
    return (width, height), frame.orientation if turned else 1


def _as_boxes(sheets: Sequence[Sheet], classes: tuple[str, ...]) -> Annotations:
    def place(row: int, frame: Frame) -> list[list[float]]:
        (width, height), turn = _frame(sheets[row], frame)
        boxes, (down, across) = [], frame.size
        for shape in sheets[row].shapes:
            x1, y1, x2, y2 = shape.box
            xs, ys = (x1 / width, x2 / width), (y1 / height, y2 / height)
            if turn > 4:
                xs, ys = (
                    (1 - ys[0], 1 - ys[1]) if turn in (6, 7) else ys,
                    (1 - xs[0], 1 - xs[1]) if turn in (7, 8) else xs,
                )
            # Some tools write the corners in the order in which they were dragged.
            (x1, x2), (y1, y2) = sorted(xs), sorted(ys)
            if not shape.is_crowd:
                boxes.append([x1 * across, y1 * down, x2 * across, y2 * down, shape.label])
        return boxes

    return placed_boxes(place, lambda row: sheets[row].labels, classes, [s.file for s in sheets])


def _as_masks(sheets: Sequence[Sheet], classes: tuple[str, ...]) -> Annotations:
    if len(classes) >= IGNORE:
        raise Error(f"Masks hold {IGNORE} classes, not {len(classes):,}. Use --task detection.")
    first = int(classes[:1] != BINARY[:1])

    def read(asked: TargetRequest) -> Decoded:
        masks, failed = [np.zeros((0, *asked.size), np.uint8)], {}
        for place, (row, frame) in enumerate(zip(asked.rows, asked.frames, strict=True)):
            try:
                (sides, orientation), shapes = _frame(sheets[row], frame), sheets[row].shapes
            except Error as fault:
                failed[place] = Skipped(sheets[row].file, str(fault))
                continue
            size = (asked.size[1], asked.size[0]) if orientation > 4 else asked.size
            masks.append(upright(_painted(shapes, np.array(sides), size, first), orientation)[None])
        names = (*BINARY[:first], *classes)
        return Decoded(Masks(torch.from_numpy(np.concatenate(masks))), names, failed=failed)

    return Annotations(Masks.task, read, holds=lambda rows: [sheets[r].labels for r in rows])


def _painted(shapes: Sequence[Shape], sides: np.ndarray, size: Size, first: int) -> np.ndarray:
    """A pixel goes by its centre. Small objects lie on top of large ones, and those on crowds."""
    from matplotlib.path import Path

    def depth(shape: Shape) -> tuple[bool, float]:
        return not shape.is_crowd, (shape.box[2] - shape.box[0]) * (shape.box[1] - shape.box[3])

    mask = np.zeros(size, np.uint8)
    centres = (np.indices(size)[::-1].reshape(2, -1).T + 0.5) * sides / size[::-1]
    for shape in sorted(shapes, key=depth):
        is_known = not shape.is_crowd and (shape.outlines or shape.pixels)
        value = first + shape.label if is_known else IGNORE
        if shape.pixels is not None:
            mask[nearest(shape.pixels(), size) > 0] = value
            continue
        x1, y1, x2, y2 = shape.box  # an object without an outline is somewhere in its box
        for outline in shape.outlines or [np.array([[x1, y1], [x2, y1], [x2, y2], [x1, y2]])]:
            mask[Path(outline).contains_points(centres).reshape(size)] = value
    return mask


def texts_of(tree: Tree, files: Sequence[str], settings: Settings) -> Iterator[tuple[str, str]]:
    for file, content in tree.read(files):
        yield file, "\n".join(read_text(content, tree.where(file), settings)[0].splitlines())
