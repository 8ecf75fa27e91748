"""Masks in files of their own: one for each image, or one for each class or object in it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np
from PIL import Image, ImageSequence

from orbitwise._core.dataset import Rows, Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import Masks
from orbitwise._io.faults import Unsupported, parsing, reason
from orbitwise._io.folders.pairing import Pair, folder_of
from orbitwise._io.images.pictures import strict_and_quiet
from orbitwise._io.images.planes import Admit
from orbitwise._io.images.tiffs import TIFF_MAGIC, read_tiff
from orbitwise._io.labels import natural_order
from orbitwise._io.listing import DOUBLE
from orbitwise._io.options import Settings
from orbitwise._io.regions.files import Annotated, AnnotationFiles, orphans
from orbitwise._io.regions.voc import listed_roles
from orbitwise._io.splits import role_in, role_of
from orbitwise._io.targets.annotations import Annotations
from orbitwise._io.targets.label_maps import (
    BACKGROUND,
    LabelMap,
    is_background,
    label_map_from_json,
    parse_label_map,
)
from orbitwise._io.targets.mask_coding import StoredMask
from orbitwise._io.targets.mask_values import merged
from orbitwise._io.targets.masks import MaskSet
from orbitwise._io.trees import Content, base_name, open_content, stem_of
from orbitwise._samples.summary import Guess

_LABEL_MAPS = re.compile(
    r"_?(class(es|_?names|_dict|_?map)|label(s|_?map|_?names|_colou?rs)|id2label|dataset_meta)"
    r"\.(txt|csv|json)",
    re.I,
)
_FOR_SHOW = re.compile(r"visuali[sz]ation|[_/]vi[sz][_./]|overlay|preview", re.I)
# Sets come with masks of classes, of instances and in colour.
_PREFERRED = (
    "trainids",
    r"^(?!.*(segmentationobject|instance|colou?r))",
    "labelids|segmentationclass",
)
_ADE20K = re.compile(r"_atr\.txt$|/instance_\d+_ADE_")
_FORMATS = ("PNG", "TIFF", "BMP", "GIF", "JPEG", "WEBP", "PPM")
_CLASSES, _OBJECTS = "SegmentationClass", "SegmentationObject"  # VOC's folders
_LOOKED_AT = 4  # files of each kind

Kind = tuple[str, str]
"""What sets masks apart from their images: the words of their folder, and their names' pattern."""


class MaskFile(NamedTuple):
    file: str
    label: str | None = None
    """The one class that it shows, if there is a file for each."""


def read_masks(files: AnnotationFiles, pairs: Mapping[str, Pair | None]) -> Annotated | None:
    """``pairs`` has each mask, with its image if it has one."""
    pairs = {file: pair for file, pair in pairs.items() if not _FOR_SHOW.search(file)}
    if not any(pairs.values()):
        return None
    if any(file.endswith("_seg.png") for file in pairs) and (parts := _ade20k_file(files, pairs)):
        raise Unsupported.of(f"{files.tree.where(parts)} is ADE20K's full annotation")
    kinds, strays = _kinds([pair for pair in pairs.values() if pair])
    skipped = orphans(sorted([*strays, *(file for file, pair in pairs.items() if not pair)]))
    wanted = list(kinds)
    for pattern in _PREFERRED:
        wanted = [kind for kind in wanted if re.search(pattern, " ".join(kind), re.I)] or wanted
    labels = _labels(files, {kind: kinds[kind] for kind in wanted})
    masks: dict[str, list[MaskFile]] = {}
    for kind in wanted:
        taken = set() if labels else set(masks)
        for pair in kinds[kind]:
            if pair.image in taken:
                skipped.append(Skipped(pair.label, f"{DOUBLE}: {masks[pair.image][0].file}"))
            else:
                masks.setdefault(pair.image, []).append(MaskFile(pair.label, labels.get(kind)))
    if labels:
        text = f"a mask file for each of {len(labels)} classes; the smaller lies on top of overlaps"
        files.notes.append(Guess(text, "--mask-values instances"))
    elif unused := [kinds[k][0].label for k in kinds if k not in wanted and k[0] != _OBJECTS]:
        text = f"masks such as {kinds[wanted[0]][0].label} read, and not such as {unused[0]}"
        files.notes.append(Guess(text, "--labels"))
    label_map = replace(_label_map(files), is_voc=any(_CLASSES in kind[0] for kind in wanted))
    annotated = from_mask_files(files, masks, skipped, label_map)
    roles = {image: role_in(folder_of(own[0].file)) for image, own in masks.items()}
    roles = {image: role for image, role in roles.items() if not role_in(folder_of(image))}
    return replace(annotated, roles=roles | listed_roles(files, masks, "Segmentation"))


def from_mask_files(
    files: AnnotationFiles,
    masks: Mapping[str, Sequence[MaskFile]],
    skipped: Sequence[Skipped] = (),
    label_map: LabelMap | None = None,
) -> Annotated:
    tree, images = files.tree, sorted(masks)
    label_map = label_map or _label_map(files)
    if labels := {mask.label for own in masks.values() for mask in own if mask.label}:
        listed = [name for name in label_map.names if name in labels]
        background = next(filter(is_background, labels), BACKGROUND)
        names = tuple(dict.fromkeys([background, *listed, *sorted(labels, key=natural_order)]))
        label_map = LabelMap(tree.name, names, dict(enumerate(names)))
    number = {name: place for place, name in enumerate(label_map.names)}

    def load(rows: Rows) -> Iterator[tuple[int, str, StoredMask | Error]]:
        own = [masks[images[row]] for row in rows]
        asked = [(place, mask) for place, each in enumerate(own) for mask in each]
        waiting: dict[int, dict[MaskFile, StoredMask | Error]] = defaultdict(dict)
        for at, content in tree.fetch([mask.file for _, mask in asked]):
            place, mask = asked[at]
            waiting[place][mask] = _stored(mask.file, content, files.settings)
            if len(waiting[place]) == len(own[place]):
                yield place, *_joined(waiting.pop(place), number)

    every = MaskSet(len(images), load, label_map, tree.name)
    rows = {image: row for row, image in enumerate(images)}

    def listed_masks(chosen: Sequence[str]) -> Annotations:
        return every.annotations(np.array([rows[image] for image in chosen]))

    return Annotated("mask", Masks.task, masks, listed_masks, {}, skipped, tuple(files.notes))


def _ade20k_file(files: AnnotationFiles, masks: Iterable[str]) -> str | None:
    """Its colours mix each object's class with its number."""
    return next(filter(_ADE20K.search, (*files.tree.others, *files.tree.images, *masks)), None)


def _kinds(pairs: Sequence[Pair]) -> tuple[dict[Kind, list[Pair]], list[str]]:
    """The masks by their kinds, the commonest first; and those that are only named nearly so."""
    named = defaultdict(list)
    for pair in pairs:
        shared = {*folder_of(pair.image).split("/"), stem_of(pair.image)}
        parts = (part for part in folder_of(pair.label).split("/") if part not in shared)
        words = (word for part in parts for word in re.split("[_-]|(?=annot)", part))
        named[" ".join(w for w in words if w and not role_of(w)), pair.pattern].append(pair)
    # Files that end in a number are parts of one mask, unless every image has the same numbers.
    images = len({pair.image for pair in pairs})
    wholes = {kind: (kind[0], re.sub(r"(?<!class)[_ -]\d+$", "", kind[1])) for kind in named}
    in_parts = {
        whole for kind, whole in wholes.items() if len(named[kind]) < images or whole in named
    }
    in_parts -= {kind for kind in named if kind[1] == "*"}
    kinds: dict[Kind, list[Pair]] = defaultdict(list)
    for kind, whole in wholes.items():
        kinds[whole if whole in in_parts else kind] += named[kind]
    strays = []
    for kind, own in list(kinds.items()):
        if any(_is_near(kind, other) and 2 * len(own) < len(kinds[other]) for other in kinds):
            strays += [pair.label for pair in kinds.pop(kind)]
    return dict(sorted(kinds.items(), key=lambda entry: (-len(entry[1]), entry[0]))), strays


def _is_near(kind: Kind, other: Kind) -> bool:
    """Whether its pattern only adds words to the other's."""
    words, others = (set(re.findall(r"[^\W_]+", each[1])) for each in (kind, other))
    return kind[0] == other[0] and words > others


def _labels(files: AnnotationFiles, kinds: Mapping[Kind, Sequence[Pair]]) -> dict[Kind, str]:
    """If there are several kinds, each only on or off: their classes, by the words that differ."""
    if len(kinds) < 2:
        return {}
    tried = [pair.label for own in kinds.values() for pair in own[:: len(own) // _LOOKED_AT + 1]]
    for at, content in files.tree.fetch(tried):
        mask = _stored(tried[at], content, files.settings)
        if isinstance(mask, StoredMask) and not _is_on_or_off(mask):
            return {}
    words = {kind: re.findall(r"[^\W_]+", " ".join(kind)) for kind in kinds}
    everywhere = set.intersection(*map(set, words.values()))
    labels = {}
    for kind, own in kinds.items():
        telling = [word for word in words[kind] if word not in everywhere]
        spelled = re.search(r"[\W_]*".join(telling), own[0].label, re.I) if telling else None
        labels[kind] = spelled[0] if spelled else " ".join(telling or words[kind])
    # Folders such as batch1 and batch2, with no image in both, are no classes.
    overlap = max(Counter(pair.image for own in kinds.values() for pair in own).values()) > 1
    return labels if overlap or not any(re.search(r"\d", name) for name in labels.values()) else {}


def _is_on_or_off(mask: StoredMask) -> bool:
    """Blended edges may lie between the two."""
    levels = _levels(mask)
    top = int(levels.max())
    if top < 128:
        return bool(((levels == 0) | (levels == top)).all())
    is_between = (levels > top // 8) & (levels < top - top // 8)
    fills_areas = is_between[1:, 1:] & (levels[1:, 1:] == levels[:-1, :-1])
    fills_areas &= (levels[1:, 1:] == levels[:-1, 1:]) & (levels[1:, 1:] == levels[1:, :-1])
    return bool(fills_areas.sum() <= is_between.sum() / 10)


def _levels(mask: StoredMask) -> np.ndarray:
    return np.asarray(mask.values if mask.values.ndim == 2 else mask.values.max(-1))


def _joined(
    parts: Mapping[MaskFile, StoredMask | Error], number: Mapping[str, int]
) -> tuple[str, StoredMask | Error]:
    """One image's mask, with the file that stands for it or is at fault."""
    masks = {part: mask for part, mask in parts.items() if isinstance(mask, StoredMask)}
    for part, mask in parts.items():
        if isinstance(mask, Error):
            return part.file, mask
        if len(parts) > 1 and _levels(mask).shape != _levels(next(iter(masks.values()))).shape:
            return part.file, Error("it differs in size from its image's other masks")
    first, mask = next(iter(masks.items()))
    if first.label is None:
        planes = [each.values for each in masks.values()]
        planes = planes if len({p.shape for p in planes}) == 1 else [*map(_levels, masks.values())]
        return first.file, replace(mask, values=np.max(planes, 0)) if len(masks) > 1 else mask
    layers: dict[int, np.ndarray] = {}
    for part, levels in zip(masks, map(_levels, masks.values()), strict=True):
        is_on, own = levels > levels.max() / 2, number[str(part.label)]
        layers[own] = layers.get(own, False) | is_on
    return first.file, StoredMask(merged(layers, _levels(mask).shape), is_exact=True)


def _label_map(files: AnnotationFiles) -> LabelMap:
    """The topmost one; of those, the one that says the most."""
    found = [file for file in files.tree.others if _LABEL_MAPS.fullmatch(base_name(file))]
    found = [file for file in found if file.count("/") == min(f.count("/") for f in found)]
    maps = [LabelMap()]
    for file, text in files.texts([file for file in found if not file.lower().endswith(".json")]):
        if not re.search(r"\.(png|jpe?g|tiff?|bmp)\b", text, re.I):  # that is a table of labels
            maps.append(parse_label_map(text, files.tree.where(file)))
    for file, content in files.documents(
        [file for file in found if file.lower().endswith(".json")]
    ):
        with parsing(files.tree.where(file), 'Write it as {"0": "background", "1": "cat"}.'):
            maps.append(label_map_from_json(content, files.tree.where(file)))
    return max(maps, key=lambda each: (bool(each.colours), bool(each.values), bool(each.names)))


def _stored(name: str, content: Content | Error, settings: Settings) -> StoredMask | Error:
    """Channels come last."""

    def admit(pixels: int, bands: int) -> None:
        settings.limits.check_pixels(pixels)
        settings.limits.check_memory("it", pixels * bands)

    if isinstance(content, Error):
        return content
    try:
        with strict_and_quiet(), open_content(content) as file:
            if name.lower().endswith(".npy"):
                return StoredMask(np.lib.format.read_array(file, allow_pickle=False))
            are_channels = settings.mask_values == "channels"
            return _scientific(file, admit) or _picture(file, admit, are_channels=are_channels)
    except Exception as fault:  # on damaged bytes, decoders raise nearly every exception
        return Error(reason(fault))


def _scientific(file: IO[bytes], admit: Admit) -> StoredMask | None:
    is_tiff = file.read(4) in TIFF_MAGIC
    file.seek(0)
    raster = read_tiff(file, admit) if is_tiff else None
    file.seek(0)
    if raster is None or raster.remark or "RGBA" in raster.depth or "alpha" in raster.depth:
        return None
    values = raster.planes[0] if len(raster.planes) == 1 else np.moveaxis(raster.planes, 0, -1)
    return StoredMask(values, is_picture="RGB" in raster.depth)


def _picture(file: IO[bytes], admit: Admit, *, are_channels: bool) -> StoredMask:
    image = Image.open(file, formats=_FORMATS)
    pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
    admit(image.width * image.height, pages * len(image.getbands()))
    if pages > 1:
        return StoredMask(np.stack([np.array(page) for page in ImageSequence.Iterator(image)], -1))
    values = np.asarray(image.convert("L") if image.mode == "1" else image)
    has_alpha = values.ndim == 3 and values.shape[2] in (2, 4)
    if has_alpha and (not are_channels or values[..., -1].all()):
        values, alpha = values[..., :-1], values[..., -1:]  # what is transparent is background
        is_black_ink = not values.any() or (values == 255 - alpha).all()
        values = alpha if is_black_ink and not alpha.all() else values * (alpha > 0)
    palette = None
    if image.mode == "P":
        palette = np.resize(np.array(image.getpalette() or [0], np.uint8), (256, 3))
    return StoredMask(values, True, image.format in ("JPEG", "MPO"), palette)
