"""Tables that give a label to each file, or to each row of an array."""

from __future__ import annotations

import functools
import itertools
import operator
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._core.targets import Numbers, Tags
from orbitwise._io.faults import Unsupported, and_more
from orbitwise._io.listing import Columns
from orbitwise._io.options import Settings
from orbitwise._io.splits import is_set_apart, means_unlabelled, role_in, role_of
from orbitwise._io.tables import columns
from orbitwise._io.tables.cells import (
    BY_NAME,
    FileIndex,
    is_number,
    looks_like_file,
    tidy_names,
    whole_number_in,
)
from orbitwise._io.tables.columns import find_column, plain
from orbitwise._io.tables.rows import Row, Table
from orbitwise._io.tables.targets import RichLabel, are_measurements, read_column, read_numbers
from orbitwise._samples.summary import Guess

_ROWS_TO_TRY = 500
_NEVER_LABELS = columns.BOOKKEEPING_NAMES | columns.GROUP_NAMES | {"text", "caption", "prompt"}
_NEVER_LABELS |= columns.EXPORT_NAMES | {
    "note",
    "notes",
    "comment",
    "comments",
    "remark",
    "remarks",
}
_FLAGS = {"true": "1", "false": "0", "yes": "1", "no": "0", "x": "1", "n/a": ""}
_BOX_NUMBERS = 4
_MOST_PIECES = 16


class NamesNoFile(Error):
    """The table is not about these images."""


@dataclass(frozen=True)
class LabelTable:
    """A table's body, with one row per item."""

    where: str
    names: list[str]
    """Empty strings, where there is no header."""
    rows: list[Row]
    file_column: int | None = None

    def column(self, index: int) -> list[str]:
        return tidy_names([row.cells[index] for row in self.rows])

    def columns(self) -> Columns:
        return {self.title(i): functools.partial(self.column, i) for i in range(len(self.names))}

    def file_cells(self) -> list[str]:
        return [row.cells[self.file_column or 0] for row in self.rows]

    def only(self, places: Sequence[int]) -> LabelTable:
        return replace(self, rows=[self.rows[place] for place in places])

    def roles(self) -> list[str | None] | None:
        """Each row's split, if a column says."""
        for i, name in enumerate(self.names):
            if plain(name) in columns.SPLIT_NAMES:
                role = {cell: _role(cell) for cell in {row.cells[i] for row in self.rows}}
                roles = [role[row.cells[i]] for row in self.rows]
                return roles if any(roles) else None
        return None

    def title(self, index: int) -> str:
        """What ``--label-column`` calls a column."""
        return self.names[index] or str(index + 1)

    def possible_labels(self, settings: Settings) -> list[int]:
        """The columns that are not known to hold something else."""
        taken = (self.file_column, find_column(self.names, settings.group_column or ""))
        never = _NEVER_LABELS if any(self.names) else ()
        free = (i for i, n in enumerate(self.names) if i not in taken and plain(n) not in never)
        return [i for i in free if any(row.cells[i] for row in self.rows)]

    def class_columns(self, settings: Settings) -> list[int]:
        """Those among them whose values recur, as classes do."""
        counts = {i: len(set(self.column(i)) - {""}) for i in self.possible_labels(settings)}
        return [i for i, count in counts.items() if 1 < count <= len(self.rows) / 2]

    def unclear(self, among: Sequence[int]) -> Error:
        def content(index: int) -> str:
            values = [cell[:20] for cell in dict.fromkeys(self.column(index)) if cell]
            some = ", ".join(values[:3]) + and_more(max(len(values) - 3, 0))
            return f"column {self.title(index)} holds {some}"

        first, *rest = map(content, among)
        contents = [f"C{first[1:]}", *rest]
        return columns.unclear_labels(self.where, list(map(self.title, among)), contents)

    def labels(self, settings: Settings) -> tuple[list[str], str] | None:
        """Each row's label and a note on its origin; None if no column could hold labels."""
        names = self.names
        if settings.label_column == columns.NO_COLUMN:
            return None
        if several := self._named_columns(settings):
            return self._labels_across(several, settings.task, were_named=True)
        others = [i for i in range(len(names)) if i != self.file_column]
        found = columns.named_label_column(names, others, settings.label_column, self.where)
        if regions := [names[i] for i in others if columns.names_regions(names[i])]:
            repeats = self.file_column is not None and len(set(self.file_cells())) < len(self.rows)
            is_flags = set(self.column(names.index(regions[0]))) <= {"0", "1"}  # a class "mask"
            # One box beside each image's class leaves it a table of classes.
            if (repeats and settings.label_column is None) or (found is None and not is_flags):
                way_out = "Choose a column of classes with --label-column."
                raise Unsupported.of(f"{self.where} has {regions[0]!r}", way_out)
        if found is not None:
            has_rival = set(self.class_columns(settings)) - {found}
            return self.labels_in(found, settings, is_guess=bool(has_rival))
        if not (others := self.possible_labels(settings)):
            return None
        if len(others) > 1 and not self._is_class_and_box(others):
            labels, origin = self._labels_across(others, settings.task)
            return labels, Guess(origin, "--label-column")
        return self.labels_in(others[0], settings, is_guess=any(names) or len(others) > 1)

    def labels_in(self, index: int, settings: Settings, *, is_guess: bool) -> tuple[list[str], str]:
        name, asked = repr(self.names[index] or index + 1), settings.label_column is not None
        column, origin = f"{self.where}: column {name}", f"labels from column {name}"
        cells, title = self.column(index), self.names[index] or "y"
        labels = read_column(cells, title, column, settings.task, was_asked_for=asked)
        return labels, Guess(origin, "--label-column") if is_guess and not asked else origin

    def _named_columns(self, settings: Settings) -> list[int]:
        """Those of a ``--label-column`` such as ``x,y``."""
        wanted = settings.label_column or ""
        if "," not in wanted or find_column(self.names, wanted) is not None:
            return []
        found = [find_column(self.names, name.strip()) for name in wanted.split(",")]
        return [] if None in found else [index for index in found if index is not None]

    def _is_class_and_box(self, among: Sequence[int]) -> bool:
        """With no header: a name, and then the four numbers of the object's box."""
        if any(self.names) or len(among) != 1 + _BOX_NUMBERS:
            return False
        numeric = [all(map(is_number, set(self.column(i)))) for i in among]
        return not numeric[0] and all(numeric[1:]) and not set(self.column(among[-1])) <= {"0", "1"}

    def _labels_across(
        self, among: Sequence[int], task: str | None, *, were_named: bool = False
    ) -> tuple[list[str], str]:
        """Several columns: one-hot classes, a flag for each tag, or numbers to predict."""
        titles, cells = list(map(self.title, among)), list(map(self.column, among))
        flags = {i: found for i, own in zip(among, cells, strict=True) if (found := _as_flags(own))}
        are_numbers = all(is_number(cell) for own in cells for cell in own if cell)
        are_measured = all(are_measurements(own, len(own)) for own in cells)
        are_measured |= were_named and are_numbers and len(flags) < len(among)
        if task == Numbers.task or (task is None and are_measured):
            numbers = read_numbers(dict(zip(titles, cells, strict=True)), self.where)
            return numbers, f"numbers from {', '.join(titles)}"
        names = [self.names[i] or str(place) for place, i in enumerate(flags)]
        rows = [
            None if "" in row else list(map(int, row)) for row in zip(*flags.values(), strict=True)
        ]
        counts = {sum(row) for row in rows if row}
        rest = [self.title(i) for i in among if i not in flags]
        unused = f"; not used: {', '.join(rest)}" if rest else ""
        if len(flags) > 1 and counts == {1} and task != Tags.task:
            names = ["" if means_unlabelled(name) else name for name in names]
            found = [names[row.index(1)] if row else "" for row in rows]
            return found, f"labels from one-hot columns{unused}"
        if flags and (task == Tags.task or (not task and not rest and max(counts, default=0) > 1)):
            tags = (row and dict(zip(names, row, strict=True)) for row in rows)
            found = [RichLabel.of(Tags.task, own) if own else "" for own in tags]
            return found, f"a tag from each column of 0 and 1{unused}"
        hint = " If each column of 0 and 1 is a tag, pass --task multilabel." * (len(flags) > 1)
        raise Error(f"{self.unclear(among)}{hint}")


def _as_flags(cells: Sequence[str]) -> list[str] | None:
    """As 0 and 1. Beside nothing but 1, a blank or −1 is 0; beside 0, a blank is not known."""
    flags = [_FLAGS.get(cell.lower(), cell) for cell in cells]
    if (seen := set(flags)) == {"1", ""} or seen <= {"1", "-1"}:
        return [flag if flag == "1" else "0" for flag in flags]
    return flags if seen <= {"0", "1", ""} and seen != {""} else None


def _role(cell: str) -> str | None:
    """``PublicTest`` is a test set, too."""
    words = re.sub("(?<=[a-z])(?=[A-Z])", " ", cell)
    return role_of(cell) or (None if is_set_apart(words) else role_in(words))


def by_position(table: Table, count: int, settings: Settings) -> LabelTable:
    """For items with no names: the rows follow the items' order."""
    rows = table.rows
    header = _named_header(table, rows[:_ROWS_TO_TRY], settings)
    if header is None and len(rows) == count + 1:
        below = {cell for row in rows[1:] for cell in row.cells}
        header = None if any(c in below or is_number(c) for c in rows[0].cells if c) else 0
    body = rows if header is None else rows[header + 1 :]
    if len(body) == count + 1 and plain(body[-1].cells[0]) in columns.SUMMARY_NAMES:
        body = body[:-1]
    if len(body) != count:
        raise Error(
            f"{table.where}: {len(body)} labels for {count} items. Give one row per item, under "
            "a header such as 'label'."
        )
    return _checked(table, header, body, None)


def by_file(
    table: Table, files: Sequence[str], preferred: Collection[int], settings: Settings
) -> tuple[LabelTable, list[int], list[Skipped]]:
    """The rows that name a file, the place of each one's file, and the rows that name none.

    Where a name fits several files, one among ``preferred`` wins.
    """
    index = FileIndex(files)
    table = _mended(table, index)
    header = _named_header(table, table.rows[:_ROWS_TO_TRY], settings)
    body = table.rows if header is None else table.rows[header + 1 :]
    column = _file_column(table, header, body, index)
    matches = [index.find(row.cells[column]) for row in body]
    if header is None:
        # Above names, a number is a count of the rows and no image.
        hits = [(sureness != BY_NAME, i) for i, (fits, sureness) in enumerate(matches) if fits]
        first = min(hits)[1]
        header = _unnamed_header(body[:first], column)
        start = 0 if header is None else header + 1
        body, matches = body[start:], matches[start:]
    found = [fits for fits, _ in matches]
    rows, places, lost = [], [], []
    for row, fits in zip(body, found, strict=True):
        cell = row.cells[column]
        fits = fits if len(fits) < 2 else [p for p in fits if p in preferred] or fits
        if len(fits) > 1:
            raise Error(
                f"{table.where}, line {row.line}: {cell!r} could be {files[fits[0]]} or "
                f"{files[fits[1]]}. Write the whole path."
            )
        if fits:
            rows.append(row)
            places.append(fits[0])
        elif not row.cells[0].startswith("#"):  # a comment
            lost.append(Skipped(cell, f"line {row.line} of the label table names no file here"))
    return _checked(table, header, rows, column), places, lost


def _mended(table: Table, index: FileIndex) -> Table:
    """Joins the cells of a file name, or of a list's label, that holds the separator unquoted."""
    separator = table.separator
    rows = [list(itertools.dropwhile(operator.not_, row.cells[::-1]))[::-1] for row in table.rows]
    if separator and any(separator in file for file in index.files):
        rows = [_with_whole_name(cells, separator, index) for cells in rows]
    is_list = separator == " " and all(looks_like_file(cells[0]) for cells in rows)
    if is_list and len({len(cells) for cells in rows} - {1}) > 1:
        rows = [[cells[0], " ".join(cells[1:])] for cells in rows]
    width = max(map(len, rows))
    filled = (cells + [""] * (width - len(cells)) for cells in rows)
    return replace(table, rows=[Row(r.line, c) for r, c in zip(table.rows, filled, strict=True)])


def _with_whole_name(cells: list[str], separator: str, index: FileIndex) -> list[str]:
    end = next((i + 1 for i, cell in enumerate(cells) if looks_like_file(cell)), 0)
    for start in range(max(0, end - _MOST_PIECES), end - 1):
        for glue in dict.fromkeys((separator, separator.strip() + " ")):
            name = glue.join(cells[start:end])
            files = (f"/{index.files[place]}" for place in index.find(name)[0])
            pieces = cells[start].replace("\\", "/").rpartition("/")[2] + glue
            if any(f"/{pieces}".casefold() in file.casefold() for file in files):
                return [*cells[:start], name, *cells[end:]]
    return cells


def _named_header(table: Table, rows: Sequence[Row], settings: Settings) -> int | None:
    """The first of the rows with the most familiar column names."""
    if table.has_header:
        return 0
    given = {settings.label_column, settings.group_column} - {columns.NO_COLUMN}
    asked = {plain(name) for name in given if name}
    known = columns.LABEL_NAMES | columns.FILE_NAMES | {n for n in asked if not n.isdigit()}
    scores = []
    for row in rows:
        filled = [cell for cell in row.cells if cell]
        if any(map(looks_like_file, filled)) or (filled and all(map(is_number, filled))):
            break
        # A line such as "File:,report" above the table has a familiar word, too.
        familiar = {plain(cell) for cell in filled if not cell.endswith(":")} & known
        # "y" is as likely to be a label as the name of a column.
        is_header = familiar - {"y"} and len(filled) >= min(2, table.width)
        scores.append(len(familiar) if is_header else 0)
    return scores.index(max(scores)) if any(scores) else None


def _unnamed_header(above: Sequence[Row], column: int) -> int | None:
    """The fullest row above the first file, unless it is itself data."""
    fullness = [
        sum(map(bool, row.cells))
        if not any(map(looks_like_file, row.cells)) and whole_number_in(row.cells[column]) is None
        else 0
        for row in above
    ]
    if max(fullness, default=0) < 2:
        return None
    return len(above) - 1 - fullness[::-1].index(max(fullness))


def _file_column(table: Table, header: int | None, body: Sequence[Row], index: FileIndex) -> int:
    """The column that names the most files, most surely."""
    names = [""] * table.width if header is None else table.rows[header].cells

    def score(column: int, rows: Sequence[Row]) -> tuple[bool, bool, bool, int]:
        name = plain(names[column])
        if name in columns.LABEL_NAMES:
            return False, False, False, 0
        matches = [index.find(row.cells[column]) for row in rows]
        sureness = {places[0]: sure for places, sure in matches if places}.values()
        # A counter can match numbered files by luck, and so can an id of something else.
        is_counter = header is not None and name in columns.COUNTER_NAMES
        is_name = BY_NAME in sureness
        is_about_files = bool(re.search("file|im(age|g)|path", name))
        is_text = 2 * sum(not is_number(row.cells[column]) for row in rows) > len(rows)
        is_sure = is_name or ((is_about_files or is_text) and 2 * len(sureness) > len(rows))
        return bool(sureness), is_name or not is_counter, is_sure, sum(sureness)

    for rows in (body[:: len(body) // _ROWS_TO_TRY + 1], body):
        scores = [score(column, rows) for column in range(table.width)]
        if (best := max(scores))[0]:
            tied = [column for column, found in enumerate(scores) if found == best]
            column = min(tied, key=lambda column: plain(names[column]) not in columns.FILE_NAMES)
            if not best[2]:
                _check_numbers(table, names, body, column)
            return column
    cells = (cell for row in body[:_ROWS_TO_TRY] for cell in row.cells if looks_like_file(cell))
    if cell := next(cells, None):
        way_out = f"It has {cell[-80:]!r}: correct the names, or give the folder of those files."
    else:
        way_out = "Give the table a column of file names."
    example = index.files[0]
    raise NamesNoFile(
        f"{table.where}: no row names one of the images, such as {example}. {way_out}"
    )


def _check_numbers(table: Table, names: Sequence[str], body: Sequence[Row], column: int) -> None:
    """A count of the rows must not stand in for a column of file names that match nothing."""
    numbers = [whole_number_in(row.cells[column]) for row in body]
    known = sorted(number for number in numbers if number is not None)
    if len(known) < max(len(body), 2) or known[-1] - known[0] != len(known) - 1:
        return
    for name, cell in zip(names, body[-1].cells, strict=True):
        is_web = "://" in cell and "/upload/" not in cell  # where a numbered file was fetched from
        if looks_like_file(cell) and not is_web and not columns.names_regions(name):
            raise Error(
                f"{table.where}: names such as {cell!r} match no image, and column "
                f"{names[column] or column + 1!r} may only count the rows. Correct the names; or "
                "delete their column, if the files go by that number."
            )


def _checked(table: Table, header: int | None, rows: list[Row], column: int | None) -> LabelTable:
    names = [""] * table.width if header is None else table.rows[header].cells
    named = max((i + 1 for i, name in enumerate(names) if name), default=table.width)
    is_short = named == table.width - 1 and all(row.cells[-1] for row in rows)
    if (
        is_short
        and column == 0
        and names[0]
        and plain(names[0]) not in columns.FILE_NAMES
        and named > 2
    ):
        names, named = ["", *names[:-1]], table.width  # R gives the rows' names no header
    for row in rows:
        if any(row.cells[named:]):
            raise Error(
                f"{table.where}, line {row.line} has more cells than the header has names. "
                "Put quotes around text that holds the separator, or name every column."
            )
    return LabelTable(table.where, names, rows, column)
