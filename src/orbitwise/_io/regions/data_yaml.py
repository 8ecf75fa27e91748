"""Ultralytics' ``data.yaml``: the names of the classes, and where each split's images lie."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orbitwise._core.errors import Error
from orbitwise._core.yaml_files import load_yaml
from orbitwise._io.folders.pairing import folder_of
from orbitwise._io.regions.files import AnnotationFiles
from orbitwise._io.splits import TEST, TRAIN, VALIDATION, role_in
from orbitwise._io.trees import IMAGE_SUFFIXES, Tree, stem_of, walk
from orbitwise._samples.summary import Doubt, Guess

_KEY = r"""(?m)(^|[{{,])\s*["']?({})["']?\s*:"""
_SPLITS = {"train": TRAIN, "val": VALIDATION, "validation": VALIDATION, "test": TEST}
_NOTHING = (None, "", "null", "None", "~")
_NEARBY = ("..", "datasets", "../datasets")


@dataclass(frozen=True)
class DataYaml:
    file: str
    content: Mapping[str, Any]
    """Every scalar is text, so that classes such as ``no`` and ``007`` keep their names."""
    where: str

    def get(self, key: str) -> Any:
        return None if self.content.get(key) in _NOTHING else self.content[key]

    def numbers(self, key: str) -> list[int]:
        """The whole numbers that a key holds, or by which it lists its entries."""
        value = self.get(key) or []
        words = [value] if isinstance(value, str) else list(value)
        if not all(re.fullmatch(r"-?[0-9]{1,18}(\.0*)?", str(word)) for word in words):
            raise Error(f"{self.where}: {key} needs whole numbers. Repair it.")
        return [int(word.partition(".")[0]) for word in words]

    @property
    def names(self) -> dict[int, str]:
        """Empty if it only counts the classes."""
        names, count = self.get("names") or [], self.numbers("nc")
        listed = list(names.values()) if isinstance(names, dict) else names
        if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
            raise Error(f"{self.where}: names is no list of classes. Write names: [cat, dog].")
        if listed and count and count != [len(listed)]:
            raise Error(f"{self.where} has nc: {count[0]}, and {len(listed)} names. Repair one.")
        numbers = self.numbers("names") if isinstance(names, dict) else range(len(listed))
        return dict(sorted(zip(numbers, listed, strict=True)))


def find_data_yaml(files: AnnotationFiles) -> DataYaml | None:
    """The topmost YAML file that names or counts classes. A model's own counts them too."""
    texts = {
        file: text
        for file, text in files.texts(files.ending(".yaml", ".yml"))
        if re.search(_KEY.format("names"), text)
        or (re.search(_KEY.format("nc"), text) and re.search(_KEY.format("train"), text))
    }
    if not texts:
        return None
    file, *others = sorted(texts, key=lambda f: (f.count("/"), stem_of(f) != "data", len(f), f))
    where = files.tree.where(file)
    if not isinstance(content := load_yaml(texts[file].expandtabs(2), where, as_text=True), dict):
        return None
    if others:
        files.notes.append(Guess(f"{file} read, and not {others[0]}", f"--labels {others[0]}"))
    return DataYaml(file, content, where) if {"names", "nc"} & content.keys() else None


class SplitFinder:
    """Ultralytics' resolution, and then what a dataset needs that was moved since."""

    def __init__(self, files: AnnotationFiles, config: DataYaml, *, is_given: bool) -> None:
        self._files, self._config, self.tree = files, config, files.tree
        here, path = folder_of(config.file), str(config.get("path") or "").replace("\\", "/")
        # A relative path starts from the working folder, or from one called datasets.
        starts = [here, self._from_disk(Path.cwd()), *(_join(here, s) for s in _NEARBY)]
        stated = [self._resolved(start, path) for start in starts if path]
        # A folder that was given holds the data, wherever its original lies.
        self._roots = [*stated, here] if is_given else [here, *stated]
        if here.startswith(".."):  # the file was named with --labels
            self._roots.insert(0, "")

    def roles(self) -> tuple[dict[str, str], list[str]]:
        """Each named image's split, and warnings. ``tree`` then holds those that lay outside."""
        roles: dict[str, str] = {}
        notes: list[str] = []
        for key, role in _SPLITS.items():
            entries = self._config.get(key) or []
            for entry in map(str, entries if isinstance(entries, list) else [entries]):
                if not (images := self._images(entry.replace("\\", "/"), notes)):
                    text = f"{self._config.file} has {key}: {entry[:200]}, and no image is there"
                    notes.append(Doubt(f"{text}. Check its path.") if role == TRAIN else text)
                roles = dict.fromkeys(images, role) | roles
        if VALIDATION not in roles.values():  # Ultralytics would stop here
            folders = {f for f in set(map(folder_of, self.tree.images)) if role_in(f) == VALIDATION}
            unnamed = (i for i in self.tree.images if folder_of(i) in folders)
            roles = dict.fromkeys(unnamed, VALIDATION) | roles
        return roles, notes

    def _images(self, entry: str, notes: list[str]) -> list[str]:
        for path in self._places(entry):
            if self._is_file(path):
                return self._listed(path, notes)
            if images := self._below(path):
                return images
        return []

    def _places(self, entry: str) -> Iterator[str]:
        for root in self._roots:
            yield self._resolved(root, entry)
            if entry.startswith("../"):  # Roboflow writes one step too many
                yield self._resolved(root, entry[3:])
        # The path may start on another machine, so as much of its end is used as fits.
        parts = [part for part in entry.split("/") if part.strip(".")]
        folders = sorted({folder_of(file) for file in (*self.tree.images, *self.tree.others)})
        for start in range(len(parts) - (len(parts) > 1 and not entry.endswith(".txt"))):
            end = "/".join(parts[start:])
            yield _join(folder_of(self._config.file), end)
            yield from (folder for folder in folders if folder.endswith(f"/{end}"))

    def _listed(self, file: str, notes: list[str]) -> list[str]:
        """A line is a path from the list's own folder, or from the root."""
        ((_, text),) = self._files.texts([file])
        lines = [line.strip().strip('"').replace("\\", "/") for line in text.splitlines()]
        lines = [line for line in lines if line.lower().endswith(IMAGE_SUFFIXES)]
        starts, known = [folder_of(file), *self._roots], set(self.tree.images)
        paths = ((self._resolved(start, line) for start in starts) for line in lines)
        exact = [
            next((p for p in each if p in known or self._is_outside(p)), None) for each in paths
        ]
        moved = iter(
            self._files.index.named((file, n) for n, p in zip(lines, exact, strict=True) if not p)
        )
        images = list(filter(None, (path or next(moved) for path in exact)))
        for folder in sorted({folder_of(image) for image in images if image not in known}):
            self._take_in(folder)
        if images and len(images) < len(lines):
            notes.append(f"{len(lines) - len(images):,} of the images in {file} are missing")
        return images

    def _below(self, folder: str) -> list[str]:
        self._take_in(folder)
        start = f"{folder}/" if folder else ""
        return [i for i in self.tree.images if i.startswith(start) and i[len(start) :][:3] != "../"]

    def _take_in(self, folder: str) -> None:
        """Add a folder of images that lies outside the tree, with its labels and masks."""
        if not (self.tree.root and folder.startswith("..")):
            return
        beside = ("labels", str(self._config.get("masks_dir") or "masks"))
        for each in {folder, *(beside_images(f"{folder}/", name).rstrip("/") for name in beside)}:
            if (path := Path(self.tree.root, each)).is_dir():
                self.tree = _with(self.tree, walk(path), each)

    def _is_file(self, path: str) -> bool:
        return path in self.tree.others or self._is_outside(path)

    def _is_outside(self, file: str) -> bool:
        root = self.tree.root
        return bool(root and file.startswith("../") and os.path.isfile(root + file))  # noqa: PTH113 (this one never raises)

    def _resolved(self, start: str, path: str) -> str:
        """As the tree names it. A path that leaves the tree and comes back is made short."""
        joined = _join(start, path)
        if not self.tree.root or not (joined.startswith("..") or Path(joined).is_absolute()):
            return joined
        return self._from_disk(Path(os.path.realpath(self.tree.root), joined))

    def _from_disk(self, path: Path) -> str:
        real = Path(os.path.realpath(self.tree.root or "/"))
        if path.anchor != real.anchor:  # another drive
            return path.as_posix()
        return _join("", Path(os.path.relpath(path, real)).as_posix())


def beside_images(path: str, folder: str) -> str:
    """Ultralytics' rule: the last folder called ``images`` gives way to this one."""
    return f"/{folder}/".join(f"/{path}".rsplit("/images/", 1))[1:]


def _join(folder: str, path: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, path))
    return "" if joined == "." else joined


def _with(tree: Tree, more: Tree, folder: str) -> Tree:
    def joined(own: Sequence[str], theirs: Sequence[str]) -> list[str]:
        return sorted({*own, *(f"{folder}/{file}" for file in theirs)})

    return replace(
        tree, images=joined(tree.images, more.images), others=joined(tree.others, more.others)
    )
