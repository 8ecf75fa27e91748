"""Pascal VOC: an XML file for each image, and lists of the splits."""

import re
from collections.abc import Iterable
from dataclasses import replace
from xml.etree import ElementTree

from orbitwise._core.dataset import Skipped
from orbitwise._core.targets import Masks
from orbitwise._io.faults import parsing
from orbitwise._io.folders.annotations import pair_up
from orbitwise._io.labels import natural_order
from orbitwise._io.options import Settings
from orbitwise._io.regions.shapes import Found, Shape, Sheet, from_sheets, texts_of
from orbitwise._io.splits import role_of
from orbitwise._io.trees import Tree, stem_of

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find_voc(tree: Tree, settings: Settings) -> Found | None:
    files = [file for file in tree.others if file.lower().endswith(".xml")]
    images = dict(pair_up(files, tree.images))
    if not images or settings.task == Masks.task:
        return None
    named, sizes = {}, {}
    for file, text in texts_of(tree, list(images), settings):
        if not text.strip():  # a failed save: the image is then named as lacking its annotation
            continue
        with parsing(tree.where(file), "Repair it, or label that image again."):
            root = ElementTree.fromstring(text.strip())
            if root.tag != "annotation":
                return None
            named[file] = [_object(each) for each in root.findall("object")]
            size = [_number(root.findtext(f"size/{side}") or "0") for side in ("height", "width")]
            sizes[file] = size[0], size[1]
    classes = sorted({name for each in named.values() for name, _ in each}, key=natural_order)
    sheets = {
        images[file]: Sheet.of(file, [Shape(classes.index(n), b) for n, b in each], sizes[file])
        for file, each in named.items()
    }
    strays = [Skipped(file, "its image is missing") for file in files if file not in images]
    found = from_sheets("VOC", sheets, classes, settings.task)
    return replace(found, roles=listed_roles(tree, sheets, "Main", settings), strays=strays)


def listed_roles(
    tree: Tree, images: Iterable[str], folder: str, settings: Settings
) -> dict[str, str]:
    """From lists such as ``ImageSets/Main/val.txt``. ``trainval`` yields to the others."""
    lists = [f for f in tree.others if f.lower().endswith(".txt") and role_of(stem_of(f))]
    lists = [f for f in lists if f"/{folder}/" in f] or lists
    roles = {}
    for file, text in texts_of(tree, lists, settings):
        for line in filter(str.strip, text.splitlines()):
            name = re.sub(r"^.*[/\\]|\.(jpe?g|png|bmp|tiff?|xml)$", "", line.strip(), flags=re.I)
            if stem_of(file).lower() != "trainval" or name not in roles:
                roles[name] = str(role_of(stem_of(file)))
    return {image: roles[stem_of(image)] for image in images if stem_of(image) in roles}


def _object(element: ElementTree.Element) -> tuple[str, list[float]]:
    corners = [element.findtext(f"bndbox/{corner}") for corner in _CORNERS]
    if not (name := (element.findtext("name") or "").strip()) or None in corners:
        raise ValueError("an object lacks its name or a corner of its bndbox")
    return name, [_number(str(corner)) for corner in corners]


def _number(text: str) -> float:
    return float(text.replace(",", "."))
