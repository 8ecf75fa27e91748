"""COCO: a JSON file for each split, which lists its images, categories and annotations."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import Keypoints
from orbitwise._io.faults import Unsupported, parsing
from orbitwise._io.images.planes import Size
from orbitwise._io.listing import ORPHAN
from orbitwise._io.regions.drawings import from_drawings
from orbitwise._io.regions.files import Annotated, AnnotationFiles
from orbitwise._io.regions.shapes import (
    SHARES,
    Drawing,
    Shape,
    Skeleton,
    from_runs,
    is_box,
    polygons,
    rectangle,
    require_size,
)
from orbitwise._io.splits import TRAIN, role_in
from orbitwise._io.trees import stem_of
from orbitwise._samples.summary import Guess

_LONG_INFO = r'\s*"info"\s*:\s*\{[\s\S]{20000}'  # it may fill all that is read of the start
START = rf'\A\s*\{{({_LONG_INFO}|[\s\S]*?"(images|annotations|categories|licenses)"\s*:\s*\[)'
_OTHER_TASKS = re.compile("caption|keypoint|panoptic|stuff|image_info|predict", re.I)
_WAY_OUT = "COCO needs images, categories, and annotations with image_id, category_id and bbox."
_SHAPES = ("bbox", "segmentation", "keypoints")
_NO = (0, None, "0")
_CATEGORY = itemgetter("category_id")

Entry = Mapping[str, Any]


def read_coco(files: AnnotationFiles) -> Annotated | None:
    found = files.for_the_set(".json", START)
    # COCO names its files by their task. The others are large, and repeat or lack the objects.
    wants_points = files.settings.task == Keypoints.task
    of_points = [file for file in found if "keypoint" in stem_of(file).lower()]
    of_objects = [file for file in found if not _OTHER_TASKS.search(stem_of(file))]
    found = (of_points if wants_points else of_objects or of_points) or found
    books = {
        file: book
        for file, book in files.documents(found)
        if isinstance(book, dict) and {"images", "categories"} <= book.keys()
    }
    classes: list[str] = []
    drawings: list[Drawing] = []
    skipped: list[Skipped] = []
    for file in sorted(books, key=lambda file: _precedence(file, books[file], wants_points)):
        with parsing(files.tree.where(file), _WAY_OUT):
            drawings += _drawings(files, file, books[file], classes, skipped)
    skeleton = _skeleton(books.values())
    return from_drawings(files, "COCO", drawings, classes, skipped=skipped, skeleton=skeleton)


def _precedence(file: str, book: Entry, wants_points: bool) -> tuple[bool, ...]:
    """A file with the kind of target that is wanted comes first, and then one for a split."""
    return bool(_point_names(book)) != wants_points, role_in(file) is None, role_in(file) != TRAIN


def _point_names(book: Entry) -> list[tuple[str, ...]]:
    """For each category that has keypoints."""
    categories = book["categories"] if isinstance(book["categories"], list) else []
    lists = (each.get("keypoints") for each in categories if isinstance(each, dict))
    return [tuple(map(str, names)) for names in lists if names and isinstance(names, list)]


def _skeleton(books: Iterable[Entry]) -> Skeleton | None:
    lists = [names for book in books for names in _point_names(book)]
    return Skeleton(lists[0]) if len(set(map(len, lists))) == 1 else None


def _drawings(
    files: AnnotationFiles, file: str, book: Entry, classes: list[str], skipped: list[Skipped]
) -> Iterator[Drawing]:
    """Adds to ``classes``, by name: ids have gaps, and differ from file to file."""
    annotations = book.get("annotations") or []
    if annotations and "segments_info" in annotations[0]:
        raise Unsupported.of(f"{files.tree.where(file)} holds panoptic segments")
    if not any(each.get(key) for each in annotations for key in _SHAPES):
        return  # captions, or a test set whose answers are kept secret
    by_image = defaultdict(list)
    for each in annotations:
        by_image[each["image_id"]].append(each)
    names = _names(book["categories"], set(map(_CATEGORY, annotations)), classes)
    entries: dict[str, list[Entry]] = {}
    for key, own in by_image.items():  # some tools write an id now as text and now as a number
        if (first := entries.setdefault(str(key), own)) is not own:
            first += own
    images = book["images"]
    if len({str(image["id"]) for image in images}) < len(images):
        raise ValueError("two of its images have the same id")
    paths = [str(image.get("file_name") or image["coco_url"]) for image in images]
    found = files.index.named(((file, path) for path in paths), stem_of(file))
    role, info = role_in(file), book.get("info")
    is_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
    crowds = _has_crowds(book, files)
    for image, path, match in zip(images, paths, found, strict=True):
        own = entries.pop(str(image["id"]), [])
        size = float(image.get("height") or 0), float(image.get("width") or 0)
        labels = [names[each["category_id"]] for each in own]
        parse = partial(_shapes, own, labels, size, crowds)
        drawing = Drawing(f"{file}: {path}", match, labels, parse, size, role)
        yield _as_label_studio_means(drawing, own) if is_label_studio else drawing
    skipped += [Skipped(f"{file}: image_id {key}", ORPHAN) for key in entries]


def _has_crowds(book: Entry, files: AnnotationFiles) -> bool:
    """CVAT and supervision set ``iscrowd`` on any object that they store as run lengths."""
    annotations = book["annotations"]
    first = next((each for each in annotations if each.get("iscrowd") not in _NO), None)
    if first is None or files.settings.crowds is not None:
        return files.settings.crowds != "objects"
    is_cvat = "occluded" in (first.get("attributes") or ())
    is_supervision = book["categories"][0].get("supercategory") == "common-objects"
    if isinstance(first.get("segmentation"), dict) and (
        is_cvat or is_supervision or all(each.get("iscrowd") not in _NO for each in annotations)
    ):
        files.notes.append(Guess("masks marked iscrowd read as objects", "--crowds ignored"))
        return False
    files.notes.append(Guess("regions marked iscrowd are not learned from", "--crowds objects"))
    return True


def _as_label_studio_means(drawing: Drawing, entries: Sequence[Entry]) -> Drawing:
    """It shows an image upright, and states the size from before the EXIF turn.

    Its boxes are in upright pixels, and its outlines are stretched to the size that it states.
    """
    regions = [entry.get("segmentation") for entry in entries]
    if not any(regions):
        return replace(drawing, is_upright=True)
    if not all((*drawing.size, *(region and isinstance(region, list) for region in regions))):
        return drawing

    def parse() -> Iterator[Shape]:
        for shape in drawing.shapes:
            outlines = [outline / drawing.size[::-1] for outline in shape.outlines]
            yield polygons(shape.label, outlines, is_region=shape.is_region)

    return replace(drawing, parse=parse, size=SHARES)


def _names(categories: Sequence[Entry], used: set[Any], classes: list[str]) -> dict[Any, str]:
    """The name of each id in use. A category that only heads others is no class."""
    names = {str(each["id"]): str(each["name"]) for each in categories}
    if strangers := set(map(str, used)) - names.keys():
        raise ValueError(f"the category_id {min(strangers)} is not among its categories")
    in_use = {key: names[str(key)] for key in used}
    headings = {each.get("supercategory") for each in categories} - set(in_use.values())
    classes += [name for name in names.values() if name not in headings]
    return in_use


def _shapes(
    entries: Sequence[Entry], labels: Sequence[str], size: tuple[float, float], crowds: bool
) -> Iterator[Shape]:
    for entry, label in zip(entries, labels, strict=True):
        region, shape = entry.get("segmentation") or [], Shape(label, None)
        if isinstance(region, dict):
            require_size(region["size"], size if all(size) else region["size"])
            shape = Shape(label, None, pixels=partial(_decoded, region), is_region=True)
        elif outlines := [p for p in _nested(region) if len(p) >= 6]:
            shape = polygons(label, outlines)
            shape = shape._replace(is_region=not is_box(shape.outlines))
        if entry.get("keypoints"):
            points = np.array(entry["keypoints"], float).reshape(-1, 3)
            if not (shape.box or shape.pixels):  # the box round them stands in for a missing one
                labelled = points[points[:, 2] > 0, :2]
                shape = shape._replace(
                    box=polygons(label, [labelled if len(labelled) else (0, 0)]).box
                )
            shape = shape._replace(points=points)
        if any(entry.get("bbox") or ()) or not (shape.box or shape.pixels):
            x, y, width, height = map(float, entry["bbox"][:4])
            shape = shape._replace(box=(x, y, x + width, y + height))
            attributes = entry.get("attributes")  # CVAT keeps a box's turn there
            if isinstance(attributes, dict) and (degrees := float(attributes.get("rotation") or 0)):
                turned = polygons(label, [rectangle((x, y, x + width, y + height), degrees)])
                shape = shape if shape.is_region else turned._replace(points=shape.points)
        if crowds and entry.get("iscrowd") not in _NO:
            shape = shape._replace(is_ignored=True, layer=-math.inf)
        yield shape


def _nested(region: Sequence[Any]) -> Sequence[Any]:
    return [region] if region and np.isscalar(region[0]) else region


def _decoded(region: Entry, size: Size) -> np.ndarray:
    """Runs go down the columns."""
    with parsing("a mask"):
        require_size(region["size"], size)
        counts = region["counts"]
        lengths = _unpacked(counts) if isinstance(counts, str) else counts
        return from_runs(lengths, size[0] * size[1]).reshape(size[::-1]).T


def _unpacked(text: str) -> list[int]:
    """Each length is signed, in five bits to a character; later ones are differences."""
    lengths: list[int] = []
    value = shift = 0
    for code in (ord(character) - ord("0") for character in text):
        if not 0 <= code < 64 or shift > 60:
            raise Error("the run lengths of a mask are damaged")
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32:
            value -= (1 << shift) * bool(code & 16)
            lengths.append(value + (lengths[-2] if len(lengths) > 2 else 0))
            value = shift = 0
    return lengths
