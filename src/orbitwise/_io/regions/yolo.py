"""YOLO: a text file for each image, with a line for each object, in shares of the image's sides."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import Masks
from orbitwise._io.faults import and_more
from orbitwise._io.folders.pairing import folder_of
from orbitwise._io.regions.data_yaml import DataYaml, SplitFinder, beside_images, find_data_yaml
from orbitwise._io.regions.drawings import from_drawings
from orbitwise._io.regions.files import Annotated, AnnotationFiles, orphans
from orbitwise._io.regions.mask_files import MaskFile, from_mask_files
from orbitwise._io.regions.shapes import SHARES, Drawing, Shape, Skeleton, is_box, polygons
from orbitwise._io.regions.voc import listed_roles
from orbitwise._io.splits import TRAIN, role_of
from orbitwise._io.targets.boxes import MOST_LISTED
from orbitwise._io.targets.label_maps import LabelMap
from orbitwise._io.trees import base_name, stem_of

_LINE = re.compile(
    r"(?m)(^|\r)[ \t]*\d+(\.\d*(e\+00)?)?([ \t]+-?[\d.,]+([eE][-+]?\d+)?){4,}[ \t]*(\r|#|$)"
)
_NAME_LISTS = re.compile(r"_?(classes|labels|darknet)\.(txt|labels)|.*\.names", re.I)
_FIRST_WORD = re.compile(r"[\r\n][ \t]*([\d.][^\s#]*)")
_PADDING = b"\0\x1a\xef\xbb\xbf\xff\xfe"  # all that UTF-16 or a byte order mark adds to digits
_DECIMAL_COMMAS = bytes.maketrans(b",", b".")
_MOST_SHARE, _LOOKED_AT = 1.5, 200

PointsShape = tuple[int, int] | None
"""How many keypoints follow the box on each line, and how many numbers each has."""


def read_yolo(files: AnnotationFiles, *, is_given: bool = False) -> Annotated | None:
    """``is_given`` says that the user named the ``data.yaml``, and not its folder."""
    roles: Mapping[str, str | None] = {}
    notes: list[str] = []
    if config := find_data_yaml(files):
        finder = SplitFinder(files, config, is_given=is_given)
        roles, notes = finder.roles()
        files.tree = finder.tree
    elif not files.ending(".txt"):
        return None
    if TRAIN not in roles.values():
        roles = {}
    labels, lost = _label_files(files, [*roles] or files.tree.images)
    if config and (masks := _semantic(files, config, roles, has_labels=bool(labels))):
        return replace(masks, notes=(*masks.notes, *notes))
    texts = {
        file: content.translate(_DECIMAL_COMMAS, _PADDING).decode("latin-1")
        for file, content in files.tree.read([*dict.fromkeys(labels.values())])
    }
    if not any(map(_LINE.search, texts.values())):
        return None
    words = {file: set(_FIRST_WORD.findall(f"\n{text}")) for file, text in texts.items()}
    declared, name_of = _classes(files, config, set().union(*words.values()))
    if not name_of:
        raise Error(
            f"{files.tree.name}: no label file uses one of the {len(declared)} classes that are "
            "named. YOLO counts them from 0."
        )
    skeleton, width = _skeleton(config, texts.values())
    parse = partial(_shapes, name_of, skeleton and (len(skeleton.names), width))
    unnamed = [image for image in files.tree.images if roles and image not in roles]
    skipped = [*orphans(lost), *(Skipped(image, "in none of the splits") for image in unnamed)]
    roles = roles or listed_roles(files, set(files.tree.images), "")
    drawings = [
        Drawing(
            file,
            image,
            [name_of[word] for word in words[file] if word in name_of],
            partial(parse, texts[file]),
            SHARES,
            roles.get(image),
        )
        for image, file in labels.items()
    ]
    # An image without a file is background, unless nothing in its split or folder is labelled.
    homes = {roles.get(image) or folder_of(image) for image in labels}
    bare = [i for i in files.tree.images if i not in labels]
    bare = [image for image in bare if (roles.get(image) or folder_of(image)) in homes]
    drawings += [Drawing(image, image, role=roles.get(image)) for image in bare]
    notes += [f"no label file, so no objects: {i}{and_more(len(bare) - 1)}" for i in bare[:1]]
    return from_drawings(
        files, "YOLO", drawings, declared, skipped=skipped, notes=notes, skeleton=skeleton
    )


def _label_files(files: AnnotationFiles, images: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Each image's file, and the orphans that lie among those."""
    found = {f"{file[:-4]}.txt": file for file in files.ending(".txt")}
    labels = {i: file for i in images if (file := found.get(_beside(i, "labels", "txt")))}
    rest = set(found.values()) - set(labels.values())
    rest -= {f for f in rest if role_of(stem_of(f)) or _NAME_LISTS.fullmatch(base_name(f))}
    if rest and len(labels) < len(images):  # Darknet and labelling tools keep them elsewhere
        taken, wanted = set(map(folder_of, labels)), set(images)
        for file, image in files.index.one_each(sorted(rest)).items():
            if image in wanted and folder_of(image) not in taken:
                labels.setdefault(image, file)
    homes = set(map(folder_of, labels.values()))
    rest -= {*labels.values(), *(_beside(i, "labels", "txt") for i in files.tree.images if rest)}
    return labels, sorted(file for file in rest if folder_of(file) in homes)


def _beside(image: str, folder: str, suffix: str) -> str:
    return f"{beside_images(image, folder).rpartition('.')[0]}.{suffix}"


def _semantic(
    files: AnnotationFiles, config: DataYaml, roles: Mapping[str, str | None], *, has_labels: bool
) -> Annotated | None:
    """Ultralytics' masks of class numbers, which mirror the images in ``masks_dir``."""
    folder, task = config.get("masks_dir"), files.settings.task
    if task not in (None, Masks.task) or (has_labels and not folder and task != Masks.task):
        return None
    known = {*files.tree.images, *(entry.file for entry in files.tree.skipped)}
    beside = {image: _beside(image, str(folder or "masks"), "png") for image in roles}
    masks = {i: [MaskFile(file)] for i, file in beside.items() if file in known and file != i}
    if not masks:
        return None
    label_map = LabelMap(config.file, tuple(config.names.values()))
    if isinstance(mapping := config.get("label_mapping"), dict):
        names = {str(number): name for number, name in config.names.items()}
        stored = zip(config.numbers("label_mapping"), mapping.values(), strict=True)
        values = {**config.names, **{value: names.get(str(to)) for value, to in stored}}
        label_map = replace(label_map, values=values)
    skipped = [Skipped(own[0].file, "a mask") for own in masks.values()]
    return replace(from_mask_files(files, masks, skipped, label_map), roles=roles)


def _classes(
    files: AnnotationFiles, config: DataYaml | None, words: set[str]
) -> tuple[list[str], dict[str, str]]:
    """The classes in their order, and the class that each first word of a line stands for."""
    numbers = {word: number for word in words if (number := _whole(word)) is not None}
    names, counts = (config.names, config.numbers("nc")) if config else ({}, [])
    if not names:
        lists = [file for file in files.tree.others if _NAME_LISTS.fullmatch(base_name(file))]
        lines = (line for _, text in files.texts(lists[:1]) for line in text.splitlines())
        names = dict(enumerate(filter(None, map(str.strip, lines))))
    count = counts[0] if counts and not names else max(names or numbers.values(), default=-1) + 1
    unnamed = "class_{}" if counts else "{}"
    # Numbers that nothing uses keep the others in their places, unless they are many.
    kept = range(count) if count <= MOST_LISTED else sorted({*names, *numbers.values()})
    names = {i: names.get(i, unnamed.format(i)) for i in kept if i < count}
    return [*names.values()], {word: names[i] for word, i in numbers.items() if i in names}


def _whole(word: str) -> int | None:
    try:
        return int(float(word)) if float(word).is_integer() else None
    except ValueError:
        return None


def _skeleton(config: DataYaml | None, texts: Iterable[str]) -> tuple[Skeleton | None, int]:
    """Also how many numbers each point has. Without ``kpt_shape``, the lines themselves tell."""
    if not (config and (shape := config.numbers("kpt_shape"))):
        with suppress(ValueError):
            lines = (line for text in islice(texts, _LOOKED_AT) for line in text.splitlines())
            ends = [[*map(float, line.split()[5:])] for line in lines if line.strip()]
            if len(set(map(len, ends))) == 1 and ends[0] and all(map(_has_visibility, ends)):
                return Skeleton(tuple(map(str, range(len(ends[0]) // 3)))), 3
        return None, 0
    if len(shape) != 2 or not 0 < shape[0] <= MOST_LISTED or shape[1] not in (2, 3):
        raise Error(f"{config.where}: kpt_shape is no count of points and 2 or 3. Repair it.")
    names = config.get("kpt_names")  # a list for each class
    names = next(iter(names.values()), None) if isinstance(names, dict) else names
    names = names if isinstance(names, list) and len(names) == shape[0] else range(shape[0])
    flip_idx = config.numbers("flip_idx") or None
    return Skeleton(tuple(map(str, names)), config.file, flip_idx), shape[1]


def _shapes(name_of: Mapping[str, str], keypoints: PointsShape, text: str) -> Iterator[Shape]:
    """A line that is there twice counts once, as in Ultralytics."""
    lines = text.splitlines()
    for line in dict.fromkeys(lines):
        if words := line.partition("#")[0].split():
            try:
                yield _shape(name_of, keypoints, words)
            except Error as fault:
                raise Error(f"line {lines.index(line) + 1} {fault}") from None


def _shape(name_of: Mapping[str, str], keypoints: PointsShape, words: list[str]) -> Shape:
    try:
        x, y, width, height, *rest = map(float, words[1:])
    except ValueError:
        raise Error("is not a class number, and then x, y, w and h") from None
    if (label := name_of.get(words[0])) is None:
        raise Error(f"has the class {words[0][:20]}, which is not among the classes' numbers")
    if x > _MOST_SHARE and y > _MOST_SHARE:
        raise Error("is in pixels, and not in shares of the image's sides")
    box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    if len(rest) < 2:  # a prediction ends in its confidence
        return Shape(label, box)
    if keypoints:
        if len(rest) != keypoints[0] * keypoints[1]:
            raise Error(f"has {len(rest)} numbers after its box, and not {keypoints[0]} keypoints")
        points = np.reshape(rest, keypoints)
        # Without a visibility, a point that is not labelled is negative, or zero in both.
        marks = points[:, 2] if keypoints[1] == 3 else 2 * ((points >= 0).all(1) & points.any(1))
        return Shape(label, box, points=np.c_[points[:, :2], marks])
    shape = polygons(label, [[x, y, width, height, *rest[: len(rest) // 2 * 2]]])
    return shape._replace(is_region=not is_box(shape.outlines))


def _has_visibility(values: Sequence[float]) -> bool:
    marks = set(values[2::3])
    return len(values) % 3 == 0 and marks <= {0, 1, 2} and (2 in marks or len(values) % 2 == 1)
