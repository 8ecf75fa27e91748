"""Images of masks: class numbers, palettes, 0 and 255, or colours."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch
from PIL import Image

from orbitwise._core.dataset import Rows, Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import IGNORE, Boxes, Masks
from orbitwise._io.faults import reason
from orbitwise._io.folders.annotations import without_masks
from orbitwise._io.images.pictures import strict_and_quiet
from orbitwise._io.images.planes import upright
from orbitwise._io.options import Limits, Settings
from orbitwise._io.regions.shapes import Found, texts_of
from orbitwise._io.regions.voc import listed_roles
from orbitwise._io.targets.annotations import Annotations, Decoded, TargetRequest
from orbitwise._io.targets.masks import BINARY, distinct, nearest, number_classes, other_size
from orbitwise._io.trees import Content, Tree, base_name, open_content

_NAME_LISTS = re.compile(r"_?(class(es|_?names|_dict)|label(s|_?map|_colou?rs))\.(txt|csv)", re.I)
_COLOUR = re.compile(r"(\d{1,3})[,\s]+(\d{1,3})[,\s]+(\d{1,3})")
_PREFERRED = (r"trainids", r"labelids|class", r"^(?!.*(object|instance|colou?r|vis))")
_IS_COLOUR = 1 << 24  # sets a colour apart from a grey level
_VOC_OUTLINE = _IS_COLOUR | 0xE0E0C0
_FORMATS = ("PNG", "TIFF", "BMP", "GIF", "JPEG", "WEBP", "PPM")
_MOST_LEVELS, _EDGE = 16, 32


def find_masks(
    tree: Tree, settings: Settings, pairs: Mapping[str, str | None] | None = None
) -> Found | None:
    """``pairs`` gives each mask its image, if that is known."""
    pairs = without_masks(tree, settings.limits)[1] if pairs is None else pairs
    if settings.task == Boxes.task or not any(pairs.values()):
        return None
    every = defaultdict(list)
    for mask, image in pairs.items():
        every[image].append(mask)
    strays = [Skipped(mask, "its image is missing") for mask in every.pop(None, ())]
    masks = {str(image): _of_one_kind(files) for image, files in every.items()}
    names, colours = _class_names(tree, settings)

    def listed(images: Sequence[str]) -> Annotations:
        return _list(tree, [masks[image] for image in images], names, colours, settings.limits)

    files = {image: own[0] for image, own in masks.items()}
    roles = listed_roles(tree, masks, "Segmentation", settings)
    return Found("mask", Masks.task, files, listed, roles, strays)


def _of_one_kind(files: Sequence[str]) -> list[str]:
    """Sets come with masks of classes, of instances and for show. Several of one kind are parts."""
    for pattern in _PREFERRED:
        files = [file for file in files if re.search(pattern, file, re.I)] or files
    return [file for file in files if file.rpartition("/")[0] == files[0].rpartition("/")[0]]


def _class_names(tree: Tree, settings: Settings) -> tuple[list[str] | None, dict[int, str]]:
    """From a list with a class on each line, and perhaps its colour or its number."""
    lists = [file for file in tree.others if _NAME_LISTS.fullmatch(base_name(file))]
    names, colours = [], {}
    for _, text in texts_of(tree, lists[:1], settings):
        lines = [line for line in map(str.strip, text.splitlines()) if line[:1] not in ("", "#")]
        is_table = any(re.search(r"\d", line) for line in lines[1:]) and "," in lines[0]
        for line in lines[is_table and not re.search(r"\d", lines[0]) :]:
            names.append(re.sub(r"^\d+[,:;\s]+", "", _COLOUR.sub("", line)).strip(' \t,:;"'))
            if colour := _COLOUR.search(line):
                red, green, blue = map(int, colour.groups())
                colours[_IS_COLOUR | red << 16 | green << 8 | blue] = names[-1]
    return [name for name in names if name != "__ignore__"] or None, colours


def _list(
    tree: Tree,
    files: Sequence[Sequence[str]],
    names: Sequence[str] | None,
    colours: Mapping[int, str],
    limits: Limits,
) -> Annotations:
    def decoded(rows: Rows) -> Iterator[tuple[int, str, np.ndarray | Error]]:
        parts = [(place, file) for place, row in enumerate(rows) for file in files[row]]
        with strict_and_quiet():
            for at, content in tree.fetch([file for _, file in parts]):
                values = content if isinstance(content, Error) else _values(content, limits)
                yield *parts[at], values

    def holds(rows: Rows) -> list[np.ndarray]:
        found = {p: distinct([v]) for p, _, v in decoded(rows) if not isinstance(v, Error)}
        return [found.get(place, np.zeros(0)) for place in range(len(rows))]

    def read(asked: TargetRequest) -> Decoded:
        values, failed = np.zeros((len(asked.rows), *asked.size), np.int32), {}
        for place, file, mask in decoded(asked.rows):
            frame = asked.frames[place]
            if isinstance(mask, np.ndarray) and mask.shape != frame.size and frame.orientation > 4:
                mask = upright(mask, frame.orientation)  # it was drawn on the image as stored
            if isinstance(mask, np.ndarray) and mask.shape == frame.size:
                values[place] = np.maximum(values[place], nearest(mask, asked.size))
            else:
                why = str(mask) if isinstance(mask, Error) else other_size(mask.shape, frame.size)
                failed[place] = Skipped(file, why)
        values = np.delete(values, list(failed), 0)
        if values.max(initial=0) >= _IS_COLOUR:
            indices, classes, notes = _by_colour(values, colours, tree.name)
        else:
            indices, classes, notes = number_classes(values, names, asked.like, tree.name)
        return Decoded(Masks(torch.from_numpy(indices)), classes, notes, failed=failed)

    return Annotations(task=Masks.task, read=read, holds=holds)


def _values(content: Content, limits: Limits) -> np.ndarray | Error:
    """H×W: a palette's indices, grey levels, or colours with ``_IS_COLOUR``."""
    try:
        with open_content(content) as file, Image.open(file, formats=_FORMATS) as image:
            limits.check_pixels(image.width * image.height)
            is_lossy = image.format == "JPEG"
            values = np.asarray(image.convert("L") if image.mode == "1" else image).astype(np.int32)
    except Exception as fault:  # on damaged bytes, decoders raise nearly every exception
        return Error(reason(fault))
    if values.ndim == 3 and values.shape[2] in (2, 4):  # what is transparent is background
        values, alpha = values[..., :-1], values[..., -1:]
        values = values * (alpha > 0) if values.any() or alpha.all() else alpha
    if values.ndim == 3 and (np.ptp(values, axis=2) <= _EDGE * is_lossy).all():
        values = values[..., 0]
    if values.ndim == 3:
        return np.asarray(values @ [1 << 16, 1 << 8, 1], np.int64) | _IS_COLOUR
    at_the_ends = ((values < _EDGE) | ((values > 255 - _EDGE) & (values <= 255))).mean() > 0.8
    is_soft = is_lossy or np.count_nonzero(distinct([values]) >= _EDGE) > _MOST_LEVELS
    return (values > 127) * 255 if is_soft and at_the_ends else values  # smoothed black and white


def _by_colour(
    values: np.ndarray, colours: Mapping[int, str], where: str
) -> tuple[np.ndarray, tuple[str, ...], tuple[str, ...]]:
    values = np.where(values < _IS_COLOUR, values * 0x010101 | _IS_COLOUR, values)
    found = distinct(values).tolist()
    named = colours or {c: f"#{c ^ _IS_COLOUR:06x}" for c in found if c != _VOC_OUTLINE}
    if len(named) > IGNORE:
        raise Error(
            f"{where}: the masks have {len(named):,} colours, so they were smoothed or compressed. "
            "Save them as PNG, resize them by nearest neighbours, "
            "or list the colours in labelmap.txt."
        )
    classes = tuple(dict.fromkeys(BINARY[0] if n == "#000000" else n for n in named.values()))
    number = dict(zip(dict.fromkeys(named.values()), range(len(classes)), strict=True))
    table = np.array([number.get(named.get(c, ""), IGNORE) for c in found], np.uint8)
    return table[np.searchsorted(found, values)], classes, ("each colour in the masks is a class",)
