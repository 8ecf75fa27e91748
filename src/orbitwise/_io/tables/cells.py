"""What a cell holds: a number as spreadsheets write it, or the name of a file."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from urllib.parse import unquote

import numpy as np

from orbitwise._io.labels import NOT_A_NUMBER
from orbitwise._io.trees import IMAGE_SUFFIXES, base_name, stem_of

_MISSING = re.compile(r"#(N/A|NV|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)")
# Servers put a random code before the name of an uploaded file.
_UPLOAD_CODE = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}[-_]|[0-9a-f]{8}-")
BY_NAME, BY_STEM, BY_NUMBER = 3, 2, 1


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+|\d*)"
    return re.compile(rf"[-+]?(?=[{decimal}]?\d){whole}(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse_number(cell: str, decimal: str) -> float:
    """NaN if the cell is not a number under this decimal mark."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if not _PATTERNS[decimal].fullmatch(text):
        return np.nan
    return float(re.sub(rf"[^-+\deE{decimal}]", "", text).replace(",", "."))


def is_number(cell: str) -> bool:
    return not (np.isnan(parse_number(cell, ".")) and np.isnan(parse_number(cell, ",")))


def whole_number_in(cell: str) -> int | None:
    """The value of ``12``, ``12.0``, ``12,0`` or ``1.2e1``."""
    value = parse_number(cell, "," if re.fullmatch(r"-?\d+,0{1,2}", cell) else ".")
    return int(value) if abs(value) < 2**53 and value.is_integer() else None


def tidy_names(cells: Sequence[str]) -> list[str]:
    """Labels or groups. ``1.0`` is ``1`` in a column of whole numbers; NaN and errors go."""
    tidy = {c: "" if c in NOT_A_NUMBER or _MISSING.fullmatch(c) else c for c in set(cells)}
    numbers = {cell: whole_number_in(cell) for cell in tidy.values() if is_number(cell)}
    if None not in numbers.values():
        is_code = re.compile("0[0-9]+").fullmatch  # 007 is a name
        tidy.update({cell: str(n) for cell, n in numbers.items() if not is_code(cell)})
    return [tidy[cell] for cell in cells]


def looks_like_file(cell: str) -> bool:
    return cell.lower().endswith(IMAGE_SUFFIXES)


class FileIndex:
    """A cell may give more or less of the path, no suffix, another case, or 7 for 007."""

    def __init__(self, files: Sequence[str]) -> None:
        self.files = files
        self._exact = {file: [place] for place, file in enumerate(files)}

    def find(self, cell: str) -> tuple[Sequence[int], int]:
        """The places of the files that fit best, and how sure the match is."""
        if cell in self._exact:
            return self._exact[cell], BY_NAME
        path = _folded(cell)
        name = base_name(path)
        for index, sureness in ((self._by_name, BY_NAME), (self._by_stem, BY_STEM)):
            if name in index:
                return self._closest(path, index[name]), sureness
        if self._by_number and (number := str(whole_number_in(cell))) in self._by_number:
            return self._by_number[number], BY_NUMBER
        return self._find_uploaded(cell)

    def _find_uploaded(self, cell: str) -> tuple[Sequence[int], int]:
        """The cell is an address on a server, which has escaped the name or added to it."""
        address = unquote(cell).rpartition("?d=")[2].partition("?")[0]
        if not looks_like_file(address):
            return (), 0
        path = _folded(address)
        name = base_name(path)
        if name in self._by_name:
            return self._closest(path, self._by_name[name]), BY_NAME
        code = _UPLOAD_CODE.match(name)
        # Eight digits may as well be a date, which belongs to the name.
        if code and ("upload" in path or not code[0][:-1].isdecimal()):
            places = self._by_safe_name.get(_safe(name[code.end() :]), ())
            return places, BY_NAME if places else 0
        return (), 0

    def _closest(self, path: str, places: list[int]) -> list[int]:
        """Those that share the most folders with the path, and contradict none."""
        folders = [part for part in path.split("/")[-2::-1] if part not in ("", ".", "..")]
        if not folders:
            return places
        shared = {}
        for place in places:
            pairs = list(zip(folders, self._folded[place].split("/")[-2::-1], strict=False))
            agreeing = next((i for i, (a, b) in enumerate(pairs) if a != b), len(pairs))
            if agreeing or not pairs:
                shared[place] = agreeing
        most = max(shared.values(), default=0)
        return [place for place, count in shared.items() if count == most]

    @cached_property
    def _folded(self) -> list[str]:
        return [_folded(file) for file in self.files]

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        return _places(map(base_name, self._folded))

    @cached_property
    def _by_safe_name(self) -> dict[str, list[int]]:
        return _places(_safe(base_name(file)) for file in self._folded)

    @cached_property
    def _by_stem(self) -> dict[str, list[int]]:
        return _places(map(stem_of, self._folded))

    @cached_property
    def _by_number(self) -> dict[str, list[int]]:
        numbered = (re.fullmatch("0*([0-9]{1,15})", stem_of(file)) for file in self._folded)
        return _places(found[1] if found else "" for found in numbered)


def _places(keys: Iterable[str]) -> dict[str, list[int]]:
    index: dict[str, list[int]] = {}
    for place, key in enumerate(keys):
        if key:
            index.setdefault(key, []).append(place)
    return index


def _safe(name: str) -> str:
    """As a server stores it: with underscores for spaces, and without brackets and the like."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _folded(path: str) -> str:
    return unicodedata.normalize("NFKC", path).casefold().replace("\\", "/")
