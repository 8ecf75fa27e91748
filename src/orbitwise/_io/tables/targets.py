"""Telling a column of classes from one of tags, measurements, boxes or masks."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np

from orbitwise._core.errors import Error
from orbitwise._core.targets import Classes, Numbers, Tags
from orbitwise._io.faults import Unsupported
from orbitwise._io.labels import Labels, natural_order, text_labels
from orbitwise._io.tables.cells import is_number, parse_number
from orbitwise._io.targets.annotations import Annotations
from orbitwise._io.targets.values import list_numbers, list_tags

_QUOTED = r"""(?:"[^"]*"|'[^']*'|-?[\d.]+)"""
_LIST = re.compile(rf"\[\s*(?:{_QUOTED}(?:[\s,]+{_QUOTED})*)?\s*\]")
_NESTED = re.compile(r"""\[\s*[\[{]|\{\s*["']""")
_BOXES = re.compile(r"(\S+( [\d.]+){4} ?)+")
_NO_NUMBER = {"", "na", "n/a", "null", "none", "-", "?"}
_LEAST_SHARE_COMBINED = 0.1
_MOST_CODES, _MOSTLY = 20, 0.8


class RichLabel(str):
    """A label that holds tags or numbers. As text it is what a message shows of it."""

    task: str
    values: Mapping[str, float]

    @classmethod
    def of(cls, task: str, values: Mapping[str, float]) -> "RichLabel":
        shown = filter(values.get, values) if task == Tags.task else map(repr, values.values())
        label = cls(", ".join(shown) or "(no tags)")
        label.task, label.values = task, values
        return label


def tag_label(tags: Iterable[str]) -> RichLabel:
    return RichLabel.of(Tags.task, dict.fromkeys(sorted(set(tags) - {""}, key=natural_order), 1))


def labels_from(cells: Sequence[str], where: str) -> Labels | Annotations:
    """Of what :func:`read_column` and its kin return. An empty text is no label."""
    valued = [cell for cell in cells if isinstance(cell, RichLabel)]
    if not valued:
        return text_labels(cells)
    names = list(dict.fromkeys(name for cell in valued for name in cell.values))
    if any(len(cell.values) < len(names) for cell in valued):
        names.sort(key=natural_order)
    if not names:
        raise Error(f"{where}: no item has a tag. Give at least one.")
    rows = (cell.values if isinstance(cell, RichLabel) else None for cell in cells)
    table = np.array([[np.nan if row is None else row.get(n, 0) for n in names] for row in rows])
    return (list_tags if valued[0].task == Tags.task else list_numbers)(table, names, where)


def read_column(
    cells: Sequence[str], name: str, where: str, task: str | None, *, was_asked_for: bool
) -> list[str]:
    """A label for each cell. ``where`` starts a message."""
    lists = {cell: _listed(cell, where) for cell in dict.fromkeys(cells)}
    plain = {cell: cell if items is None else "".join(items) for cell, items in lists.items()}
    distinct = set(plain.values()) - {""}
    if several := [cell for cell, items in lists.items() if items and items[1:]]:
        return _from_lists(cells, lists, f"{where} holds lists such as {several[0][:40]}", task)
    if task == Numbers.task or (task is None and are_measurements(distinct, len(cells))):
        return read_numbers({name: [plain[cell] for cell in cells]}, where)
    is_varied = 2 * len(distinct) > len(cells)
    if is_varied and all(_BOXES.fullmatch(cell) or _is_runs(cell) for cell in distinct):
        raise Unsupported.of(f"{where} holds boxes or masks")
    if task == Tags.task or (not (task or was_asked_for) and _are_combined(distinct)):
        is_listed = any(items is not None for items in lists.values())
        marks = r"\s*[,;|]\s*" if is_listed or re.search("[,;|]", "".join(distinct)) else r"\s+"
        return [tag_label(re.split(marks, plain[cell])) for cell in cells]
    return [plain[cell] for cell in cells]


def are_measurements(cells: Iterable[str], count: int) -> bool:
    """A few fractions may be codes, such as 1.1 and 1.2. Many are measurements."""
    distinct = {cell for cell in cells if cell.lower() not in _NO_NUMBER}
    numbers = set(filter(is_number, distinct))  # a stray word is named when they are read
    if len(distinct) <= min(count / 2, _MOST_CODES) or len(numbers) < _MOSTLY * len(distinct):
        return False
    mark = _decimal_mark(numbers)
    return any(parse_number(cell, mark) % 1 > 0 for cell in numbers)


def read_numbers(columns: Mapping[str, Sequence[str]], where: str) -> list[str]:
    """A label for each row; none where a number is missing."""
    given = {cell for cells in columns.values() for cell in cells if cell.lower() not in _NO_NUMBER}
    mark = _decimal_mark(given)
    numbers = {cell: parse_number(cell, mark) for cell in given}
    if bad := sorted(cell for cell, number in numbers.items() if np.isnan(number)):
        raise Error(f"{where} holds {bad[0]!r}, which is no number. Correct it, or leave it empty.")
    if given and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in given):
        raise Error(f"{where}: {min(given)} may be a fraction or thousands. Write a decimal point.")
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    return [
        RichLabel.of(Numbers.task, {name: numbers[cell] for name, cell in row.items()})
        if given.issuperset(row.values())
        else ""
        for row in rows
    ]


def _decimal_mark(cells: Iterable[str]) -> str:
    commas = (cell for cell in cells if np.isnan(parse_number(cell, ".")))
    return "," if any(map(is_number, commas)) else "."


def _listed(cell: str, where: str) -> list[str] | None:
    """The entries of a cell that is a list."""
    if cell.startswith('{"choices"'):  # Label Studio's way to write a list
        with suppress(ValueError, RecursionError):
            cell = json.dumps(json.loads(cell)["choices"], ensure_ascii=False)
    if _NESTED.match(cell):
        raise Unsupported.of(f"{where} holds nested values such as {cell[:40]}")
    if not _LIST.fullmatch(cell):
        return None
    entries = re.findall(_QUOTED, cell)
    return [e[1:-1] if e[0] in "'\"" else re.sub(r"\.0*$", "", e) for e in entries]


def _from_lists(
    cells: Sequence[str], lists: Mapping[str, list[str] | None], finding: str, task: str | None
) -> list[str]:
    """Lists of one length may be one-hot rows, flags or measurements. Any others name tags."""
    rows = {cell: [cell] if items is None else items for cell, items in lists.items() if cell}
    entries = {entry for items in rows.values() for entry in items}
    widths = set(map(len, rows.values()))
    is_table = len(widths) == 1 and all(map(is_number, entries))
    if is_table and (task == Numbers.task or any("." in entry for entry in entries)):
        blank = [""] * max(widths)
        columns = zip(*(rows.get(cell, blank) for cell in cells), strict=True)
        return read_numbers({str(i): column for i, column in enumerate(columns)}, finding)
    is_flags = is_table and entries <= {"0", "1"}
    if is_flags and task != Tags.task and all(items.count("1") == 1 for items in rows.values()):
        return [str(rows[cell].index("1")) if cell else "" for cell in cells]
    if task in (Classes.task, Numbers.task):
        raise Error(f"{finding}, which are tags. Leave out --task {task}.")
    if is_flags:
        flags = {c: {str(i): int(flag) for i, flag in enumerate(row)} for c, row in rows.items()}
        return [RichLabel.of(Tags.task, flags[cell]) if cell else "" for cell in cells]
    return [tag_label(rows[cell]) if cell else "" for cell in cells]


def _is_runs(cell: str) -> bool:
    """A mask in run-length code."""
    words = cell.split()
    return len(words) >= 8 and all(map(str.isdecimal, words))


def _are_combined(labels: set[str]) -> bool:
    """Whether labels join several tags. The words of a name such as "sea lion" do not recombine."""
    words = {label: re.split(r"\s*[,;|]\s*|\s+", label) for label in labels}
    of_others = [label for label in labels if words[label][1:] and labels.issuperset(words[label])]
    if of_others and len(of_others) >= _LEAST_SHARE_COMBINED * len(labels):
        return True
    if any("|" in label for label in labels):  # no class is named so
        return True
    vocabulary = {word for parts in words.values() for word in parts}
    return len(set(map(len, words.values()))) > 2 and len(labels) > len(vocabulary)
