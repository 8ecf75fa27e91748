"""Telling a column of classes from one of tags, boxes, masks or measurements."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from orbitwise._io.faults import Unsupported
from orbitwise._io.tables.cells import is_number, parse_number

_QUOTED = r"""(?:"[^"]*"|'[^']*'|-?[\d.]+)"""
_LIST = re.compile(rf"\[\s*(?:{_QUOTED}(?:[\s,]+{_QUOTED})*)?\s*\]")
_NESTED = re.compile(r"""\[\s*[\[{]|\{\s*["']""")
_BOXES = re.compile(r"(\S+( [\d.]+){4} ?)+")
_LEAST_SHARE_COMBINED = 0.1


def single_classes(cells: Sequence[str], column: str, *, was_asked_for: bool) -> list[str]:
    """One class for each cell, or a refusal. ``column`` starts that message."""
    plain = {cell: _unwrapped(cell, column) for cell in dict.fromkeys(cells)}
    distinct = set(plain.values()) - {""}
    # A few fractions may be codes, such as 1.1 and 1.2. Many are measurements.
    is_varied = 2 * len(distinct) > len(cells)
    if is_varied and all(map(is_number, distinct)):
        if fractions := [cell for cell in distinct if parse_number(cell, ".") % 1 > 0]:
            finding = f"{column} holds measurements such as {min(fractions)}"
            raise Unsupported.of(
                finding, "numbers to predict", "Choose another with --label-column."
            )
    elif is_varied and all(_BOXES.fullmatch(cell) or _is_runs(cell) for cell in distinct):
        raise Unsupported.of(f"{column} holds boxes or masks", "those")
    if not was_asked_for and (tags := _combined(distinct)):
        way_out = "If each combination is a class, name the column with --label-column."
        raise Unsupported.of(f"{column} holds tags such as {tags!r}", "multi-label tags", way_out)
    return [plain[cell] for cell in cells]


def _unwrapped(cell: str, column: str) -> str:
    """A list of one class is that class, and a one-hot list is its number."""
    if cell.startswith('{"choices"'):  # Label Studio's way to write a list
        with suppress(ValueError, RecursionError):
            cell = json.dumps(json.loads(cell)["choices"], ensure_ascii=False)
    if _NESTED.match(cell):
        raise Unsupported.of(f"{column} holds nested values such as {cell[:40]}", "boxes and masks")
    if not _LIST.fullmatch(cell):
        return cell
    items = [
        re.sub(r"\.0*$", "", i) if i[0] not in "'\"" else i[1:-1] for i in re.findall(_QUOTED, cell)
    ]
    if len(items) > 1 and sorted(items) == ["0"] * (len(items) - 1) + ["1"]:
        return str(items.index("1"))
    if len(items) > 1:
        raise Unsupported.of(f"{column} holds lists such as {cell[:40]}", "multi-label tags")
    return "".join(items)


def _is_runs(cell: str) -> bool:
    """A mask in run-length code."""
    words = cell.split()
    return len(words) >= 8 and all(map(str.isdecimal, words))


def _combined(labels: set[str]) -> str | None:
    """A label that joins several tags. The words of a name such as "sea lion" do not recombine."""
    words = {label: re.split(r"\s*[,;|]\s*|\s+", label) for label in labels}
    several = sorted(label for label in labels if len(words[label]) > 1)
    of_others = [label for label in several if labels.issuperset(words[label])]
    if of_others and len(of_others) >= _LEAST_SHARE_COMBINED * len(labels):
        return of_others[0]
    vocabulary = {word for parts in words.values() for word in parts}
    is_uneven = len(set(map(len, words.values()))) > 2
    return several[0] if is_uneven and len(labels) > len(vocabulary) else None
