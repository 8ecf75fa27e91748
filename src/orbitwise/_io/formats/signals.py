"""Tables with one signal to a row, as in the UCR archive."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._io.formats.arrays import list_arrays
from orbitwise._io.labels import text_labels
from orbitwise._io.listing import Listing, Reader
from orbitwise._io.options import Settings
from orbitwise._io.tables import columns
from orbitwise._io.tables.cells import is_number, looks_like_file, parse_number, whole_number_in
from orbitwise._io.tables.columns import find_column, plain
from orbitwise._io.tables.labels import LabelTable
from orbitwise._io.tables.rows import Row, Table, read_table
from orbitwise._io.trees import Tree, beside

_FILE = r".*(\.(csv|tsv|tab|txt|xlsx|xlsm|jsonl|ndjson|json)|_train|_test)"
_TRAINING_FILE = re.compile(r"(.*_)(TRAIN|train)(\.(?i:tsv|txt|csv|xlsx))?")
_NOT_VALUES = columns.BOOKKEEPING_NAMES | columns.GROUP_NAMES | columns.FILE_NAMES


def _list_file(path: Path, settings: Settings) -> Listing:
    return _list(beside(path, _test_file(path.name)), path.name, settings)


def _list_folder(tree: Tree, settings: Settings) -> Listing | None:
    files = [file for file in tree.others if _test_file(file)]
    if len({file.rpartition(".")[0] or file for file in files}) > 1:
        raise Error(f"{tree.name} holds several sets of signals, such as {files[0]}. Name one.")
    return _list(tree, files[0], settings) if files else None


def _list(tree: Tree, file: str, settings: Settings) -> Listing:
    def list_one(name: str) -> Listing:
        return list_signals(read_table(tree.content(name), tree.where(name), settings), settings)

    test = _test_file(file)
    return replace(list_one(file), test=(lambda: list_one(test)) if test in tree.others else None)


def _test_file(file: str) -> str:
    """``Name_TEST.tsv`` for ``Name_TRAIN.tsv``; empty for other names."""
    if not (found := _TRAINING_FILE.fullmatch(file)):
        return ""
    return found[1] + ("TEST" if found[2].isupper() else "test") + (found[3] or "")


def list_signals(table: Table, settings: Settings) -> Listing:
    body, skipped = _body(table, settings)
    names, where = body.names, table.where
    label = _label_column(body, settings)
    aside = {label, find_column(names, settings.group_column or "")}
    aside |= _bookkeeping(names)
    filled = [i for i in range(len(names)) if any(row.cells[i] for row in body.rows)]
    if any(names):  # named columns of text, such as comments
        filled = [i for i in filled if any(is_number(row.cells[i]) for row in body.rows)]
    used = [i for i in filled if i not in aside]
    if not used or (len(used) == 1 and any(map(looks_like_file, body.rows[0].cells))):
        raise _not_signals(where)
    in_file_order, used = used, _in_time_order(names, used)
    x = _values(body, used)
    labels, origin = (None, "no labels") if label is None else body.labels_in(label)

    faults = {i: "it has no label" for i, name in enumerate(labels or ()) if not name}
    for i in np.flatnonzero(~np.isfinite(x).all(1)).tolist():
        column = used[int(np.isfinite(x[i]).argmin())]
        cell = body.rows[i].cells[column]
        faults[i] = f"column {column + 1} " + (f"holds {cell[:40]!r}" if cell else "is empty")
    if len(faults) == len(x) or (faults and not settings.skip_bad):
        raise Error(
            f"{where}, line {body.rows[min(faults)].line}: {faults[min(faults)]}. Every signal "
            "needs a label and the same count of finite numbers; fix the row, or pass --skip-bad."
        )
    skipped += [Skipped(f"line {body.rows[i].line}", why) for i, why in sorted(faults.items())]
    kept = [i for i in range(len(x)) if i not in faults]
    listing = list_arrays({"x": x[kept]}, where, replace(settings, layout=None))
    left_out = [repr(name) for i, name in enumerate(names) if name and i not in (*used, label)]
    notes = [f"signals of {len(used)} values, {origin}"]
    notes += [f"not part of the signal: {', '.join(left_out)}"] if left_out else []
    notes += ["columns put in the order of their numbers"] if used != in_file_order else []
    notes += ["a row of numbers taken as the header"] if any(map(is_number, names)) else []
    return replace(
        listing,
        labels=None if labels is None else text_labels([labels[i] for i in kept]),
        columns=body.only(kept).columns(),
        rows=np.array(kept, np.int64),
        skipped=tuple(skipped),
        notes=(*table.notes, *notes),
    )


def _body(table: Table, settings: Settings) -> tuple[LabelTable, list[Skipped]]:
    """The rows of data under their header, and the rows around them."""
    rows = table.rows
    usual = float(np.median([_count_numbers(row) for row in rows[-9:]]))
    start = next((i for i, row in enumerate(rows) if _is_data(row, usual)), None)
    if start is None:
        raise _not_signals(table.where)
    if table.has_header:
        start = 1
    elif _is_numbered_header(rows[start : start + 2], settings):
        start += 1
    headers = [row for row in rows[:start] if sum(map(bool, row.cells)) > max(usual / 2, 1)]
    headers = [row for row in headers if sum(map(bool, row.cells)) >= usual]
    header = next((row for row in headers if _names_labels(row, settings)), None)
    header = header or next(iter(headers), None)
    body = rows[start:]
    while body and any(plain(cell) in columns.SUMMARY_NAMES for cell in body[-1].cells[:1]):
        if sum(row.cells[0] == body[-1].cells[0] for row in body) > 1:
            break  # a class of that name
        body = body[:-1]
    if not body:
        raise _not_signals(table.where)
    around = [row for row in (*rows[:start], *rows[start + len(body) :]) if row is not header]
    skipped = [Skipped(f"line {row.line}", "a title or a summary, not a signal") for row in around]
    return LabelTable(table.where, header.cells if header else [""] * table.width, body), skipped


def _bookkeeping(names: Sequence[str]) -> set[int]:
    """Columns such as ids. One with no name counts only in first place, where pandas puts it."""
    known = {i for i, name in enumerate(names) if plain(name) in _NOT_VALUES and (name or i == 0)}
    return known if any(names) else set()


def _in_time_order(names: Sequence[str], used: list[int]) -> list[int]:
    """Columns named t0, t1, t2 follow their numbers, however an export sorted them."""
    parts = {i: re.fullmatch(r"(\D+)([0-9]{1,9})", names[i]) for i in used}
    steps = {i: int(part[2]) for i, part in parts.items() if part}
    stems = {part[1].lower() for part in parts.values() if part}
    is_series = len(stems) == 1 and len(set(steps.values())) == len(used)
    return sorted(used, key=steps.__getitem__) if is_series else used


def _is_data(row: Row, usual: float) -> bool:
    """A short row of nothing but numbers is a damaged signal, and must not pass for a title."""
    numbers = _count_numbers(row)
    return numbers > usual / 2 or numbers == sum(map(bool, row.cells)) > 1


def _count_numbers(row: Row) -> int:
    return sum(map(is_number, row.cells))


def _names_labels(row: Row, settings: Settings) -> bool:
    asked = plain(settings.label_column or "")
    known = (columns.LABEL_NAMES - {"y"}) | ({asked} if asked and not asked.isdigit() else set())
    return any(plain(cell) in known for cell in row.cells)


def _is_numbered_header(rows: Sequence[Row], settings: Settings) -> bool:
    """Such as ``label,400,402,404`` or pandas' ``0,1,2,3``: even steps, unlike the next row."""

    def counts_up(row: Row) -> bool:
        steps = np.diff([parse_number(cell, ".") for cell in row.cells if is_number(cell)])
        return len(steps) > 1 and steps[0] > 0 and bool(np.allclose(steps, steps[0], rtol=1e-3))

    first = rows[0]
    is_marked = first.cells[0] == "0" and first.cells[1:2] == ["1"]
    is_marked |= any(not is_number(cell) and cell not in rows[-1].cells for cell in first.cells)
    return _names_labels(first, settings) or (
        is_marked and counts_up(first) and not counts_up(rows[-1])
    )


def _label_column(body: LabelTable, settings: Settings) -> int | None:
    """A named column; else the first or the last, whichever holds text or whole numbers."""
    names = body.names
    among = range(len(names))
    found = columns.named_label_column(names, among, settings.label_column, body.where)
    if found is not None:
        return found
    group = find_column(names, settings.group_column or "")
    free = sorted(set(among) - {group} - _bookkeeping(names))
    free = [i for i in free if any(row.cells[i] for row in body.rows)]
    kinds = {i: set(body.column(i)) - {""} for i in dict.fromkeys(free[:1] + free[-1:])}
    fitting = [
        i
        for i, cells in kinds.items()
        if all(whole_number_in(cell) is not None or not is_number(cell) for cell in cells)
    ]
    is_ucr = re.search("_(TRAIN|TEST)", body.where)
    if len(fitting) == 2 and not is_ucr and len(kinds[fitting[1]]) < len(kinds[fitting[0]]):
        raise columns.unclear_labels(body.where, [names[i] or str(i + 1) for i in fitting])
    return next(iter(fitting), None)


def _values(body: LabelTable, used: Sequence[int]) -> np.ndarray:
    """NaN where a cell is no number. One decimal mark holds for the whole table."""
    cells = [[row.cells[i] for i in used] for row in body.rows]
    with suppress(ValueError):
        return np.array([list(map(float, row)) for row in cells])
    point, comma = (
        np.array([[parse_number(cell, mark) for cell in row] for row in cells]) for mark in ".,"
    )
    failures = int(np.isnan(point).sum()), int(np.isnan(comma).sum())
    differ = np.argwhere(np.isfinite(point) & np.isfinite(comma) & (point != comma))
    if failures[0] == failures[1] and any("," in cells[i][j] for i, j in differ):
        i, j = next((i, j) for i, j in differ if "," in cells[i][j])
        raise Error(
            f"{body.where}, line {body.rows[i].line}: {cells[i][j]!r} could be {point[i, j]:g} or "
            f"{comma[i, j]:g}. Save the numbers with a decimal point and no thousands separator."
        )
    return comma if failures[1] < failures[0] else point


def _not_signals(where: str) -> Error:
    return Error(
        f"{where} holds no rows of numbers. Give a label and then a signal in each row; or, if it "
        "labels images, give their folder and pass this file as --labels."
    )


READER = Reader("a table of signals", _FILE, _list_file, _list_folder)
