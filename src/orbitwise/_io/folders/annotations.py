"""Masks and boxes, which are never items or classes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cache

import numpy as np

from orbitwise._core.dataset import Skipped
from orbitwise._io.faults import Unsupported
from orbitwise._io.folders.pairing import SAYS_IMAGES, ImageIndex, Pair, folder_of
from orbitwise._io.images.pictures import decode, strict_and_quiet
from orbitwise._io.options import Limits
from orbitwise._io.splits import role_of
from orbitwise._io.trees import Tree, base_name, stem_of
from orbitwise._samples.summary import Guess

_MASKS = re.compile(
    r"mask|(?<!un)labels?(?![a-z])|annot|ground.?truth|segment|semantic|instance|trimap"
    r"|(?<![a-z])(gt|(anns?|segs?)(?![a-z]))",
    re.I,
)
_BOXES = {
    ".txt": r"\A\s*(\d+( +-?[\d.]+(e-\d+)?){4,}"  # YOLO
    r"|([\d.]+ +){8}\S+ +\d|\w+( +-?[\d.]+){14,})\s*(\n|\Z)",  # DOTA and KITTI
    ".xml": r"<(bndbox|polygon|box )",
    ".json": r'"(bbox|segmentation|shapes|licenses|categories)"\s*:|"images"\s*:\s*\[\s*\{',
}
_ONE_DIGIT = str.maketrans("123456789", "0" * 9)
_MOST_TRIED = 8
_MOST_MASK_COLOURS = 64
_WAY_OUT = "To use the images without them, give a folder that holds only those."

MaskPairs = dict[str, Pair | None]
"""Each mask, with its image if it has one."""


class _Sign(Enum):
    """What suggests that some files are masks."""

    FOLDER_WORD = auto()
    NAME_WORD = auto()
    NAMESAKES = auto()


def without_masks(tree: Tree, limits: Limits) -> tuple[Tree, MaskPairs]:
    start = len(folder_of(os.path.commonprefix([tree.images[0], tree.images[-1]])))  # noqa: RUF071
    masks: MaskPairs = {}
    for files, partners, sign in _suspects(tree.images, start):
        if masks and sign == _Sign.NAMESAKES:
            break
        pairs = pair_masks(files, partners)
        if 2 * len(pairs) < min(len(files), len(partners)) or not pairs:
            continue
        # Beside a folder of images or a split it says so. Below one, "mask" may be a class.
        own, other = (folder_of(file[start:]) for file in pairs[0][:2])
        holds_images = SAYS_IMAGES.search(other) or role_of(base_name(other))
        is_plain = holds_images and not SAYS_IMAGES.search(own)
        if (sign == _Sign.FOLDER_WORD and is_plain) or all(
            _is_mask_of(tree, pair, sign, limits) for pair in pairs[:: len(pairs) // 3 + 1]
        ):
            masks |= dict.fromkeys(files) | {pair.label: pair for pair in pairs}
    if not masks:
        arrays = [file for file in tree.others if file.endswith(".npy") and _MASKS.search(file)]
        masks = dict.fromkeys(arrays) | {p.label: p for p in pair_masks(arrays, tree.images)}
    if not any(masks.values()):
        return tree, {}
    rest = replace(
        tree,
        images=[file for file in tree.images if file not in masks],
        others=[file for file in tree.others if file not in masks],
        skipped=[*tree.skipped, *(Skipped(file, "a mask") for file in sorted(masks))],
    )
    return rest, masks


def pair_masks(masks: Sequence[str], images: Sequence[str]) -> list[Pair]:
    """By a folder for each image, where the dataset has those, and otherwise by name."""
    own = _own_folders(images) if masks else {}
    homes = [
        next(filter(own.__contains__, (folder, folder_of(folder), f"*/{base_name(folder)}")), None)
        for folder in map(folder_of, masks)
    ]
    if len(set(homes) - {None}) < 2:
        return ImageIndex(images).pairs(masks)
    pairs = [
        Pair(mask, own[home], stem_of(mask).replace(stem_of(own[home]), "*", 1))
        for mask, home in zip(masks, homes, strict=True)
        if home is not None
    ]
    # Names that no two images share stand for objects, and not for classes.
    is_unique = len({pair.pattern for pair in pairs}) == len(pairs)
    return [pair._replace(pattern="*") for pair in pairs] if is_unique else pairs


def _own_folders(images: Sequence[str]) -> dict[str, str]:
    """Each image by ``case7``, if each lies alone in such a folder; or by ``*/`` and its name."""
    cases = [re.sub(r"(?i)(^|/)(image|img)s?$", "", folder_of(image)) for image in images]
    for folders in (cases, [f"*/{stem_of(image)}" for image in images]):
        if len(set(folders)) == len(images):
            return dict(zip(folders, images, strict=True))
    return {}


def unused_annotations(tree: Tree, masks: MaskPairs) -> tuple[str, ...]:
    """Notes for a dataset that is read by its classes."""
    if masks:
        return (Guess("masks left out", "--task segmentation"),)
    return (Guess(f"{file} not used", "--task detection"),) if (file := _box_file(tree)) else ()


def refuse_boxes(tree: Tree) -> None:
    """Raise if files of boxes or outlines come with the images, and no reader took them."""
    if file := _box_file(tree):
        raise Unsupported.of(f"{tree.where(file)} holds boxes or outlines", _WAY_OUT)


def _box_file(tree: Tree) -> str | None:
    for suffix, pattern in _BOXES.items():
        files = [file for file in tree.others if file.lower().endswith(suffix)]
        if suffix == ".txt" and files:
            stems = set(map(stem_of, tree.images))
            files = [file for file in files if stem_of(file) in stems]
        for file, head in tree.heads(files[:: len(files) // _MOST_TRIED + 1]):
            if re.search(pattern, head):
                return file
    return None


def _suspects(images: Sequence[str], start: int) -> Iterator[tuple[list[str], list[str], _Sign]]:
    """Files that may be masks, and the files that they may belong to."""
    marked: dict[tuple[str, _Sign], list[str]] = defaultdict(list)
    folders: dict[str, list[str]] = defaultdict(list)
    for file in images:
        folders[folder_of(file[start:].lstrip("/"))].append(file)
    plain: list[str] = []
    search = cache(_MASKS.search)  # most names differ only in their digits
    for folder, files in folders.items():
        if part := next(filter(_MASKS.search, folder.split("/")), None):
            marked[part, _Sign.FOLDER_WORD] += files
            continue
        for file in files:
            word = search(base_name(file).translate(_ONE_DIGIT))
            (marked[word[0].lower(), _Sign.NAME_WORD] if word else plain).append(file)
    for mark in sorted(marked, key=lambda mark: -len(marked[mark]))[: _MOST_TRIED**2]:
        yield marked[mark], plain, mark[1]
    if len(folders) == 2:  # under any names, two folders with the same files
        one, other = folders.values()
        if len(one) == len(other) > 3:
            yield from ((one, other, _Sign.NAMESAKES), (other, one, _Sign.NAMESAKES))
    named = {
        file for folder, files in folders.items() if SAYS_IMAGES.search(folder) for file in files
    }
    if 0 < len(named) < len(images):  # images/ beside road/ and roof/
        yield [file for file in images if file not in named], sorted(named), _Sign.NAMESAKES
    elif len(folders) == 1:  # 7.png beside 7_road.png and 7_roof.png
        stems = set(map(stem_of, images))
        longer = {file for file in images if stem_of(file).rpartition("_")[0] in stems}
        if 2 * len(longer) >= len(images):
            yield sorted(longer), [file for file in images if file not in longer], _Sign.NAMESAKES


def _is_mask_of(tree: Tree, pair: Pair, sign: _Sign, limits: Limits) -> bool:
    """A mask has its image's size, and far fewer colours; or, if it is called one, flat areas."""

    def look(file: str) -> tuple[tuple[int, int], int, float]:
        with strict_and_quiet():
            picture = decode(tree.content(file), None, lambda count, _: limits.check_pixels(count))
        pixels = picture.planes.reshape(len(picture.planes), -1)
        step = pixels.shape[1] // 4096 + 1
        tried, beside = pixels[:, :-1:step], pixels[:, 1::step]
        return picture.size, np.unique(tried, axis=1).shape[1], (tried != beside).any(0).mean()

    try:
        size, colours, changes = look(pair.label)
        if colours > _MOST_MASK_COLOURS and sign == _Sign.NAMESAKES:
            return False
        image_size, image_colours, image_changes = look(pair.image)
    except Exception:  # a damaged file is reported when the items are read
        return False
    has_few = colours <= _MOST_MASK_COLOURS and image_colours > 4 * colours
    is_flat = sign != _Sign.NAMESAKES and image_changes > max(0.5, 2 * changes)
    return size == image_size and (has_few or is_flat)
