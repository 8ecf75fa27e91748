"""LabelMe: a JSON file for each image, which names the image and may hold a copy of it."""

import base64
import io
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from orbitwise._core.errors import Error
from orbitwise._io.faults import parsing
from orbitwise._io.images.planes import Size
from orbitwise._io.regions.drawings import from_drawings, left_out
from orbitwise._io.regions.files import Annotated, AnnotationFiles
from orbitwise._io.regions.shapes import (
    Drawing,
    Shape,
    ellipse,
    pasted,
    polygons,
    rectangle,
    require_size,
)
from orbitwise._io.trees import Fetched, Tree

_START = r'"shapes"\s*:\s*\[|"imageData"\s*:'
_IGNORED = "__ignore__"
_BOXES = ("rectangle", "oriented_rectangle", "rotation")  # the last is X-AnyLabeling's
_REGIONS = ("polygon", "circle", "mask")
_WAY_OUT = "LabelMe needs shapes, each with a label and points."

Entry = Mapping[str, Any]


def read_labelme(files: AnnotationFiles) -> Annotated | None:
    found = files.ending(".json")
    if not files.any_begins(found, _START):
        return None
    drawings, paths, others = [], [], Counter[str]()
    for file, content in files.documents(found):
        if not (isinstance(content, dict) and "shapes" in content):
            continue
        with parsing(files.tree.where(file), _WAY_OUT):
            entries = [each for each in content["shapes"] if _kind(each) in _BOXES + _REGIONS]
            others.update(k for k in map(_kind, content["shapes"]) if k not in _BOXES + _REGIONS)
            labels = {str(each["label"]) for each in entries} - {_IGNORED}
            size = float(content.get("imageHeight") or 0), float(content.get("imageWidth") or 0)
        drawings.append(Drawing(file, None, labels, partial(_shapes, entries, size), size))
        paths.append((file, str(content.get("imagePath"))))
    # imagePath decides. It goes stale when both files are renamed, and then their names do.
    namesakes = files.index.one_each([each.file for each in drawings])
    for drawing, image in zip(drawings, files.index.named(paths), strict=True):
        drawing.image = image or namesakes.get(drawing.file)
    drawings.sort(key=lambda each: (each.image != namesakes.get(each.file), each.file))
    return from_drawings(files, "LabelMe", drawings, notes=left_out(others))


def embedded_images(files: AnnotationFiles) -> Tree | None:
    """For JSON files that came without their images: the copy in each, as a file beside it."""
    tree, found = files.tree, files.ending(".json")
    if tree.images or not files.any_begins(found, r'"imageData"\s*:\s*"'):
        return None
    holders = {f"{file[:-5]}.png": file for file, head in tree.heads(found) if '"shapes"' in head}

    def fetch(names: Sequence[str]) -> Fetched:
        if not holders.keys() >= set(names):
            yield from tree.fetch(names)
            return
        places = {holders[name]: place for place, name in enumerate(names)}
        for file, content in files.documents(list(places)):
            try:
                yield places[file], base64.b64decode(content["imageData"])
            except (KeyError, TypeError, ValueError):
                yield places[file], Error(f"{file} holds no copy of it")

    return replace(tree, images=sorted(holders), fetch=fetch, root=None)


def _kind(entry: Entry) -> str:
    return str(entry.get("shape_type") or "polygon")


def _shapes(entries: Sequence[Entry], size: tuple[float, float]) -> Iterator[Shape]:
    """A later shape lies on top, as in LabelMe's own masks."""
    for layer, entry in enumerate(entries):
        kind, label, points = _kind(entry), str(entry["label"]), entry["points"]
        if kind == "mask":
            shape = Shape(label, None, pixels=partial(_mask, entry, size))
        elif kind == "circle":
            shape = polygons(label, [ellipse(points[0], [math.dist(*points)] * 2)])
        elif kind == "rectangle" and len(points) == 2:
            shape = polygons(label, [rectangle([*points[0], *points[1]])])
        else:
            shape = polygons(label, [points])
        group = None if entry.get("group_id") is None else int(entry["group_id"])
        yield shape._replace(
            is_region=kind in _REGIONS, is_ignored=label == _IGNORED, layer=layer, group=group
        )


def _mask(entry: Entry, stated: tuple[float, float], size: Size) -> np.ndarray:
    """A PNG of the part between its two points."""
    require_size(stated if all(stated) else size, size)
    with parsing("the mask of a shape"):
        patch = Image.open(io.BytesIO(base64.b64decode(entry["mask"])), formats=["PNG"])
        if patch.height > size[0] + 1 or patch.width > size[1] + 1:
            require_size(patch.size[::-1], size)
        left, top = map(int, entry["points"][0])
        return pasted(np.asarray(patch.convert("L")) > 0, left, top, size)
