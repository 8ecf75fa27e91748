"""Labels from the folders that images lie in."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._io.folders.files import list_files, own_folders
from orbitwise._io.folders.parts import has_splits, subfolders
from orbitwise._io.labels import text_labels
from orbitwise._io.listing import Listing, Split
from orbitwise._io.options import Settings
from orbitwise._io.splits import in_order_of_use, means_unlabelled, role_in, role_of
from orbitwise._io.tables.columns import FILE_PREFIX, NO_COLUMN, OWN_FOLDER, TOP_FOLDER
from orbitwise._io.trees import Tree, stem_of
from orbitwise._samples.summary import Guess


def class_folders(files: Sequence[str]) -> list[str]:
    return [name for name in subfolders(files) if not means_unlabelled(name)]


def labels_in_paths(paths: Sequence[str], part: str | None) -> list[str]:
    """What ``--label-column`` calls ``part``; by default the top folder. Empty if there is none."""
    if part == FILE_PREFIX:  # as in cat.17.jpg and great_dane_3.jpg
        return [re.sub(r"[\W_]*[0-9].*", "", stem_of(path)) for path in paths]
    if part == OWN_FOLDER:
        return own_folders(paths)
    return [path.partition("/")[0] if "/" in path else "" for path in paths]


def list_classes(tree: Tree, settings: Settings, *, is_split: bool) -> Listing:
    names = set(class_folders(tree.images))
    if settings.label_column == FILE_PREFIX:
        return replace(
            list_files(tree, tree.images, tree.unused()),
            labels=replace(text_labels(labels_in_paths(tree.images, FILE_PREFIX)), are_named=True),
            reading="images, labelled by the start of their names",
            took_label_column=True,
        )
    if not names or settings.label_column == NO_COLUMN:
        return replace(list_files(tree, tree.images, tree.unused()), reading="images, no labels")
    files, skipped = [], tree.unused()
    for file in tree.images:
        top, slash, _ = file.partition("/")
        if slash and top in names:
            files.append(file)
        else:
            skipped.append(Skipped(file, "it has no label" if slash else "not in a class folder"))
    if not is_split and len(names) > 1 and all(map(role_in, names)) and not settings.label_column:
        raise Error(
            f"{tree.name}: {', '.join(sorted(names))} look like splits, not classes. Give one of "
            f"them, and another as --test; or pass --label-column {TOP_FOLDER}."
        )
    below = subfolders(files)
    inner = set().union(*below.values())
    roles = [role_of(file.split("/")[1]) for file in files] if has_splits(inner) else [None]
    if is_split or not all(roles):
        return _list(tree, files, files, skipped, settings, is_split=is_split)

    def list_split(role: str, skipped: Sequence[Skipped] = ()) -> Listing:
        own = [file for file, its in zip(files, roles, strict=True) if its == role]
        paths = ["/".join(file.split("/", 2)[::2]) for file in own]
        listing = _list(tree, own, paths, skipped, settings, is_split=False)
        return replace(listing, reading="class folders, with the splits inside each")

    first, *rest = in_order_of_use(roles)
    tests = [Split(role, role, functools.partial(list_split, role)) for role in rest]
    return replace(list_split(first, skipped), tests=tuple(tests))


def _list(
    tree: Tree,
    files: Sequence[str],
    paths: Sequence[str],
    skipped: Sequence[Skipped],
    settings: Settings,
    *,
    is_split: bool,
) -> Listing:
    """``paths`` are the files without any folder that names a split."""
    names, notes = labels_in_paths(paths, settings.label_column), []
    below = subfolders(paths)
    nested = [
        f"{top}/{name}" for top, inner in below.items() if len(inner) > 1 for name in sorted(inner)
    ]
    is_chosen = settings.label_column in (OWN_FOLDER, TOP_FOLDER)
    if nested and not is_chosen and settings.group_column != OWN_FOLDER:
        if not is_split and _repeat(list(below.values())):
            raise Error(
                f"{tree.name}: {' and '.join(list(below)[:2])} have the same subfolders, so either "
                f"level could be the classes. Pass --label-column {TOP_FOLDER} or --label-column "
                f"{OWN_FOLDER}; or give one of them, and perhaps another as --test."
            )
        merged = f"{len(nested):,} subfolders, such as {nested[0]}, merged into their classes"
        flag = f"--label-column {OWN_FOLDER}"
        notes.append(Guess(f"{merged} ({flag} makes each a class)", flag))
    return replace(
        list_files(tree, files, skipped),
        labels=replace(text_labels(names), are_named=True),
        notes=tuple(notes),
        reading="class folders",
        took_label_column=is_chosen,
    )


def _repeat(inner: Sequence[set[str]]) -> bool:
    """Whether the subfolders recur, as the classes of splits with unknown names do."""
    fullest = max(inner, key=len)
    # Clips and sessions are numbered anew in each class, so numbers must agree in full.
    is_numbered = any(re.search("[0-9]", name) for name in fullest)
    alike = (names == fullest if is_numbered else names <= fullest for names in inner if names)
    return sum(len(names) > 1 for names in inner) > 1 and all(alike)
