"""COCO: one JSON file for each split."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from orbitwise._core.dataset import Skipped
from orbitwise._io.faults import parsing, require
from orbitwise._io.options import Settings
from orbitwise._io.regions.shapes import Found, Shape, Sheet, from_sheets, texts_of
from orbitwise._io.splits import role_in
from orbitwise._io.tables.cells import FileIndex
from orbitwise._io.trees import Tree

_KEYS = re.compile(r'"(images|annotations|categories|licenses)"\s*:\s*\[')
_OTHER_TASKS = re.compile("caption|keypoint|panoptic|stuff|image_info|predict|result", re.I)
_WAY_OUT = "COCO needs images, categories, and annotations with image_id, category_id and bbox."


def find_coco(tree: Tree, settings: Settings) -> Found | None:
    files = [file for file in tree.others if file.lower().endswith(".json")]
    files = [file for file, head in tree.heads(files) if _KEYS.search(head)]
    files = [file for file in files if not _OTHER_TASKS.search(file)] or files[:1]
    books = {}
    for file, text in texts_of(tree, files, settings):
        with parsing(tree.where(file)):
            book = json.loads(text)
            if isinstance(book, dict) and {"images", "categories"} <= book.keys():
                books[file] = book
    classes: dict[str, int] = {}
    sheets, roles, strays, index = {}, {}, [], FileIndex(tree.images)
    # A file for each split overrides one for all the images.
    for file in sorted(books, key=lambda file: (role_in(file) is not None, file)):
        with parsing(tree.where(file), _WAY_OUT):
            shapes = _shapes(books[file], classes, tree.where(file))
            for entry in books[file]["images"]:
                name = str(entry["file_name"])
                fits = [tree.images[place] for place in index.find(name)[0]]
                fits = [f for f in fits if role_in(f.rpartition("/")[0]) == role_in(file)] or fits
                if len(fits) != 1:
                    strays.append(Skipped(name, f"{file} lists it, and {len(fits)} images fit"))
                    continue
                size = float(entry.get("height") or 0), float(entry.get("width") or 0)
                own = shapes[str(entry["id"])]
                sheets[fits[0]] = Sheet.of(f"{file}: {name}", own, size)
                roles[fits[0]] = role_in(file)
    if not any(sheet.labels for sheet in sheets.values()):
        return None
    found = from_sheets("COCO", sheets, list(classes), settings.task)
    return replace(found, roles={image: r for image, r in roles.items() if r}, strays=strays)


def _shapes(
    book: Mapping[str, Any], classes: dict[str, int], where: str
) -> Mapping[str, list[Shape]]:
    """By image. Classes go by name, since ids have gaps, and differ from file to file."""
    annotations = book.get("annotations") or []
    used = {str(entry["category_id"]) for entry in annotations}
    parents = {category.get("supercategory") for category in book["categories"]}
    labels, shapes = {}, defaultdict(list)
    for category in book["categories"]:
        if str(category["id"]) in used or category["name"] not in parents:
            labels[str(category["id"])] = classes.setdefault(str(category["name"]), len(classes))
    if strangers := used - labels.keys():
        raise ValueError(f"the category_id {min(strangers)} is not among its categories")
    for entry in annotations:
        region = entry.get("segmentation") or []
        pixels = partial(_decoded, region, where) if isinstance(region, dict) else None
        polygons = [] if pixels else [region] if region and np.isscalar(region[0]) else region
        outlines = [np.array(p, float).reshape(-1, 2) for p in polygons if len(p) >= 6]
        if entry.get("bbox") or not outlines:
            x, y, width, height = map(float, entry["bbox"][:4])
            box = [x, y, x + width, y + height]
        else:
            box = [*np.concatenate(outlines).min(0), *np.concatenate(outlines).max(0)]
        label, is_crowd = labels[str(entry["category_id"])], bool(int(entry.get("iscrowd") or 0))
        shapes[str(entry["image_id"])].append(Shape(label, box, outlines, pixels, is_crowd))
    return shapes


def _decoded(region: Mapping[str, Any], where: str) -> np.ndarray:
    """A mask in run-length code."""
    tools = require("pycocotools.mask", "coco", where)
    with parsing(where):
        is_packed = isinstance(region["counts"], str)
        packed = region if is_packed else tools.frPyObjects(region, *region["size"])
        return np.asarray(tools.decode(packed))
