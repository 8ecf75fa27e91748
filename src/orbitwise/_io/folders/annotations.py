"""Masks and boxes, which are never items or classes."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from orbitwise._core.dataset import Skipped
from orbitwise._io.faults import Unsupported
from orbitwise._io.images.pictures import decode, strict_and_quiet
from orbitwise._io.options import Limits
from orbitwise._io.trees import Tree, stem_of

_MASKS = r"mask|(?<!un)labels?(?![a-z])|annot|ground.?truth|(?<![a-z])gt|segment|trimap"
_IMAGES = r"(^|/)[^/]*(images?|imgs?)[^/]*/"
_BOXES = {
    ".txt": r"\A\s*\d+( +-?[\d.]+(e-\d+)?){4,}\s*(\n|\Z)",
    ".xml": r"<(bndbox|polygon|box )",
    ".json": r'"(bbox|segmentation|shapes|licenses|categories)"\s*:|"images"\s*:\s*\[\s*\{',
}
_MOST_TRIED = 8
_MOST_MASK_COLOURS = 64
_WAY_OUT = "To use the images without them, give a folder that holds only those."


def without_masks(tree: Tree, limits: Limits) -> tuple[Tree, dict[str, str | None]]:
    """Also each mask, with its image if it has one."""
    start = len(os.path.commonprefix([tree.images[0], tree.images[-1]]).rpartition("/")[0])  # noqa: RUF071
    masks: dict[str, str | None] = {}
    with strict_and_quiet():
        for files, partners, is_named in _suspects(tree.images, start):
            pairs = pair_up(files, partners)
            if 2 * len(pairs) < len(files) or masks.keys() >= set(files):
                continue
            # Below one folder of images, "mask" may be a class.
            says_images = [bool(re.search(_IMAGES, file[start:], re.I)) for file in pairs[0]]
            tried = pairs[:: len(pairs) // 3 + 1]
            if (is_named and says_images == [False, True]) or all(
                _is_mask_of(tree, *pair, limits) for pair in tried
            ):
                masks |= dict.fromkeys(files) | dict(pairs)
    if not masks or len(masks) == len(tree.images):
        return tree, {}
    rest = replace(
        tree,
        images=[file for file in tree.images if file not in masks],
        skipped=[*tree.skipped, *(Skipped(file, "a mask") for file in sorted(masks))],
    )
    return rest, masks


def refuse_boxes(tree: Tree) -> None:
    """Raise if files of boxes or outlines come with the images, and no reader took them."""
    stems = set(map(stem_of, tree.images))
    for suffix, pattern in _BOXES.items():
        files = [file for file in tree.others if file.lower().endswith(suffix)]
        if suffix == ".txt":
            files = [file for file in files if stem_of(file) in stems]
        for file, head in tree.heads(files[:: len(files) // _MOST_TRIED + 1]):
            if re.search(pattern, head):
                finding = f"{tree.where(file)} holds boxes or outlines"
                raise Unsupported.of(finding, _WAY_OUT)


def _suspects(images: Sequence[str], start: int) -> Iterator[tuple[list[str], list[str], bool]]:
    """Files that may be masks, the files that they may belong to, and if their folder says so."""
    marked: dict[tuple[str, bool], list[str]] = {}
    plain: list[str] = []
    folders: dict[str, list[str]] = {}
    search = re.compile(_MASKS, re.I).search
    for file in images:
        folder, _, name = file[start:].lstrip("/").rpartition("/")
        folders.setdefault(folder, []).append(file)
        if search(folder):
            marked.setdefault((next(filter(search, folder.split("/"))), True), []).append(file)
        elif word := search(name):
            marked.setdefault((word[0].lower(), False), []).append(file)
        else:
            plain.append(file)
    for (_, in_folder), files in sorted(marked.items())[:_MOST_TRIED]:
        yield files, plain, in_folder
    if len(folders) == 2:  # under any names, two folders with the same files
        one, other = folders.values()
        if len(one) == len(other) > 3:
            yield from ((one, other, False), (other, one, False))


def pair_up(labels: Sequence[str], images: Sequence[str]) -> list[tuple[str, str]]:
    """A label file has its image's name, perhaps with a word or two at one end added or changed.

    Where splits number their files alike, it is the image whose folders are most like its own.
    """

    def spellings(file: str) -> Iterator[str]:
        yield (stem := stem_of(file).casefold())
        for _ in range(2):
            yield (stem := re.sub(r"[_.-][^\W\d_][^\W_]*(_\d)?$", "", stem))
        yield re.sub(r"^[^\W\d_]+[_-]", "", stem_of(file).casefold())

    exact, loose = defaultdict(list), defaultdict(list)
    for file in images if labels else ():
        exact[stem_of(file).casefold()].append(file)
        for stem in set(spellings(file)):
            loose[stem].append(file)
    pairs = []
    for label in labels:
        fits = next((f for s in spellings(label) if (f := exact.get(s) or loose.get(s))), ())
        words = set(re.split(r"[/_]", label.rpartition("/")[0]))
        shared = [len(words & {*re.split(r"[/_]", file.rpartition("/")[0])}) for file in fits]
        if fits and (len({*map(stem_of, fits)}) == 1 or shared.count(max(shared)) == 1):
            pairs.append((label, fits[shared.index(max(shared))]))
    return pairs


def _is_mask_of(tree: Tree, mask: str, image: str, limits: Limits) -> bool:
    """A mask has its image's size, and far fewer colours."""

    def look(file: str) -> tuple[tuple[int, int], int]:
        picture = decode(tree.content(file), None, lambda pixels, _: limits.check_pixels(pixels))
        pixels = picture.planes.reshape(len(picture.planes), -1)
        return picture.size, np.unique(pixels[:, :: pixels.shape[1] // 4096 + 1], axis=1).shape[1]

    try:
        size, colours = look(mask)
        if colours > _MOST_MASK_COLOURS:
            return False
        image_size, image_colours = look(image)
    except Exception:  # a damaged file is reported when the items are read
        return False
    return size == image_size and image_colours > 4 * colours
