"""Label maps: which class each value or colour of a mask stands for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from orbitwise._core.errors import Error

BACKGROUND = "background"
COLOUR = 1 << 48
"""Added to 0xRRGGBB, it sets a colour apart from a grey level or a number."""

_NUMBER = r"(?:\d(?:\.\d+)?[eE]\+0\d|\d{1,9}(?:\.0+)?)"
_NUMBERS = re.compile(rf"[\s(\[]*{_NUMBER}(?:\s+{_NUMBER})*[\s)\]]*")
_SPACED = re.compile(rf"((?:{_NUMBER}\s+)*)(.*?)((?:\s+{_NUMBER}){{3}}|\s+{_NUMBER}|)")
_SEPARATOR = re.compile(r"[,;:=|\t]")
_HEX = re.compile(r"#([0-9a-f]{2})([0-9a-f]{2})([0-9a-f]{2})\b", re.I)
_COMMENT = re.compile(r"#(?![0-9a-f]{6}\b)|sep=.$", re.I)
_HEADING = re.compile(r"(class|label|category)?[ _]?(name|label|class|category)s?", re.I)
_LONGEST_LINE = 500
_VOC_NAMES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse "
    "motorbike person pottedplant sheep sofa train tvmonitor"
)


@dataclass(frozen=True)
class LabelMap:
    file: str = ""
    names: tuple[str, ...] = ()
    """In order. Where nothing else is said, a name's place is its number."""
    values: Mapping[int, str | None] = field(default_factory=dict)
    """The class of each stated number; None for one to ignore."""
    colours: Mapping[int, str] = field(default_factory=dict)
    is_voc: bool = False
    """Whether the masks lie as VOC's do, so that its classes apply where none are named."""


class _Line(NamedTuple):
    text: str
    name: str
    numbers: list[int]


def is_background(name: str) -> bool:
    return name.strip("_").lower() in (BACKGROUND, "bg")


def voc_label_map() -> LabelMap:
    """Red, green and blue take turns at the bits of a class's number, from their highest down."""
    names = _VOC_NAMES.split()
    rows = [
        [n, *(128 * (n >> channel & 1) + 64 * (n >> channel + 3 & 1) for channel in range(3))]
        for n in range(len(names))
    ]
    return _from_rows("VOC", names, rows)


def parse_label_map(text: str, where: str) -> LabelMap:
    """A class on each line, perhaps with its number, its colour or both, before or after it."""
    texts = [line.strip()[:_LONGEST_LINE] for line in text.splitlines()]
    texts = [line for line in texts if line.strip(',;\t"|') and not _COMMENT.match(line.strip('"'))]
    lines = [line for line in map(_line, texts) if line.name != "__ignore__"]
    start = next((place for place, line in enumerate(lines) if line.numbers), len(lines))
    head, body = lines[:start], lines[start:]
    names = [line.name or str(line.numbers[0]) for line in body]
    counts = {len(line.numbers) for line in body}
    if not body or (max(counts) < 3 and _are_only_names(head, body)):
        has_heading = len(lines) > 1 and _HEADING.fullmatch(lines[0].name)
        plain = (line.text.strip(' \t,:;"') for line in lines[bool(has_heading) :])
        return LabelMap(where, tuple(plain))
    usual = len(body[0].numbers)
    if odd := [line for line in body if len(line.numbers) != usual or usual not in (1, 3, 4)]:
        raise Error(
            f"{where}: cannot tell what {odd[0].text[:80]!r} means. Give every class a line with "
            "its name, and its number, its red, green and blue, or both."
        )
    return _from_rows(where, names, _in_usual_order([line.numbers for line in body], head))


def label_map_from_json(content: Any, where: str) -> LabelMap:
    """A list of names, names by number or the reverse, or Datumaro's or Supervisely's file."""
    colours = content.get("segmentation_colors") if isinstance(content, dict) else None
    if isinstance(content, dict):
        content = content.get("label_map") or content.get("classes") or content
    if isinstance(content, list) and all(isinstance(each, dict) for each in content):
        rows = [list(bytes.fromhex(each["color"].lstrip("#"))) for each in content]
        return _from_rows(where, [each.get("title") or each["name"] for each in content], rows)
    if not isinstance(content, dict):
        return LabelMap(where, tuple(name.strip() for name in content))
    if not all(key.isdecimal() for key in content):
        rows = [value if isinstance(value, list) else [value] for value in content.values()]
        return _from_rows(where, list(content), rows)
    rows = [[int(key), *(colours[int(key)] if colours else ())] for key in content]
    return _from_rows(where, [name.strip() for name in content.values()], rows)


def _line(text: str) -> _Line:
    spelled = _HEX.sub(lambda hex: f" {' '.join(str(int(h, 16)) for h in hex.groups())} ", text)
    cells = [cell.strip(" \"'") for cell in _SEPARATOR.split(spelled)]
    if len(cells := [cell for cell in cells if cell]) == 1:
        spaced = _SPACED.fullmatch(cells[0])
        cells = [cell.strip() for cell in spaced.groups()] if spaced else cells
    words = [cell for cell in cells if cell and not _NUMBERS.fullmatch(cell)]
    numbers = " ".join(cell for cell in cells if cell not in words)
    return _Line(
        text, next(iter(words), ""), [round(float(n)) for n in re.findall(_NUMBER, numbers)]
    )


def _are_only_names(head: Sequence[_Line], body: Sequence[_Line]) -> bool:
    """As ``zone 1`` and ``zone 2`` are, or ``50 km`` among names without a number."""
    if any(line.numbers and line.name and _SEPARATOR.search(line.text) for line in body):
        return False
    are_numbered = all(line.numbers and line.name for line in body) and len(body) > len(head)
    return not are_numbered or len({line.name for line in body}) < len(body)


def _in_usual_order(rows: list[list[int]], head: Sequence[_Line]) -> list[list[int]]:
    """The number, and then red, green and blue. A header says so, or else the number counts up."""
    heading = re.findall(r"[a-z_]+", head[-1].text.lower()) if head else []
    order = "".join(word[0] for word in heading if re.fullmatch("r|g|b|red|green|blue", word))
    if len(rows[0]) == 4:
        first, last = [row[0] for row in rows], [row[3] for row in rows]
        if len(set(last)) == 1 < len(rows):  # opacity
            rows = [row[:3] for row in rows]
        elif len(set(last)) == len(rows) and (
            len(set(first)) < len(rows) or max(last) < max(first)
        ):
            rows = [[row[3], *row[:3]] for row in rows]
    if sorted(order) == sorted("rgb"):
        rows = [[*row[:-3], *(row[-3:][order.index(c)] for c in "rgb")] for row in rows]
    return rows


def _from_rows(where: str, names: Sequence[str], rows: Sequence[Sequence[int]]) -> LabelMap:
    values: dict[int, str] = {}
    colours: dict[int, str] = {}
    for name, row in zip(names, rows, strict=True):
        if len(row) >= 3 and max(row[-3:]) > 255:
            raise Error(f"{where}: the colour of {name[:80]!r} goes beyond 255. Repair it.")
        stated = [(values, int(row[0]))] if len(row) != 3 else []
        stated += [(colours, COLOUR | int.from_bytes(row[-3:], "big"))] if len(row) >= 3 else []
        for table, key in stated:
            if table.setdefault(key, name) != name:
                raise Error(
                    f"{where} gives {table[key][:80]!r} and {name[:80]!r} the same "
                    f"{'colour' if table is colours else 'number'}. Give each class its own."
                )
    values = dict(sorted(values.items()))
    return LabelMap(where, tuple(dict.fromkeys(values.values() or names)), values, colours)
