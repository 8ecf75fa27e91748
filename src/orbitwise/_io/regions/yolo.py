"""YOLO: a text file for each image, and a ``data.yaml`` that names the classes and the splits."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._io.faults import and_more, parsing
from orbitwise._io.folders.annotations import pair_up
from orbitwise._io.options import Settings
from orbitwise._io.regions.shapes import Found, Shape, Sheet, from_sheets, texts_of
from orbitwise._io.splits import role_of
from orbitwise._io.tables.cells import FileIndex
from orbitwise._io.trees import Tree, base_name, stem_of

_LINE = re.compile(r"\A\s*(#.*\s*)*\d+(\.0*)?([ \t]+-?[\d.,]+([eE][-+]?\d+)?){4,}\s*(\n|\Z)")
_NAME_LISTS = re.compile(r"_?(classes|labels|darknet)\.(txt|labels)|.*\.names", re.I)
_FIRST_WORD = re.compile(r"[\r\n][ \t]*(\d{1,9})")
_PADDING = b"\0\xef\xbb\xbf\xff\xfe"  # all that UTF-16 or a byte order mark adds to digits
_MOST_CLASSES, _MOST_SHARE = 100_000, 1.5


def find_yolo(tree: Tree, settings: Settings) -> Found | None:
    files = [file for file in tree.others if file.lower().endswith(".txt")]
    known = {
        "/labels/".join(f"/{i}".rsplit("/images/", 1)).rpartition(".")[0]: i for i in tree.images
    }
    images = {file: image for file in files if (image := known.get(f"/{file[:-4]}"))}
    files = [f for f in files if f not in images and not role_of(stem_of(f))]
    files = [file for file in files if not _NAME_LISTS.fullmatch(base_name(file))]
    images = images or dict(pair_up(files, tree.images))
    texts = {f: b.translate(None, _PADDING).decode("latin-1") for f, b in tree.read([*images])}
    if not any(map(_LINE.match, texts.values())):
        return None
    config = read_config(tree, settings) or {}
    names = _names(tree, config, settings)
    words = {file: set(_FIRST_WORD.findall(f"\n{text}")) for file, text in texts.items()}
    number = {word: int(word) for word in set().union(*words.values())}
    names = names or list(map(str, range(min(max(number.values()) + 1, _MOST_CLASSES))))
    parse = partial(_shapes, len(names), "kpt_shape" in config)
    sheets = {
        images[file]: Sheet(file, [number[w] for w in words[file]], partial(parse, text), (1, 1))
        for file, text in texts.items()
    }
    # By the format's own rule an image without a file is background, if its neighbours have files.
    folders = {image.rpartition("/")[0] for image in sheets}
    bare = [i for i in tree.images if i not in sheets and i.rpartition("/")[0] in folders]
    sheets |= {image: Sheet(image) for image in bare}
    found = from_sheets("YOLO", sheets, names, settings.task)
    notes = [f"no label file, so no objects: {i}{and_more(len(bare) - 1)}" for i in bare[:1]]
    homes = {file.rpartition("/")[0] for file in images} - {""}
    lost = [f for f in files if f not in images and f.rpartition("/")[0] in homes]
    return replace(
        found,
        roles=dict(_roles(tree, config, settings)),
        strays=[Skipped(file, "its image is missing") for file in lost],
        notes=(*found.notes, *notes),
    )


def read_config(tree: Tree, settings: Settings) -> Mapping[str, Any] | None:
    """The topmost YAML file that names classes."""
    import yaml

    files = sorted((f for f in tree.others if f.lower().endswith((".yaml", ".yml"))), key=len)
    texts = dict(texts_of(tree, files, settings))
    for file in (file for file in files if re.search(r"^\W{0,2}names\W*:", texts[file], re.M)):
        with parsing(tree.where(file), "Repair its YAML."):
            # As text, so that classes such as "no" and 007 keep their names.
            return dict(yaml.load(texts[file].expandtabs(2), yaml.BaseLoader))
    return None


def _names(tree: Tree, config: Mapping[str, Any], settings: Settings) -> list[str]:
    names = config.get("names")
    if isinstance(names, Mapping):
        count = max((int(key) for key in names if key.isdecimal()), default=-1) + 1
        return [str(names.get(str(i), i)) for i in range(min(count, _MOST_CLASSES))]
    if isinstance(names, list):
        return list(map(str, names))
    lists = [file for file in tree.others if _NAME_LISTS.fullmatch(base_name(file))]
    lines = (line for _, text in texts_of(tree, lists[:1], settings) for line in text.splitlines())
    return list(filter(None, map(str.strip, lines)))


def _shapes(classes: int, has_points: bool, text: str) -> Iterator[Shape]:
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.partition("#")[0].replace(",", ".").split()):
            continue
        try:
            label, *values = map(float, words)
            x, y, width, height = values[:4]
        except ValueError:
            raise Error(f"line {number} is not a class number, and then x, y, w and h") from None
        is_box = has_points or len(values) in (4, 5)  # the fifth is a prediction's confidence
        if not (label.is_integer() and 0 <= label < classes):
            raise Error(f"line {number} has the class {label:g}, and there are {classes} names")
        if (min(x, y) if is_box else min(values)) > _MOST_SHARE:
            raise Error(f"line {number} is in pixels, and not in shares of the image's sides")
        if is_box:
            yield Shape(int(label), [x - width / 2, y - height / 2, x + width / 2, y + height / 2])
        else:
            outline = np.reshape(values[: len(values) // 2 * 2], (-1, 2))
            yield Shape(int(label), [*outline.min(0), *outline.max(0)], [outline])


def _roles(tree: Tree, config: Mapping[str, Any], settings: Settings) -> Iterator[tuple[str, str]]:
    """Training comes last, so that it wins where both name one folder."""
    index = FileIndex(tree.images)
    for key in ("test", "val", "train"):
        entries, role = config.get(key) or [], str(role_of(key))
        for entry in entries if isinstance(entries, list) else [entries]:
            name = base_name(str(entry))
            lists = [f for f in tree.others if f.endswith(name) and base_name(f) == name]
            for _, text in texts_of(tree, lists[:1], settings):
                places = (index.find(line.strip())[0] for line in text.splitlines())
                yield from ((tree.images[place], role) for found in places for place in found)
            yield from ((image, role) for image in _below(str(entry), tree.images))


def _below(path: str, images: Sequence[str]) -> list[str]:
    """The path may start on another machine, so as much of its end is used as fits."""
    parts = [part for part in re.split(r"[/\\]", path) if part.strip(".")]
    for start in range(max(1, len(parts) - 1)):
        folder = f"/{'/'.join(parts[start:])}/"
        if found := [image for image in images if folder in f"/{image}"]:
            return found
    return []
