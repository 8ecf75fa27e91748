"""Images with boxes or masks: which format's files are read, and how the splits are listed."""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.randomness import hash_keys
from orbitwise._core.targets import Boxes, Keypoints, Masks
from orbitwise._io.faults import and_more
from orbitwise._io.folders.annotations import MaskPairs, pair_masks, without_masks
from orbitwise._io.folders.files import list_files
from orbitwise._io.folders.pairing import folder_of
from orbitwise._io.listing import DOUBLE, ORPHAN, Listing, Reader, Split
from orbitwise._io.options import Settings
from orbitwise._io.regions import coco, cvat, label_studio, labelme, voc, yolo
from orbitwise._io.regions.data_yaml import find_data_yaml
from orbitwise._io.regions.files import Annotated, AnnotationFiles, WrongTask, without_collecting
from orbitwise._io.regions.mask_files import read_masks
from orbitwise._io.splits import TEST, TRAIN, in_order_of_use, role_in
from orbitwise._io.tables.rows import Table
from orbitwise._io.trees import Tree, beside, grafted, stem_of, walk
from orbitwise._samples.summary import Doubt, Guess

FormatReader = Callable[[AnnotationFiles], Annotated | None]
Choice = tuple[Tree, Annotated] | None
"""With the tree that holds the images, which a ``data.yaml`` may have widened."""

_FORMATS: dict[str, FormatReader] = {
    "coco": coco.read_coco,
    "yolo": yolo.read_yolo,
    "voc": voc.read_voc,
    "labelme": labelme.read_labelme,
    "cvat": cvat.read_cvat,
    "label-studio": label_studio.read_label_studio,
}
"""By their names for ``--label-format``. Of two that annotate as many images, the first is read."""
_DESCRIPTIONS = (".json", ".xml", ".yaml", ".yml")
# The folders of VOC, mmsegmentation, CamVid and Cityscapes.
_LAYOUTS = re.compile(r"(JPEGImages|ann_dir|annot|gtFine)(/|$)")
_TABLES = (".csv", ".tsv", ".xlsx", ".jsonl", ".parquet")


def list_annotated(tree: Tree, settings: Settings) -> Listing | None:
    return _list(_best(*without_masks(tree, settings.limits), settings))


def given_apart(tree: Tree, labels: Path, settings: Settings) -> Listing | None:
    """For ``--labels`` that names a file that describes the dataset, or a folder of annotations."""
    if not labels.is_dir() and labels.suffix.lower() not in _DESCRIPTIONS:
        return None
    apart = walk(labels) if labels.is_dir() else beside(labels)
    both, start = grafted(_only(tree, None), apart)
    if not labels.is_dir():
        return _list(_best(both, {}, settings, only=start + labels.name))
    # The folder may lie among the images, or hold them.
    is_below = bool(start) and not start.startswith("../")
    images = [image for image in tree.images if not (is_below and image.startswith(start))]
    way_back = grafted(apart, tree)[1]
    held = {way_back + image for image in images}
    masks = [start + file for file in apart.images if file not in held]
    masks = masks or [start + file for file in apart.others if file.endswith(".npy")]
    pairs = dict.fromkeys(masks) | {pair.label: pair for pair in pair_masks(masks, images)}
    others = [file for file in both.others if file.startswith(start) or "/" not in file]
    if listing := _list(_best(replace(both, images=images, others=others), pairs, settings)):
        return listing
    raise Error(f"Nothing in {labels} is named as an image of {tree.name} is. Check --labels.")


def _best(tree: Tree, masks: MaskPairs, settings: Settings, only: str | None = None) -> Choice:
    """The format that annotates the most images, or that of the file ``only``."""
    readers: dict[str, FormatReader] = _FORMATS | {"masks": lambda files: read_masks(files, masks)}
    if only is not None:
        is_yaml = only.lower().endswith((".yaml", ".yml"))
        readers = {n: read for n, read in readers.items() if (n == "yolo") == is_yaml}
    if brushes := label_studio.brush_files([*tree.images, *tree.others, *masks]):
        readers = {"label-studio": label_studio.read_label_studio}
        others = sorted({*tree.others, *brushes})
        tree = replace(tree, images=[i for i in tree.images if i not in brushes], others=others)
    return _choose(tree, readers, settings)


def _choose(tree: Tree, readers: Mapping[str, FormatReader], settings: Settings) -> Choice:
    found, refusals = {}, []
    for name, read in readers.items():
        is_excluded = name == "masks" and settings.task not in (None, Masks.task)
        if is_excluded or settings.label_format not in (None, name):
            continue
        try:
            with without_collecting():
                if annotated := read(files := AnnotationFiles(tree, settings)):
                    found[name] = annotated, files.tree
        except WrongTask as refusal:
            refusals.append(refusal)
    if not found and (refusals or settings.label_format):
        missing = f"No {settings.label_format} files annotate the images of {tree.name}."
        raise refusals[0] if refusals else Error(f"{missing} Check --label-format.")
    if not found:
        return None
    first, *others = sorted(found, key=lambda name: -len(found[name][0].images))
    annotated, tree = found[first]
    guesses = [
        Guess(
            f"the {annotated.format} files read, and not the {found[name][0].format} files",
            f"--label-format {name}",
        )
        for name in others
        if found[name][0].format != annotated.format  # Ultralytics' masks are found twice
    ]
    return tree, replace(annotated, notes=(*guesses, *annotated.notes))


def _list(choice: Choice) -> Listing | None:
    if choice is None:
        return None
    tree, found = choice
    by_folder = functools.cache(role_in)
    roles = {i: found.roles.get(i) or by_folder(folder_of(i)) for i in sorted(found.images)}
    spare = None if TRAIN in roles.values() else TRAIN
    splits = defaultdict(list)
    for image, role in roles.items():
        splits[role or spare].append(image)
    lack = "no mask" if found.format == "mask" else "no annotation"
    named = {entry.file for entry in found.skipped}
    bare = [image for image in tree.images if image not in found.images and image not in named]
    skipped = [*found.skipped, *(Skipped(image, f"it has {lack}") for image in bare)]
    skipped += [Skipped(image, "in none of the splits") for image in splits.pop(None, ())]
    notes = [*found.notes, *_counted(f"left out, with {lack}", bare)]
    # Such as the sound parts in a set of defects. A test set often comes without its answers.
    unmasked = [i for i in bare if found.format == "mask" and by_folder(folder_of(i)) != TEST]
    if 3 * len(unmasked) > len(found.images):
        text = f"Many images have no mask: {unmasked[0]}{and_more(len(unmasked) - 1)}."
        notes.append(Doubt(f"{text} They are left out, unless you give them empty masks."))
    lost, doubles = (
        [entry.file for entry in found.skipped if entry.reason.startswith(cause)]
        for cause in (ORPHAN, DOUBLE)
    )
    notes += _counted("left out, with no image", lost)
    notes += [Guess(t, "--labels") for t in _counted("left out, as a second annotation", doubles)]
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
            reading=f"images with {found.format} files",
        )

    tests = (Split(role, role, functools.partial(list_split, role)) for role in others)
    return replace(list_split(first), tests=tuple(tests))


def _counted(text: str, files: Sequence[str]) -> list[str]:
    return [f"{text}: {file}{and_more(len(files) - 1)}" for file in files[:1]]


def _list_images(tree: Tree, table: Table | None, settings: Settings) -> Listing | None:
    """Before class folders are tried: annotations that the user or the layout asks for."""
    if table is not None or settings.label_column is not None:
        return None
    if settings.task not in (None, Masks.task, Boxes.task, Keypoints.task):
        return None
    files, folders = AnnotationFiles(tree, settings), set(map(folder_of, tree.images))
    if (
        any((settings.task, settings.label_format, settings.mask_values))
        or any(map(_LAYOUTS.search, folders))
        or find_data_yaml(files)
        or label_studio.brush_files([*tree.images, *tree.others])
        or voc.is_mit_labelme(files)
    ):
        return list_annotated(tree, settings)
    return _instead_of_folders(files, folders)


def _instead_of_folders(files: AnnotationFiles, folders: set[str]) -> Listing | None:
    """Folders such as ``batch1`` are no classes, if one file annotates the images with others."""
    starts = (".json", f"{coco.START}|{label_studio.START}"), (".xml", cvat.START)
    if files.ending(*_TABLES) or not any(files.for_the_set(*start) for start in starts):
        return None
    names = {part.casefold() for folder in folders for part in folder.split("/")}
    with suppress(Error):  # it is raised again if the images have no classes either
        if best := _best(*without_masks(files.tree, files.settings.limits), files.settings):
            tree, found = best
            is_whole = 2 * len(found.images) > len(tree.images)
            if is_whole and names.isdisjoint(name.casefold() for name in found.classes):
                return _list(best)
    return None


def _list_folder(tree: Tree, settings: Settings) -> Listing | None:
    """Without images of its own: a ``data.yaml`` that points elsewhere, or LabelMe's copies."""
    if tree.images:
        return None
    if with_copies := labelme.embedded_images(AnnotationFiles(tree, settings)):
        return _list(_choose(with_copies, {"labelme": labelme.read_labelme}, settings))
    return _list(_choose(tree, {"yolo": yolo.read_yolo}, settings))


def _list_file(path: Path, settings: Settings) -> Listing | None:
    """The file stands for the folder that it lies in or, if that has no images, the one above."""
    root = path.absolute().parent
    if path.suffix.lower() in (".yaml", ".yml"):
        given = {"yolo": functools.partial(yolo.read_yolo, is_given=True)}
        listing = _list(_choose(_only(walk(root), path.name), given, settings))
    else:
        if not (tree := walk(root)).images:
            tree = walk(root := root.parent)
        own = path.absolute().relative_to(root).as_posix()
        listing = _list(_best(_only(tree, own), {}, settings, only=own))
    if listing is None:
        raise Error(
            f"{path} annotates no image under {root}. Check the paths in it, or give the folder "
            "of images and name this file with --labels."
        )
    return listing


def _only(tree: Tree, file: str | None) -> Tree:
    """Without the other files that could describe the dataset."""
    kept = [
        each for each in tree.others if each == file or not each.lower().endswith(_DESCRIPTIONS)
    ]
    return replace(tree, others=kept)


READER = Reader(
    "a data.yaml, or an export of COCO, CVAT or Label Studio",
    r".*\.(ya?ml|json|xml)",
    _list_file,
    folder=_list_folder,
    images=_list_images,
)
