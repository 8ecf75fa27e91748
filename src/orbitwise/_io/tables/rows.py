"""Tables of any usual format, as rows of text. No cell is interpreted here."""

import csv
import io
import json
import re
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from orbitwise._core.errors import Error
from orbitwise._io.archives import check_zip
from orbitwise._io.faults import Unsupported, parsing, reason, require
from orbitwise._io.labels import as_text
from orbitwise._io.options import Settings
from orbitwise._io.tables.columns import FILE_NAMES, LABEL_NAMES, plain
from orbitwise._io.trees import IMAGE_SUFFIXES, Content, open_content, size_of
from orbitwise._samples.summary import Guess

_SEPARATORS = "\t;,|"  # commas come after semicolons, since they may be decimal marks
_ONE_COLUMN = "\x1f"  # a separator that no text holds
_LINES_TO_SNIFF, _LEAST_REGULARITY = 200, 0.4
_UNICODE = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_CODE_PAGES = ["cp1252", "cp1251", "cp932", "gb2312", "cp950"]  # more would misread Western text
_ANY_MESS, _USUAL_MESS = 10.0, 0.2  # the second is what the library allows in prose
_BYTES_IN_MEMORY = 12  # per byte of text, once each cell is a string

Line = tuple[int, Sequence[Any]]


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str]
    """Stripped, and as many as the table is wide."""


@dataclass(frozen=True)
class Table:
    where: str
    rows: list[Row]
    """None is empty. Titles and the header are still among them."""
    has_header: bool = False
    """Whether the format itself says that the first row names the columns."""
    notes: tuple[str, ...] = ()
    separator: str = ""
    """What split the lines, if it is a text."""

    @property
    def width(self) -> int:
        return len(self.rows[0].cells)


def read_table(content: Content, where: str, settings: Settings, *, spaces: bool = True) -> Table:
    """``spaces`` lets blanks separate the cells, where nothing else does."""
    with parsing(where), open_content(content) as file:
        start = file.read(4)
        file.seek(0)
        if start == b"\xd0\xcf\x11\xe0":
            raise Error(f"{where} is an old or protected Excel file. Save it as .xlsx or CSV.")
        if start != b"PAR1" and check_zip(content, where, settings.limits):
            return _read_workbook(file, where)
        settings.limits.check_memory(where, size_of(content) * _BYTES_IN_MEMORY)
        if start == b"PAR1":
            return from_arrow(require("pyarrow.parquet", "parquet", where).read_table(file), where)
        text, notes = _decode(file.read(), where, settings.encoding)
    # The fence of a table that was copied from a chat or a README.
    lines = ["\n" if line.startswith("```") else line for line in io.StringIO(text, newline=None)]
    bare = ["\n" if line.startswith(("//", "#")) else line for line in lines]
    if re.match(r'\s*(\{\s*"|\[\s*\{)', "".join(bare[:50])):
        with parsing(where):
            return _table(where, _records(bare, where), has_header=True, notes=notes)
    separator, lines = _separator(lines, spaces)
    return replace(_table(where, _split(lines, separator, where), notes=notes), separator=separator)


def read_text(content: Content, where: str, settings: Settings) -> tuple[str, tuple[str, ...]]:
    """The text, and a note if its encoding was guessed."""
    settings.limits.check_memory(where, size_of(content) * _BYTES_IN_MEMORY)
    with open_content(content) as file:
        return _decode(file.read(), where, settings.encoding)


def from_arrow(table: Any, where: str) -> Table:
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return _table(where, [(0, table.column_names), *enumerate(rows, 1)], has_header=True)


def _table(
    where: str, lines: Iterable[Line], *, has_header: bool = False, notes: tuple[str, ...] = ()
) -> Table:
    rows = []
    for number, values in lines:
        cells = [v.strip() if type(v) is str else _cell(v) for v in values]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            rows.append(Row(number, cells))
    if not rows:
        raise Error(f"{where} is empty. Export it again.")
    width = max(len(row.cells) for row in rows)
    for row in rows:
        row.cells.extend([""] * (width - len(row.cells)))
    return Table(where, rows, has_header, notes)


def _cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    return "" if value is None else as_text(value).strip()


def _decode(content: bytes, where: str, encoding: str | None) -> tuple[str, tuple[str, ...]]:
    from charset_normalizer import from_bytes

    notes: tuple[str, ...] = ()
    if encoding is None:
        # A table is not prose, so no reading is ruled out for looking untidy.
        fits = from_bytes(content, cp_isolation=_UNICODE + _CODE_PAGES, threshold=_ANY_MESS)
        # It ranks by language, and would take "Süß" in valid UTF-8 for a code page.
        valid = (fit for fit in fits if fit.encoding == "utf_8" and "\0" not in str(fit))
        best = next(valid, None) or _likeliest(fits)
        encoding = best.encoding if best else "utf_8"
        if not encoding.startswith("utf") and not content.isascii():
            notes = (Guess(f"text taken to be {encoding} (--encoding changes that)", "--encoding"),)
    try:
        text = content.decode(encoding)
    except UnicodeError:
        raise Error(
            f"{where} is not {encoding} text. Save it as UTF-8, or set --encoding."
        ) from None
    return text.replace("\ufeff", "").replace("\0", "").rstrip("\x1a"), notes


def _likeliest(fits: Any) -> Any:
    """The best reading, or the Western one where that is as plausible."""
    best = fits.best()
    western = next((fit for fit in fits if fit.encoding == "cp1252"), None)
    if western is None or best.encoding.startswith("utf"):
        return best
    # An accent and the next letter often pass for one ideograph, which never counts as untidy.
    is_spelled = any(name in ("Cyrillic", "Hiragana", "Katakana") for name in best.alphabets)
    return western if western.chaos <= best.chaos + (0 if is_spelled else _USUAL_MESS) else best


def _separator(lines: list[str], spaces: bool) -> tuple[str, list[str]]:
    """Also the lines, without one that names the separator."""
    if lines and (told := re.fullmatch(r'"?sep=([^"\n])"?\n?', lines[0], re.IGNORECASE)):
        return told[1], ["\n", *lines[1:]]
    sample = [line for line in lines if line.strip()][-_LINES_TO_SNIFF:]
    if spaces and 2 * sum(map(_is_list_entry, sample)) > len(sample):
        return " ", lines
    separator = max(_SEPARATORS, key=lambda candidate: _regularity(sample, candidate))
    if _regularity(sample, separator) < _LEAST_REGULARITY:
        separator = " " if spaces else _ONE_COLUMN
    return separator, lines


def _is_list_entry(line: str) -> bool:
    """A file name, which may hold any mark, then a space and a label."""
    name, _, label = line.strip().rpartition(" ")
    return name.lower().endswith(IMAGE_SUFFIXES) and not set(label) & set(_SEPARATORS)


def _split(lines: list[str], separator: str, where: str) -> Iterator[Line]:
    if separator == " ":
        lines = [line.strip() + "\n" for line in lines]
    reader, number = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True), 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as fault:
        raise Error(f"{where}, line {number}: {reason(fault)}. Check the quotes.") from None


def _regularity(lines: Sequence[str], separator: str) -> float:
    """The share of rows that split into the same number of cells, two or more."""
    # csv.Sniffer gives up on titles and short rows, and splits tags such as a;b.
    try:
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return 0
    widths = Counter(len(row) for row in rows if len(row) > 1)
    # A row that is too long or too short still speaks for the separator, if less.
    return (max(widths.values(), default=0) + widths.total()) / (2 * max(len(rows), 1))


def _records(lines: list[str], where: str) -> list[Line]:
    """JSON Lines, one JSON list of objects, or one object from file names to labels."""
    text, decoder = "".join(lines), json.JSONDecoder(parse_float=str)
    records: list[tuple[int, Any]] = []
    position, line = 0, 1
    try:
        while found := re.compile(r"\S").search(text, position):
            value, end = decoder.raw_decode(text, found.start())
            line += text.count("\n", position, found.start())
            records += enumerate(value, 1) if isinstance(value, list) else [(line, value)]
            line, position = line + text.count("\n", found.start(), end), end
    except (ValueError, RecursionError) as fault:
        raise Error(f"{where} is not valid JSON: {fault}. Write one object a line.") from None
    if strays := [number for number, record in records if not isinstance(record, dict)]:
        raise Error(f"{where}, line {strays[0]}: not an object. Write one object a line.")
    if len(records) == 1 and {"images", "annotations"} <= records[0][1].keys():
        raise Error(f"{where} is in COCO's format. Give it with the folder of its images.")
    if all(_is_label_studio_task(record) for _, record in records):
        records = [(n, flat) for n, task in records for flat in _answers(task, where)]
    if len(records) == 1 and (pairs := _pairs(records[0][1])):
        return [(0, ["file", "label"]), *enumerate(pairs, 1)]
    names = list(dict.fromkeys(key for _, record in records for key in record))
    return [(0, names), *((n, [record.get(name) for name in names]) for n, record in records)]


def _pairs(record: dict[str, Any]) -> list[Any]:
    """Files and labels from one object: its entries, or those under ``labels``."""
    inner, classes = record.get("labels"), record.get("classes")
    if isinstance(inner, list) and all(isinstance(pair, list) for pair in inner):
        return inner
    if isinstance(inner, dict):  # FiftyOne's export, which numbers the classes
        names = (
            {str(i): name for i, name in enumerate(classes)} if isinstance(classes, list) else {}
        )
        return [(file, names.get(str(label), label)) for file, label in inner.items()]
    is_row = not (FILE_NAMES | LABEL_NAMES).isdisjoint(map(plain, record))
    return [] if is_row else list(record.items())


def _read_workbook(file: Any, where: str) -> Table:
    """The longest visible sheet. A formula gives its saved value, and is never evaluated."""
    openpyxl = require("openpyxl", "xlsx", where)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheets = {}
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheet.reset_dimensions()  # some writers state them wrongly
                rows = enumerate(sheet.iter_rows(values_only=True), 1)
                sheets[sheet.title] = [(n, r) for n, r in rows if any(v is not None for v in r)]
    title = max(sheets, key=lambda name: len(sheets[name]))
    note = Guess(f"sheet {title!r}, the longest; save another alone to use it", "--labels")
    return _table(where, sheets[title], notes=(note,) if len(sheets) > 1 else ())


def _is_label_studio_task(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)


def _answers(task: dict[str, Any], where: str) -> list[dict[str, Any]]:
    """A record for each of Label Studio's annotations: the data, and a column for each question."""
    records = []
    for annotation in task["annotations"]:
        record = dict(task["data"])
        for answer in () if annotation.get("was_cancelled") else annotation.get("result", ()):
            kind = answer.get("type", "")
            if kind == "choices":
                record[answer.get("from_name", "choice")] = answer["value"]["choices"]
            elif "original_width" in answer or kind.endswith("labels"):
                raise Unsupported.of(f"{where} holds regions ({kind})")
        records.append(record)
    return records or [task["data"]]
