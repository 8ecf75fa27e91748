"""Masks and boxes, which are never items or classes."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._io.faults import Unsupported
from orbitwise._io.folders.pairing import SAYS_IMAGES, ImageIndex, Pair, folder_of
from orbitwise._io.images.pictures import decode, strict_and_quiet
from orbitwise._io.images.planes import Size
from orbitwise._io.options import Limits
from orbitwise._io.splits import role_of
from orbitwise._io.trees import Tree, base_name, stem_of
from orbitwise._samples.summary import Guess

_MASKS = re.compile(
    r"mask|(?<!un)labels?(?![a-z]|[_ -]?\d\d?$)|annot|ground.?truth|segment|semantic|instance"
    r"|trimap|(?<![a-z])(gt|(anns?|segs?)(?![a-z]))",
    re.I,
)
_BOXES = {
    ".txt": r"\A\s*(\d+( +-?[\d.]+(e-\d+)?){4,}"  # YOLO
    r"|([\d.]+ +){8}\S+ +\d|\w+( +-?[\d.]+){14,})\s*(\n|\Z)",  # DOTA and KITTI
    ".xml": r"<(bndbox|polygon|box |tracklets)",
    ".json": r'"(bbox|segmentation|shapes|licenses|categories)"\s*:|"images"\s*:\s*\[\s*\{',
}
_ONE_DIGIT = str.maketrans("123456789", "0" * 9)
_JPEG = (".jpg", ".jpeg")
_MOST_TRIED, _MOST_KINDS = 8, 5
_MOST_COLOURS = 64  # in a mask
_WAY_OUT = "To use the images without them, give a folder that holds only those."

MaskPairs = dict[str, Pair | None]
"""Each mask, with its image if it has one."""


class _Look(NamedTuple):
    size: Size
    colours: int
    changes: float
    """The share of pixels that differ from the next."""


Looks = Callable[[str], _Look | None]
Suspects = Iterator[tuple[list[str], list[str]]]
"""Files that may be masks, and the files that they may belong to."""


def without_masks(tree: Tree, limits: Limits) -> tuple[Tree, MaskPairs]:
    start = len(folder_of(os.path.commonprefix([tree.images[0], tree.images[-1]])))  # noqa: RUF071
    look = cache(partial(_look, tree, limits))
    masks: MaskPairs = {}

    def take(files: list[str], partners: list[str], *, are_called_so: bool) -> None:
        pairs = pair_masks(files, partners)
        if 2 * len(pairs) < min(len(files), len(partners)) or not pairs:
            return
        # Beside a folder of images or a split it says so. Below one, "mask" may be a class.
        own, other = (folder_of(file[start:]) for file in pairs[0][:2])
        holds_images = SAYS_IMAGES.search(other) or role_of(base_name(other))
        is_plain = holds_images and _MASKS.search(own) and not SAYS_IMAGES.search(own)
        if (are_called_so and is_plain) or _are_masks(pairs, look, are_called_so=are_called_so):
            masks.update(dict.fromkeys(files) | {pair.label: pair for pair in pairs})

    for files, partners in _called_masks(tree.images, start):
        take(files, partners, are_called_so=True)
    for files, partners in _namesakes([f for f in tree.images if f not in masks], start, look):
        if files[0] not in masks and (partners := [f for f in partners if f not in masks]):
            take(files, partners, are_called_so=False)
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


def refuse_shared_masks(tree: Tree, limits: Limits) -> None:
    """Raise for folders such as ``before``, ``after`` and ``change``, which are no classes."""
    kinds, look = _kinds(tree.images, _own_folder), cache(partial(_look, tree, limits))
    if len(kinds) < 3 or len(set(map(len, kinds))) > 1:
        return
    for files in _like_masks(kinds, look):
        pairings = (pair_masks(files, other) for other in kinds if other is not files)
        if all(len(p) == len(files) and _are_masks(p, look, are_called_so=False) for p in pairings):
            raise Error(
                f"{tree.where(folder_of(files[0]))} seems to hold masks, and each fits images in "
                "several folders. Give one of those, and name the masks with --labels. If the "
                "folders are classes, pass --label-column top-folder."
            )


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


def _called_masks(images: Sequence[str], start: int) -> Suspects:
    """By a word in their folder's name or in their own."""
    marked: dict[tuple[str, str], list[str]] = defaultdict(list)
    folders: dict[str, list[str]] = defaultdict(list)
    for file in images:
        folders[folder_of(file[start:].lstrip("/"))].append(file)
    plain: list[str] = []
    search = cache(_MASKS.search)  # most names differ only in their digits
    for folder, files in folders.items():
        if part := next(filter(_MASKS.search, folder.split("/")), None):
            marked[part, ""] += files
            continue
        for file in files:
            word = search(base_name(file).translate(_ONE_DIGIT))
            (marked["", word[0].lower()] if word else plain).append(file)
    for files in sorted(marked.values(), key=len, reverse=True)[: _MOST_TRIED**2]:
        yield files, plain


def _namesakes(images: Sequence[str], start: int, look: Looks) -> Suspects:
    """Under any names, files that may repeat those of the others."""

    def with_rest(files: list[str]) -> tuple[list[str], list[str]]:
        return files, sorted(set(images).difference(files))

    folders = set(map(folder_of, images))
    named = {folder for folder in folders if SAYS_IMAGES.search(folder[start:])}
    if named and named != folders:  # images/ beside road/ and roof/
        yield with_rest([file for file in images if folder_of(file) not in named])
    elif len(folders) == 1:  # 7.png beside 7_road.png and 7_roof.png
        stems = set(map(stem_of, images))
        longer = [file for file in images if stem_of(file).rpartition("_")[0] in stems]
        if 2 * len(longer) >= len(images):
            yield with_rest(longer)
    for key in (_own_folder, _ending):  # rgb/7.png beside truth/7.png, or 7.bmp beside 7.png
        yield from map(with_rest, _like_masks(_kinds(images, key), look))


def _own_folder(file: str) -> str:
    return base_name(folder_of(file))


def _ending(file: str) -> str:
    return base_name(file).translate(_ONE_DIGIT).rpartition("0")[2]


def _kinds(images: Sequence[str], key: Callable[[str], str]) -> list[list[str]]:
    """The files by their keys; none if those are many."""
    kinds: dict[str, list[str]] = defaultdict(list)
    for file in images:
        kinds[key(file)].append(file)
        if len(kinds) > _MOST_KINDS:
            return []
    return list(kinds.values())


def _like_masks(kinds: Sequence[list[str]], look: Looks) -> list[list[str]]:
    """Those with far fewer colours than another. One file of each spares pairing them all."""
    if len(kinds) < 2:
        return []
    looks = (None if files[0].lower().endswith(_JPEG) else look(files[0]) for files in kinds)
    colours = [own.colours if own else math.inf for own in looks]
    most = min(_MOST_COLOURS, max(colours) / 4)
    return [k for k, own in zip(kinds, colours, strict=True) if own <= most and len(k) > 3]


def _are_masks(pairs: Sequence[Pair], look: Looks, *, are_called_so: bool) -> bool:
    """A mask has its image's size, and far fewer colours; or, if it is called one, flat areas."""

    def fits(pair: Pair) -> bool:
        mask = look(pair.label)
        has_few = mask is not None and mask.colours <= _MOST_COLOURS
        if not (mask and (has_few or are_called_so) and (image := look(pair.image))):
            return False
        is_marked = _MASKS.search(pair.pattern)  # as 7_mask.png is, beside 7.png
        is_plainer = has_few and (is_marked or image.colours > 4 * mask.colours)
        is_flat = are_called_so and image.changes > max(0.5, 2 * mask.changes)
        return mask.size == image.size and bool(is_plainer or is_flat)

    return all(map(fits, pairs[:: len(pairs) // 3 + 1]))


def _look(tree: Tree, limits: Limits, file: str) -> _Look | None:
    try:
        with strict_and_quiet():
            picture = decode(tree.content(file), None, lambda count, _: limits.check_pixels(count))
    except Exception:  # a damaged file is reported when the items are read
        return None
    pixels = picture.planes.reshape(len(picture.planes), -1)
    step = pixels.shape[1] // 4096 + 1
    tried, beside = pixels[:, :-1:step], pixels[:, 1::step]
    changes = (tried != beside).any(0).sum() / max(1, tried.shape[1])
    return _Look(picture.size, np.unique(tried, axis=1).shape[1], changes)
