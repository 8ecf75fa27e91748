"""CVAT's own XML, for images or for video: one file for a task or a project."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from orbitwise._io.faults import parsing
from orbitwise._io.images.planes import Size
from orbitwise._io.regions.drawings import from_drawings, left_out
from orbitwise._io.regions.files import Annotated, AnnotationFiles
from orbitwise._io.regions.shapes import (
    Drawing,
    Shape,
    ellipse,
    from_runs,
    pasted,
    polygons,
    rectangle,
    require_size,
)
from orbitwise._io.splits import role_in
from orbitwise._io.trees import stem_of

START = r"<annotations[\s>]"
_AREAS = ("box", "polygon", "ellipse", "mask")


def read_cvat(files: AnnotationFiles) -> Annotated | None:
    classes: list[str] = []
    drawings, others = [], Counter[str]()
    for file, root in files.documents(files.for_the_set(".xml", START)):
        with parsing(files.tree.where(file), "Export it again as CVAT for images."):
            images = root.findall("image") or _frames(root, files.tree.images)
            paths = [f"{each.get('subset', '.')}/{each.attrib['name']}" for each in images]
            found = files.index.named(((file, path) for path in paths), stem_of(file))
            for image, match in zip(images, found, strict=True):
                areas = [each for each in image if each.tag in _AREAS and each.get("label")]
                others.update(each.tag for each in image if each not in areas)
                size = float(image.get("height", 0)), float(image.get("width", 0))
                labels = {each.attrib["label"] for each in areas}
                role = role_in(
                    image.get("subset") or root.findtext("meta/*/subset") or stem_of(file)
                )
                name, parse = f"{file}: {image.attrib['name']}", partial(_shapes, areas, size)
                drawings.append(Drawing(name, match, labels, parse, size, role))
        for label in root.iterfind("meta/*/labels/label"):
            if label.findtext("type") in (None, "any", "rectangle", "bbox", *_AREAS):
                classes += filter(None, [label.findtext("name")])
    return from_drawings(files, "CVAT", drawings, classes, notes=left_out(others))


def _frames(root: Element, images: Sequence[str]) -> list[Element]:
    """A video's tracks, cut into images. CVAT writes a track's shape for every frame."""
    shapes = defaultdict(list)
    for track in root.iterfind("track"):
        for shape in track:
            if shape.get("outside") != "1":
                shape.set("label", track.get("label", ""))
                shapes[track.get("subset", "."), int(shape.attrib["frame"])].append(shape)
    if len(subsets := {subset for subset, _ in shapes}) == 1:  # a frame in no track is empty
        for found in filter(None, (re.fullmatch(r"frame_(\d+)", stem_of(i)) for i in images)):
            shapes.setdefault((min(subsets), int(found[1])), [])
    size = {s: root.findtext(f"meta//original_size/{s}", "0") for s in ("height", "width")}
    frames = []
    for (subset, number), own in shapes.items():
        frames.append(Element("image", size, name=f"frame_{number:06}", subset=subset))
        frames[-1].extend(own)
    return frames


def _shapes(elements: Sequence[Element], size: tuple[float, float]) -> Iterator[Shape]:
    for element in elements:
        label, degrees = element.attrib["label"], float(element.get("rotation", 0))
        if element.tag == "mask":
            shape = Shape(label, None, pixels=partial(_mask, element, size))
        elif element.tag == "box":
            corners = _numbers(element, "xtl", "ytl", "xbr", "ybr")
            shape = polygons(label, [rectangle(corners, degrees)])
        elif element.tag == "ellipse":
            centre, radii = _numbers(element, "cx", "cy"), _numbers(element, "rx", "ry")
            shape = polygons(label, [ellipse(centre, radii, degrees)])
        else:
            shape = polygons(label, [re.split("[,;]", element.attrib["points"])])
        yield shape._replace(is_region=element.tag != "box", layer=float(element.get("z_order", 0)))


def _numbers(element: Element, *names: str) -> list[float]:
    return [float(element.attrib[name]) for name in names]


def _mask(element: Element, stated: tuple[float, float], size: Size) -> np.ndarray:
    """Runs go along the rows of the mask's own box."""
    require_size(stated if all(stated) else size, size)
    with parsing("a mask"):
        left, top, height, width = map(int, _numbers(element, "left", "top", "height", "width"))
        if height > size[0] + 1 or width > size[1] + 1:
            require_size((height, width), size)
        lengths = list(map(int, element.attrib["rle"].split(",")))
        return pasted(from_runs(lengths, height * width).reshape(height, width), left, top, size)
