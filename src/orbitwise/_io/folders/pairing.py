"""Which image an annotation belongs to. A name that is only near an image's belongs to none."""

import posixpath
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from orbitwise._io.splits import role_in
from orbitwise._io.tables.cells import FileIndex
from orbitwise._io.trees import stem_of

SAYS_IMAGES = re.compile("image|img", re.I)
_LAST_WORD = re.compile(r"[_. -]+[^_. -]+$|(?<=\d)[^\W\d_]+$")
_FIRST_WORD = re.compile(r"^[^\W\d_]+([_. -]+|(?=\d))")
_MOST_WORDS, _FEW_FOLDERS = 4, 8

Namesakes = Mapping[str, str]
"""Images of one name, by their folders."""


class Pair(NamedTuple):
    label: str
    image: str
    pattern: str
    """The label's name with ``*`` for the part that is the image's, as in ``*_mask``."""


class ImageIndex:
    """Finds images by name. Among namesakes, the folder that is most like the annotation's wins."""

    def __init__(self, images: Sequence[str]) -> None:
        self._images = images
        self._choices: dict[tuple[str, ...], tuple[str | None, bool]] = {}

    def named(self, references: Iterable[tuple[str, str]], split: str = "") -> list[str | None]:
        """For each annotation file and the path that it gives, which may be another machine's.

        ``split`` holds further words for the images' folder, such as ``instances_val2017``.
        """

        def wishes() -> Iterator[tuple[str, Namesakes]]:
            for file, path in references:
                folder, _, name = path.replace("\\", "/").rpartition("/")
                namesakes = self._by_name.get(name) or self._respelled(path, name)
                yield _joined(folder_of(file), folder), namesakes

        return self._choose(wishes(), split)

    def pairs(self, labels: Sequence[str]) -> list[Pair]:
        """For files that have their image's name, perhaps with words added or changed."""
        spelled = [self._spelled(_folded(stem_of(label))) for label in labels]
        images = self._choose(
            (folder_of(label), namesakes)
            for label, (namesakes, _, _) in zip(labels, spelled, strict=True)
        )
        # What the images add to the shared name is a habit of the set, and no accident of one file.
        habits = Counter(habit for _, _, habit in spelled)
        return [
            Pair(label, image, pattern)
            for label, image, (_, pattern, habit) in zip(labels, images, spelled, strict=True)
            if image and (habit == "*" or habits[habit] >= min(2, len(labels)))
        ]

    def one_each(self, labels: Sequence[str]) -> dict[str, str]:
        """The image of each label file that is named in the way that most of them are."""
        pairs = self.pairs(labels)
        patterns = Counter(pair.pattern for pair in pairs)
        usual = max(patterns, key=lambda pattern: (patterns[pattern], -len(pattern)), default="")
        if usual != "*" and 2 * patterns[usual] <= len(labels):
            usual = "*"
        return {pair.label: pair.image for pair in pairs if pair.pattern == usual}

    def _spelled(self, stem: str) -> tuple[Namesakes, str, str]:
        """The images that fit, and the patterns of the label's name and of theirs."""
        for key, pattern in _shortened(stem):
            if key in self._by_stem:
                return self._by_stem[key], pattern, "*"
        for key, pattern in _shortened(stem):
            if len(habits := self._by_short_stem.get(key, {})) == 1:
                ((habit, namesakes),) = habits.items()
                return namesakes, pattern, habit
        return {}, "", ""

    def _choose(self, wishes: Iterable[tuple[str, Namesakes]], split: str = "") -> list[str | None]:
        """``val/7.txt`` does not label ``train/7.jpg``, unless most of the set is laid out so."""
        chosen: list[str | None] = []
        astray = []
        for hint, namesakes in wishes:
            key = (hint, split, *self._shortlist(hint, namesakes))
            if key not in self._choices:
                self._choices[key] = self._closest(hint, split, key[2:])
            folder, is_astray = self._choices[key]
            if is_astray:
                astray.append(len(chosen))
            chosen.append(None if folder is None else namesakes[folder])
        for place in astray if 2 * len(astray) <= len(chosen) - chosen.count(None) else ():
            chosen[place] = None
        return chosen

    def _shortlist(self, hint: str, namesakes: Namesakes) -> Iterable[str]:
        """A set with a folder for each video has thousands of namesakes."""
        if len(namesakes) <= _FEW_FOLDERS:
            return namesakes
        telling = [self._with_word[word] for word in _words(hint) if word in self._with_word]
        return [f for f in min(telling, key=len, default=[]) if f in namesakes] or namesakes

    def _closest(self, hint: str, split: str, folders: Sequence[str]) -> tuple[str | None, bool]:
        """None for a tie. Also whether the hint speaks of some other folder of images."""
        wanted = _words(f"{hint}/{split}")

        def likeness(folder: str) -> tuple[int, ...]:
            ends = zip(reversed(hint.split("/")), reversed(folder.split("/")), strict=False)
            shared_end = [*(a == b for a, b in ends), False].index(False)
            shared = len(wanted & _words(folder))
            says_images = bool(SAYS_IMAGES.search(folder))
            return folder == hint, shared, shared_end, says_images, -folder.count("/")

        ranked = sorted(folders, key=likeness, reverse=True)
        if not ranked or (ranked[1:] and likeness(ranked[0]) == likeness(ranked[1])):
            return None, False
        best = ranked[0]
        roles = {role_in(f"{hint}/{split}"), role_in(best)} - {None}
        elsewhere = any(word in self._with_word for word in wanted - _words(best))
        return best, best != hint and (len(roles) > 1 or elsewhere)

    def _respelled(self, path: str, name: str) -> Namesakes:
        """In another case, without its suffix, or as a server renamed an upload."""
        places = self._loosely.find(name)[0] or self._loosely.find(path)[0]
        return {folder_of(self._images[place]): self._images[place] for place in places}

    @cached_property
    def _loosely(self) -> FileIndex:
        return FileIndex(self._images)

    @cached_property
    def _by_name(self) -> dict[str, dict[str, str]]:
        index: dict[str, dict[str, str]] = defaultdict(dict)
        for image in self._images:
            folder, _, name = image.rpartition("/")
            index[name][folder] = image
        return index

    @cached_property
    def _by_stem(self) -> dict[str, dict[str, str]]:
        index: dict[str, dict[str, str]] = defaultdict(dict)
        for image in self._images:
            index[_folded(stem_of(image))].setdefault(folder_of(image), image)
        return index

    @cached_property
    def _by_short_stem(self) -> dict[str, dict[str, Namesakes]]:
        """Numbers tell images apart, so only words are left off."""
        index: dict[str, dict[str, Namesakes]] = defaultdict(dict)
        for stem, namesakes in self._by_stem.items():
            for key, pattern in _shortened(stem):
                if not re.search(r"[_. -]\d+(?![^\W_])", pattern):
                    index[key][pattern] = namesakes
        return index

    @cached_property
    def _with_word(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for folder in sorted(set(map(folder_of, self._images))):
            for word in _words(folder):
                index[word].append(folder)
        return index


def folder_of(file: str) -> str:
    return file.rpartition("/")[0]


def _shortened(stem: str) -> Iterator[tuple[str, str]]:
    """The name itself, and then with ever more words left off; each with its pattern."""
    key = stem
    for _ in range(_MOST_WORDS + 1):
        end = stem[len(key) :]
        yield key, f"*{end}"
        if (start := _FIRST_WORD.match(key)) and start.end() < len(key):
            yield key[start.end() :], f"{start[0]}*{end}"
        if not (last := _LAST_WORD.search(key)) or not (key := key[: last.start()]):
            return


def _folded(stem: str) -> str:
    return unicodedata.normalize("NFC", stem).casefold()


@lru_cache(4096)
def _joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path)).removesuffix(".")


@lru_cache(4096)
def _words(folder: str) -> frozenset[str]:
    """With its split, under one name for ``val``, ``valid`` and CamVid's ``valannot``."""
    words = re.findall(r"[^\W_]+", folder := folder.casefold().replace("annot", "/annot"))
    return frozenset(filter(None, (*words, role_in(folder))))
