"""Which folders are splits, and which only wrap the data."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orbitwise._io.splits import TRAIN, in_order_of_use, is_set_apart, role_in, role_of
from orbitwise._io.trees import Tree

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

Subfolders = Mapping[str, set[str]]


@dataclass(frozen=True)
class SplitFolder:
    """A split, or the whole of a dataset that has none. Paths are empty, or end in a slash."""

    role: str | None
    top: str
    folder: str
    """Where its classes or files lie: ``top``, or a folder that ``top`` only wraps."""

    def within(self, parent: str, role: str | None = None) -> "SplitFolder":
        return SplitFolder(self.role or role, f"{parent}/{self.top}", f"{parent}/{self.folder}")


def find_parts(tree: Tree) -> list[SplitFolder]:
    """In order of use. Images outside all of them are not used."""
    folders = subfolders(tree.images)
    if splits := _splits(folders):
        return [
            SplitFolder(role, f"{name}/", f"{name}/{find_parts(tree.under(name))[0].folder}")
            for role, name in ((role, splits[role]) for role in in_order_of_use(splits))
        ]
    if (only := _wrapper(tree, folders)) is not None:
        return [part.within(only, role_of(only)) for part in find_parts(tree.under(only))]
    return [SplitFolder(None, "", "")]


def subfolders(files: Sequence[str]) -> dict[str, set[str]]:
    """Each folder at the top, with the folders in it."""
    found: dict[str, set[str]] = {}
    for path in {file.rpartition("/")[0] for file in files} - {""}:
        top, *below = path.split("/")
        found.setdefault(top, set()).update(below[:1])
    return dict(sorted(found.items()))


def folders_down_to(path: str) -> list[str]:
    return ["", *(path[: end + 1] for end, letter in enumerate(path) if letter == "/")]


def _splits(folders: Subfolders) -> dict[str | None, str]:
    """The folder of each split. Alone, "train" may be a class, beside "car" and "ship"."""
    exact: dict[str | None, str] = {role_of(name): name for name in folders if role_of(name)}
    if len(folders) < 2:
        return {}
    if len(exact) == len(folders) or (TRAIN in exact and len(exact) > 1):
        # A name such as val2017 beside them still fills a role that is free.
        loose = {role_in(name): name for name in folders if not is_set_apart(name)}
        return {role: name for role, name in {**loose, **exact}.items() if role}
    named: dict[str | None, list[str]] = {}
    for name in folders:
        if role := None if is_set_apart(name) else role_in(name):
            named.setdefault(role, []).append(name)
    if any(len(names) > 1 for role, names in named.items() if role not in exact):
        return {}
    splits = {**{role: names[0] for role, names in named.items()}, **exact}
    others = [name for name in folders if name not in splits.values()]
    if not others:
        return splits
    if TRAIN not in splits:
        return {}
    are_alike = len(splits) > 1 and len({_without_role(name) for name in splits.values()}) == 1
    classes = folders[splits[TRAIN]]

    def is_split(name: str) -> bool:
        has_the_classes = len(classes) > 1 and folders[name] <= classes
        is_lone = TRAIN in exact and len(others) == 1
        return is_set_apart(name) or (has_the_classes and (is_lone or bool(folders[name])))

    return splits if are_alike or all(map(is_split, others)) else {}


def _without_role(name: str) -> str:
    return "_".join(word for word in re.findall("[a-z]+", name.lower()) if not role_of(word))


def _wrapper(tree: Tree, folders: Subfolders) -> str | None:
    """The folder that holds the dataset, as an archive's top folder does, and is no class."""
    if len(folders) != 1:
        # Beside a folder with the splits, others hold such things as a README's figures.
        split = [name for name, below in folders.items() if has_splits(below)]
        return split[0] if len(split) == 1 else None
    (folder,) = folders
    nested = sum(file.count("/") > 1 for file in tree.images)
    has_metadata = any(f"{folder}/{name}" in tree.others for name in METADATA)
    return folder if role_of(folder) or has_metadata or 2 * nested > len(tree.images) else None


def has_splits(names: set[str]) -> bool:
    roles = set(map(role_of, names)) - {None}
    return TRAIN in roles and len(roles) > 1
