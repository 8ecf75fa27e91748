"""Images with boxes or masks: VOC, YOLO, COCO, or images of masks."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.randomness import hash_keys
from orbitwise._core.targets import Boxes, Masks
from orbitwise._io.faults import and_more
from orbitwise._io.folders.annotations import pair_up, without_masks
from orbitwise._io.folders.files import list_files
from orbitwise._io.listing import Listing, Reader, Split
from orbitwise._io.options import Settings
from orbitwise._io.regions.coco import find_coco
from orbitwise._io.regions.mask_files import find_masks
from orbitwise._io.regions.shapes import Found
from orbitwise._io.regions.voc import find_voc
from orbitwise._io.regions.yolo import find_yolo, read_config
from orbitwise._io.splits import TRAIN, in_order_of_use, role_in
from orbitwise._io.tables.rows import Table
from orbitwise._io.trees import Tree, beside, grafted, stem_of, walk

_APART = "labels"


def list_annotated(tree: Tree, settings: Settings) -> Listing | None:
    """By the format that covers the most images."""
    plain, pairs = without_masks(tree, settings.limits)
    found = [find(plain, settings) for find in (find_coco, find_yolo, find_voc)]
    found.append(find_masks(tree, settings, pairs))
    best = max(filter(None, found), key=lambda each: len(each.files), default=None)
    return _list(tree, best, plain.images) if best else None


def given_apart(tree: Tree, labels: Path, settings: Settings) -> Listing | None:
    """For ``--labels`` that names a COCO file, or a folder of masks or of annotations."""
    if not labels.is_dir() and labels.suffix.lower() != ".json":
        return None
    apart = walk(labels) if labels.is_dir() else beside(labels)
    images = [
        f for f in tree.images if not Path(tree.where(f)).resolve().is_relative_to(labels.resolve())
    ]
    plain = grafted(replace(tree, images=images, others=[]), replace(apart, images=[]), _APART)
    found = find_coco(plain, settings) or find_yolo(plain, settings) or find_voc(plain, settings)
    masks = [f"{_APART}/{file}" for file in apart.images]
    found = found or find_masks(
        plain, settings, dict.fromkeys(masks) | dict(pair_up(masks, images))
    )
    if found is None and labels.is_dir():
        raise Error(f"Nothing in {labels} is named as an image of {tree.name} is. Check --labels.")
    return _list(plain, found, images) if found else None


def _list(tree: Tree, found: Found, images: Sequence[str]) -> Listing:
    roles = {i: found.roles.get(i) or role_in(i.rpartition("/")[0]) for i in sorted(found.files)}
    spare = None if TRAIN in roles.values() else TRAIN
    splits = defaultdict(list)
    for image, role in roles.items():
        splits[role or spare].append(image)
    lack = "no mask" if found.name == "mask" else "no annotation"
    bare = [image for image in images if image not in found.files]
    skipped = [*found.strays, *(Skipped(image, f"it has {lack}") for image in bare)]
    skipped += [Skipped(image, "in none of the splits") for image in splits.pop(None, ())]
    notes = [
        *found.notes,
        *(f"left out, with {lack}: {i}{and_more(len(bare) - 1)}" for i in bare[:1]),
    ]
    notes += [f"{s.file}: {s.reason}{and_more(len(found.strays) - 1)}" for s in found.strays[:1]]
    first, *others = in_order_of_use(splits)

    def list_split(role: str) -> Listing:
        files = splits[role]
        return replace(
            list_files(tree, files, skipped if role == first else ()),
            name=tree.name if role == first else f"{tree.name} ({role})",
            # By name alone, so that each format of one dataset gives the same sample.
            keys=lambda: hash_keys(stem_of(f).encode(errors="surrogatepass") for f in files),
            labels=found.list(files),
            notes=tuple(notes) if role == first else (),
            reading=f"images with {found.name} files",
        )

    tests = (Split(role, role, functools.partial(list_split, role)) for role in others)
    return replace(list_split(first), tests=tuple(tests))


def _list_images(tree: Tree, table: Table | None, settings: Settings) -> Listing | None:
    """Beside class folders, annotations are used only where the user or the layout says so."""
    if table is not None or settings.label_column is not None:
        return None
    is_voc = any("JPEGImages/" in image for image in tree.images)
    is_meant = settings.task is None and (is_voc or read_config(tree, settings) is not None)
    return (
        list_annotated(tree, settings)
        if is_meant or settings.task in (Masks.task, Boxes.task)
        else None
    )


def _list_file(path: Path, settings: Settings) -> Listing | None:
    """A ``data.yaml`` or a COCO file stands for the folder that it lies in, or the one above."""
    root = path.absolute().parent
    if not (tree := walk(root)).images and path.suffix.lower() == ".json":
        tree = walk(root := root.parent)
    own = path.absolute().relative_to(root).as_posix()
    others = [
        f for f in tree.others if f == own or not f.lower().endswith((".json", ".yaml", ".yml"))
    ]
    tree = replace(tree, others=others)
    find = find_coco if path.suffix.lower() == ".json" else find_yolo
    if found := tree.images and find(tree, settings):
        return _list(tree, found, [] if find is find_coco else tree.images)
    raise Error(f"{path} annotates no image under {root}. Name the folder that holds them all.")


READER = Reader("a data.yaml or a COCO file", r".*\.(ya?ml|json)", _list_file, images=_list_images)
