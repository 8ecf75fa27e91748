"""Tables with one signal to a row, as in the UCR archive, or one image."""

import functools
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from orbitwise._core.dataset import Rows, Skipped
from orbitwise._core.errors import Error
from orbitwise._io.formats.arrays import list_arrays
from orbitwise._io.formats.time_series import list_time_series
from orbitwise._io.layout import lengths_of
from orbitwise._io.listing import Listing, Reader, Split
from orbitwise._io.options import Settings
from orbitwise._io.splits import TEST, TRAIN, held_out_file, in_order_of_use
from orbitwise._io.tables import columns, pixels
from orbitwise._io.tables.cells import is_number, looks_like_file, parse_number, whole_number_in
from orbitwise._io.tables.columns import find_column, plain
from orbitwise._io.tables.labels import LabelTable
from orbitwise._io.tables.rows import Row, Table, read_table
from orbitwise._io.tables.targets import labels_from
from orbitwise._io.trees import Tree, beside
from orbitwise._samples.summary import Guess

_NAME = "a table or a .ts file of signals"
_FILE = r".*(\.(csv|tsv|tab|txt|xlsx|xlsm|jsonl|ndjson|json|ts)|_train|_test)"
_NOT_VALUES = columns.BOOKKEEPING_NAMES | columns.GROUP_NAMES | columns.FILE_NAMES
_LEAST_COUNTED = 8  # fewer rows may count up by chance


def _list_file(path: Path, settings: Settings) -> Listing:
    test = held_out_file(path.name)
    return _list(beside(path, test), path.name, test, settings)


def _list_folder(tree: Tree, settings: Settings) -> Listing | None:
    known = [f for f in tree.others if held_out_file(f, bare=True) and READER.claims(Path(f))]
    files = list(filter(held_out_file, known)) or ([] if tree.images else known)
    # The archives add to a .ts file the same signals as tables, once for each channel.
    files = [file for file in files if file.lower().endswith(".ts")] or files
    if len({file.rpartition(".")[0] or file for file in files}) > 1:
        raise Error(f"{tree.name} holds several sets of signals, such as {files[0]}. Name one.")
    return _list(tree, files[0], held_out_file(files[0], bare=True), settings) if files else None


def _list(tree: Tree, file: str, test: str, settings: Settings) -> Listing:
    def list_one(name: str) -> Listing:
        if name.lower().endswith(".ts"):
            return list_time_series(tree.content(name), tree.where(name), settings)
        return list_signals(read_table(tree.content(name), tree.where(name), settings), settings)

    listing = list_one(file)
    beside_it = [Split(test, TEST, lambda: list_one(test))] if test in tree.others else []
    return replace(listing, tests=(*beside_it, *listing.tests))


def list_signals(table: Table, settings: Settings) -> Listing:
    table = pixels.spread(table)
    body, skipped = _body(table, settings)
    names, where = body.names, table.where
    bookkeeping = _bookkeeping(body)
    label = _label_column(body, bookkeeping, settings)
    aside = {label, find_column(names, settings.group_column or ""), *bookkeeping}
    filled = [i for i in range(len(names)) if any(row.cells[i] for row in body.rows)]
    if any(names):  # named columns of text, such as comments
        filled = [i for i in filled if any(is_number(row.cells[i]) for row in body.rows)]
    used = [i for i in filled if i not in aside]
    used = [i for i in used if pixels.is_pixel(names[i])] or used
    if not used or (len(used) == 1 and any(map(looks_like_file, body.rows[0].cells))):
        raise _not_signals(where)
    in_file_order, used = used, _in_time_order(names, used)
    x = _values(body, used)
    labels, origin = None, "no labels"
    if label is not None:
        is_guess = plain(names[label]) not in columns.LABEL_NAMES
        labels, origin = body.labels_in(label, settings, is_guess=is_guess)
    elif settings.label_column is None:
        origin = Guess(
            "no labels, as neither the first nor the last column holds classes", "--label-column"
        )

    # Where the label comes last, a short row has its label among the values.
    may_be_short = [label is None or label < used[0] or bool(row.cells[label]) for row in body.rows]
    is_image = pixels.is_pixel(names[used[0]]) or "H" in str(settings.layout).upper()
    faults = _faults(body, used, x, [] if is_image else may_be_short)
    if len(faults) == len(x) or (faults and not settings.skip_bad):
        raise Error(
            f"{where}, line {body.rows[min(faults)].line}: {faults[min(faults)]}. Every row "
            "needs finite numbers with no gap; fix it, or pass --skip-bad."
        )
    skipped += [Skipped(f"line {body.rows[i].line}", why) for i, why in sorted(faults.items())]
    kept = np.array([i for i in range(len(x)) if i not in faults], np.int64)
    x, layout = pixels.shape_rows(x[kept], [names[i] for i in used], settings.layout, where)
    items = f"signals of {len(used)} values" if layout == "NL" else f"images of {len(used)} values"
    left_out = [repr(name) for i, name in enumerate(names) if name and i not in (*used, label)]
    left_out += ["column 1, which counts the rows"] if 0 in bookkeeping and not any(names) else []
    notes = [origin, items]
    notes += [f"not part of the {items.split()[0][:-1]}: {', '.join(left_out)}"] if left_out else []
    notes += ["columns put in the order of their numbers"] if used != in_file_order else []
    notes += ["a row of numbers taken as the header"] if any(map(is_number, names)) else []

    def list_split(places: Rows, name: str) -> Listing:
        rows = kept[places].tolist()
        return replace(
            list_arrays({"x": x[places]}, name, replace(settings, layout=layout)),
            labels=None if labels is None else labels_from([labels[i] for i in rows], name),
            columns=body.only(rows).columns(),
            rows=kept[places],
            notes=(*table.notes, *notes),
            reading=f"a table with one {items.split()[0][:-1]} to a row",
        )

    roles = (layout != "NL" and body.only(kept.tolist()).roles()) or [TRAIN] * len(kept)
    places = {r: np.flatnonzero([role == r for role in roles]) for r in in_order_of_use(roles)}
    strays = (body.rows[i].line for i, role in zip(kept, roles, strict=True) if role is None)
    skipped += [Skipped(f"line {line}", "in no known split") for line in strays]
    first, *rest = places
    tests = (Split(r, r, functools.partial(list_split, places[r], f"{where} ({r})")) for r in rest)
    return replace(list_split(places[first], where), skipped=tuple(skipped), tests=tuple(tests))


def _faults(
    body: LabelTable, used: Sequence[int], x: np.ndarray, may_be_short: Sequence[bool]
) -> dict[int, str]:
    """What is wrong with each row. Ending early, in NaN or in nothing, is not wrong."""
    lengths, faults, cut = lengths_of(x), {}, {}
    for i in np.flatnonzero(~np.isfinite(x).all(1)).tolist():
        cells = body.rows[i].cells
        column = used[int(np.isfinite(x[i]).argmin())]
        fault = f"column {column + 1} " + (
            f"holds {cells[column][:40]!r}" if cells[column] else "is empty"
        )
        padding = {cells[place].lower() for place in used[lengths[i] :]}
        is_short = lengths[i] and padding <= {"", "nan"} and not np.isinf(x[i]).any()
        if not (is_short and may_be_short and may_be_short[i]):
            faults[i] = fault
        elif padding == {""}:
            cut[i] = fault
    # One row that just stops, among whole ones, is more likely a file that was cut off.
    return faults | cut if len(cut) == 1 else faults


def _body(table: Table, settings: Settings) -> tuple[LabelTable, list[Skipped]]:
    """The rows of data under their header, and the rows around them."""
    rows = table.rows
    counts = [_count_numbers(row) for row in rows[-9:]]
    usual, is_uneven = float(np.median(counts)), len(set(counts)) > 3
    start = next((i for i, row in enumerate(rows) if _is_data(row, usual, is_uneven)), None)
    if start is None:
        raise _not_signals(table.where)
    if table.has_header:
        start = 1
    elif _is_numbered_header(rows[start : start + 2], settings):
        start += 1
    headers = [row for row in rows[:start] if sum(map(bool, row.cells)) > max(usual / 2, 1)]
    # pandas leaves the column of its index without a name.
    headers = [row for row in headers if 1 + sum(map(bool, row.cells[1:])) >= usual]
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


def _bookkeeping(body: LabelTable) -> set[int]:
    """Columns such as ids. One with no name counts only in first place, where pandas puts it."""
    names = body.names
    known = {i for i, name in enumerate(names) if plain(name) in _NOT_VALUES and (name or i == 0)}
    first = sorted(int(c) for row in body.rows if re.fullmatch("[0-9]{1,9}", c := row.cells[0]))
    is_count = first[:1] in ([0], [1]) and first == list(range(first[0], first[0] + len(body.rows)))
    is_count = is_count and len(first) >= _LEAST_COUNTED and not pixels.is_pixel(names[0])
    return (known if any(names) else set()) | ({0} if is_count else set())


def _in_time_order(names: Sequence[str], used: list[int]) -> list[int]:
    """Columns named t0, t1, t2 follow their numbers, however an export sorted them."""
    parts = {i: re.fullmatch(r"(\D+)([0-9]{1,9})", names[i]) for i in used}
    steps = {i: int(part[2]) for i, part in parts.items() if part}
    stems = {part[1].lower() for part in parts.values() if part}
    is_series = len(stems) == 1 and len(set(steps.values())) == len(used)
    return sorted(used, key=steps.__getitem__) if is_series else used


def _is_data(row: Row, usual: float, is_uneven: bool) -> bool:
    """A short row of nothing but numbers is a damaged signal, and must not pass for a title."""
    numbers = _count_numbers(row)
    return numbers > usual / 2 or (numbers > 1 and numbers + is_uneven >= sum(map(bool, row.cells)))


def _count_numbers(row: Row) -> int:
    return sum(is_number(cell) or cell.lower() == "nan" for cell in row.cells)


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


def _label_column(body: LabelTable, bookkeeping: set[int], settings: Settings) -> int | None:
    """A named column; else the first or the last, whichever holds text or whole numbers."""
    names = body.names
    among = range(len(names))
    found = columns.named_label_column(names, among, settings.label_column, body.where)
    if found is not None or settings.label_column == columns.NO_COLUMN:
        return found
    group = find_column(names, settings.group_column or "")
    free = sorted(set(among) - {group} - bookkeeping)
    free = [i for i in free if not pixels.is_pixel(names[i])]
    free = [i for i in free if any(row.cells[i] for row in body.rows)]
    kinds = {i: set(body.column(i)) - {""} for i in dict.fromkeys(free[:1] + free[-1:])}
    fitting = [
        i
        for i, cells in kinds.items()
        if all(whole_number_in(cell) is not None or not is_number(cell) for cell in cells)
    ]
    # The last value of a short signal is missing, and the corner of an image is often constant.
    if fitting[1:] and (len(kinds[fitting[1]]) < 2 or "" in body.column(fitting[1])):
        fitting = fitting if len(kinds[fitting[0]]) > len(body.rows) / 2 else fitting[:1]
    fitting = [i for i in fitting if kinds[i]]
    is_ucr = re.search("_(TRAIN|TEST)", body.where)
    if len(fitting) == 2 and not is_ucr and len(kinds[fitting[1]]) < len(kinds[fitting[0]]):
        raise body.unclear(fitting)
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


READER = Reader(_NAME, _FILE, _list_file, _list_folder, beside=lambda f: [held_out_file(f)])
