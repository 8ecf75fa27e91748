"""Pascal VOC: an XML file for each image, and lists of the splits in ``ImageSets``."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

import numpy as np

from orbitwise._io.faults import Unsupported, parsing
from orbitwise._io.folders.pairing import folder_of
from orbitwise._io.regions.drawings import from_drawings
from orbitwise._io.regions.files import Annotated, AnnotationFiles
from orbitwise._io.regions.shapes import Drawing, Shape, is_box, polygons
from orbitwise._io.splits import role_of
from orbitwise._io.trees import stem_of

_START = r"<annotation[\s>/]"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SUFFIX = re.compile(r"\.(jpe?g|png|bmp|tiff?|xml)\b.*", re.I)


def read_voc(files: AnnotationFiles) -> Annotated | None:
    found = files.ending(".xml")
    if not files.any_begins(found, _START):
        return None
    if is_mit_labelme(files):
        raise Unsupported.of(f"{files.tree.where(found[0])} is XML of MIT's LabelMe")
    images, drawings = files.index.one_each(found), []
    # The devkit goes by the file's name. The <filename> in it is often stale, so it comes second.
    for file, root in files.documents(found):
        if root.tag != "annotation":
            continue
        with parsing(files.tree.where(file), "Repair it, or label that image again."):
            shapes = list(map(_shape, root.findall("object")))
            height, width = (
                _number(root.findtext(f"size/{s}") or "0") for s in ("height", "width")
            )
        stated = [(file, (root.findtext("filename") or "").strip())]
        image = images.get(file) or files.index.named(stated)[0]
        drawings.append(
            Drawing(file, image, {s.label for s in shapes}, shapes.copy, (height, width))
        )
    drawings.sort(key=lambda each: (each.file not in images, each.file))
    annotated = from_drawings(files, "VOC", drawings)
    return annotated and replace(annotated, roles=listed_roles(files, annotated.images, "Main"))


def is_mit_labelme(files: AnnotationFiles) -> bool:
    """It has VOC's outer tags, and others within them."""
    return files.any_begins(files.ending(".xml"), "<imagesize>")


def listed_roles(
    files: AnnotationFiles, images: Collection[str], folder: str
) -> dict[str, str | None]:
    """From lists such as ``ImageSets/Main/val.txt``. ``trainval`` yields to the others."""
    lists = [file for file in files.ending(".txt") if role_of(stem_of(file))]
    lists = [file for file in lists if folder_of(file).endswith(folder)] or lists
    entries = [
        (file, _SUFFIX.sub("", line.strip()).replace("\\", "/"))
        for file, text in files.texts(lists)
        for line in filter(str.strip, text.splitlines())
    ]
    entries.sort(key=lambda entry: stem_of(entry[0]).lower() != "trainval")
    named = zip(entries, files.index.named(entries), strict=True)
    return {
        image: role_of(stem_of(file)) for (file, _), image in named if image and image in images
    }


def _shape(element: Element) -> Shape:
    """Pixels are counted from 1, and a box holds both of its ends."""
    corners = [element.findtext(f"bndbox/{corner}") for corner in _CORNERS]
    if not (name := (element.findtext("name") or "").strip()) or None in corners:
        raise ValueError("an object lacks its name or a corner of its bndbox")
    x1, y1, x2, y2 = (_number(str(corner)) for corner in corners)
    box = (min(x1, x2) - 1, min(y1, y2) - 1, max(x1, x2), max(y1, y2))
    if outlines := list(_outlines(element)):
        shape = polygons(name, outlines)
        return shape._replace(box=box, is_region=not is_box(shape.outlines))
    return Shape(name, box)


def _outlines(element: Element) -> Iterator[np.ndarray]:
    """Roboflow and supervision add x1, y1, x2 and so on, which name pixels."""
    for polygon in element.findall("polygon"):
        numbers = [_number(each.text or "") for each in polygon if re.match(r"[xy]\d", each.tag)]
        if len(numbers) >= 6:
            yield np.array(numbers) - 0.5


def _number(text: str) -> float:
    return float(text.replace(",", "."))
