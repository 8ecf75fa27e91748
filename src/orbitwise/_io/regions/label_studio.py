"""Label Studio: its JSON export, full or minimal, and the brush masks that it saves by task."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._io.faults import parsing
from orbitwise._io.images.planes import Size
from orbitwise._io.listing import DOUBLE
from orbitwise._io.regions.drawings import from_drawings, left_out
from orbitwise._io.regions.files import Annotated, AnnotationFiles, orphans
from orbitwise._io.regions.mask_files import MaskFile, from_mask_files
from orbitwise._io.regions.shapes import Drawing, Shape, ellipse, polygons, rectangle, require_size
from orbitwise._io.splits import role_in
from orbitwise._io.tables.cells import looks_like_file
from orbitwise._io.trees import base_name

START = r'\A\s*\[\s*\{[\s\S]*"(original_width|annotations|annotation_id)"\s*:'
_BRUSH_FILE = re.compile(r"task-(\d+)-annotation-(\d+)-by-[^-]*-[^-]+-(.+)-\d+\.(png|npy)")
_AREAS = {"rle", "points", "radiusX", "height"}  # a key that only such a region has
_WAY_OUT = "Export the project again as JSON."

Entry = Mapping[str, Any]


class _Task(NamedTuple):
    id: str
    file: str
    path: str
    """The image's address on the server."""
    answers: dict[str, list[Entry]]
    """The regions of each annotation, by its id. The one to use comes first."""


def brush_files(files: Iterable[str]) -> dict[str, re.Match[str]]:
    named = (file for file in files if "-annotation-" in file)
    return {file: found for file in named if (found := _BRUSH_FILE.fullmatch(base_name(file)))}


def read_label_studio(files: AnnotationFiles) -> Annotated | None:
    tasks: list[_Task] = []
    for file, records in files.documents(files.for_the_set(".json", START)):
        with parsing(files.tree.where(file), _WAY_OUT):
            tasks += [_task(file, record) for record in records]
    images = files.index.named((task.file, task.path) for task in tasks)
    drawings, skipped, others = [], [], Counter[str]()
    for task, image in zip(tasks, images, strict=True):
        name = f"{task.file}: task {task.id}"
        for number, (key, regions) in enumerate(task.answers.items()):
            if number:
                skipped.append(Skipped(f"{name}, annotation {key}", DOUBLE))
                continue
            areas = [each for each in regions if _AREAS & each.keys()]
            others.update("keypoints" for each in regions if not _AREAS & each.keys())
            with parsing(files.tree.where(name), _WAY_OUT):
                labels, size = set(map(_label, areas)), _size(areas[0]) if areas else (0, 0)
            parse = partial(_shapes, areas)
            drawings.append(Drawing(name, image, labels, parse, size, role_in(task.file)))
    found = from_drawings(files, "Label Studio", drawings, skipped=skipped, notes=left_out(others))
    return found or _from_brush_files(files, tasks, images)


def _task(file: str, record: Entry) -> _Task:
    """The minimal export has a record for each annotation, with the regions in a column."""
    data = record.get("data", record)
    texts = [value for value in data.values() if isinstance(value, str)]
    paths = [text for text in texts if looks_like_file(text) or looks_like_file(text.split("?")[0])]
    if "data" in record:
        done = [each for each in record.get("annotations") or () if not each.get("was_cancelled")]
        done.reverse()  # the latest, unless one is marked as the truth
        done.sort(key=lambda each: not each.get("ground_truth"))
        answers = {str(a.get("id", i)): _regions(a.get("result") or ()) for i, a in enumerate(done)}
    else:
        cells = (each for cell in record.values() if isinstance(cell, list) for each in cell)
        regions: list[Entry] = [
            each for each in cells if isinstance(each, dict) and "original_width" in each
        ]
        answers = {str(record["annotation_id"]): regions} if record.get("annotation_id") else {}
        answers = answers or ({"": regions} if regions else {})
    return _Task(
        str(record.get("id")), file, str(data.get("image") or min(paths, default="")), answers
    )


def _regions(results: Sequence[Entry]) -> list[Entry]:
    """Flat, as in the minimal export. A shape and its label may be two results with one id."""
    regions: dict[object, dict[str, Any]] = defaultdict(dict)
    for place, result in enumerate(results):
        if {"x", "points", "rle"} & (value := result.get("value") or {}).keys():
            regions[result.get("id", place)].update({**result, **value})
    return list(regions.values())


def _label(region: Entry) -> str:
    named = (names for key, names in region.items() if key.endswith("labels") and names)
    return "-".join(map(str, next(named, ["object"])))


def _size(region: Entry) -> tuple[float, float]:
    return float(region.get("original_height") or 0), float(region.get("original_width") or 0)


def _shapes(regions: Sequence[Entry]) -> Iterator[Shape]:
    for region in regions:
        label, degrees = _label(region), float(region.get("rotation") or 0)
        if "rle" in region:
            yield Shape(label, None, pixels=partial(_brush, region), is_region=True)
            continue
        scale = np.array([region["original_width"], region["original_height"]]) / 100  # per cent
        if "points" in region:
            yield polygons(label, [np.array(region["points"]) * scale], is_region=True)
            continue
        anchor = scale * [region["x"], region["y"]]
        if "radiusX" in region:
            radii = scale * [region["radiusX"], region["radiusY"]]
            yield polygons(
                label, [ellipse(anchor.tolist(), radii.tolist(), degrees)], is_region=True
            )
        else:  # a rectangle turns about its first corner
            end = anchor + scale * [region["width"], region["height"]]
            yield polygons(label, [rectangle([*anchor, *end], degrees, anchor.tolist())])


def _brush(region: Entry, size: Size) -> np.ndarray:
    """A stream of bits that packs the RGBA values of the stroke, whose alpha is the mask."""
    with parsing("a brush mask"):
        require_size(_size(region), size)
        bits, at = "".join(f"{byte:08b}" for byte in region["rle"]), 0

        def take(width: int) -> int:
            nonlocal at
            at += width
            return int(bits[at - width : at], 2)

        if (count := take(32)) != 4 * size[0] * size[1]:
            raise Error(f"a brush mask has {count // 4:,} pixels, and its image {np.prod(size):,}")
        word, widths = take(5) + 1, [take(4) + 1 for _ in range(4)]
        values, done = np.zeros(count, np.uint8), 0
        while done < count:
            is_run, length = take(1), take(widths[take(2)]) + 1
            values[done : done + length] = take(word) if is_run else [*map(take, [word] * length)]
            done += length
    return values[3::4].reshape(size) > 127


def _from_brush_files(
    files: AnnotationFiles, tasks: Sequence[_Task], images: Sequence[str | None]
) -> Annotated | None:
    """They are named by task, and only the JSON says which image a task shows."""
    if not (brushes := brush_files(files.tree.others)):
        return None
    known = {task.id: (task, image) for task, image in zip(tasks, images, strict=True) if image}
    by_task: dict[str, dict[str, list[MaskFile]]] = defaultdict(lambda: defaultdict(list))
    for file, name in brushes.items():
        by_task[name[1]][name[2]].append(MaskFile(file, name[3]))
    masks, skipped = {}, orphans(file for file, name in brushes.items() if name[1] not in known)
    for key in sorted(by_task.keys() & known.keys()):
        (task, image), answers = known[key], by_task[key]
        chosen = next((a for a in task.answers if a in answers), max(answers, key=int))
        masks[image] = answers.pop(chosen)
        skipped += [Skipped(mask.file, DOUBLE) for rest in answers.values() for mask in rest]
    if not masks:
        raise Error(
            f"{files.tree.where(min(brushes))} is a brush mask of Label Studio, named by its task "
            "and not by its image. Export the project as JSON too, and put that file in the "
            "folder or name it with --labels."
        )
    return replace(from_mask_files(files, masks, skipped), format="Label Studio")
