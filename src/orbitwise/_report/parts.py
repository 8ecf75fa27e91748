"""Pieces that the layouts share. All text passes through :func:`text`, which disarms it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from orbitwise._check import Check
from orbitwise._core.targets import KINDS
from orbitwise._core.text import printable
from orbitwise._rank import Ranking
from orbitwise._samples.summary import DataSummary

Blocks = Iterator[RenderableType]

TONES = {"helps": "green", "harms": "red", "unknown": "yellow"}
"""The terminal's colour for each tone. A page has a class of the same name."""


class Line(NamedTuple):
    """A statement, and more softly its reason."""

    statement: str
    why: str = ""


class Answer(NamedTuple):
    """One part of a first screen, which the terminal and the page both show."""

    heading: str
    lines: Sequence[Line]
    tone: str = ""
    """One of ``TONES``, for a list of things to do or to avoid."""


def text(content: object, style: str = "") -> Text:
    """Never read as markup or as terminal codes."""
    return content if isinstance(content, Text) else Text(printable(str(content)), style)


def note(content: str) -> Text:
    return text(content, "dim")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    """A heading that starts with ``>`` is set flush right."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for heading in headings:
        grid.add_column(
            text(heading.removeprefix(">")),
            justify="right" if heading.startswith(">") else "left",
            overflow="fold",
            no_wrap=heading.startswith(">"),
        )
    for row in rows:
        cells = list(map(text, row))
        if headings[0] == "transformation":
            cells[0] = Text(spec_in_lines(cells[0].plain), cells[0].style)
        grid.add_row(*cells)
    return grid


def first_screen(answers: Iterable[Answer]) -> Table:
    """Headings down the left, and their lines beside them. Empty answers are left out."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(no_wrap=True)
    grid.add_column(overflow="fold")
    for heading, lines, tone in (answer for answer in answers if answer.lines):
        grid.add_row()
        for number, (statement, why) in enumerate(lines):
            line = text(statement, "bold" if tone else "")
            if why:
                line = Text.assemble(line, note(f": {why}" if tone else f" {why}"))
            grid.add_row(text("" if number else heading, f"bold {TONES.get(tone, '')}"), line)
    return grid


def spec_in_lines(spec: str, width: int = 36) -> str:
    """A long product, broken between its steps, where the grammar allows spaces."""
    first, *others = printable(spec).split("+")
    lines = [first]
    for step in others:
        if len(lines[-1]) + len(step) >= width:
            lines.append("")
        lines[-1] += f"+{step}"
    return "\n".join(lines)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Sequence[str], most: int | None = None) -> str:
    """As in "a, b and c", or beyond ``most`` "a, b and 5 more"."""
    if most is not None and len(names) > most + 1:
        names = [*names[:most], f"{len(names) - most} more"]
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def points(share: float) -> str:
    """Signed, in hundredths; never a negative zero."""
    return f"{round(100 * share, 1) or 0:+.1f}"


def span(interval: tuple[float, float]) -> str:
    low, high = interval
    return f"{points(low)} to {points(high)}" if low < high else "–"


def percent(share: float | None) -> str:
    if share is None:
        return "–"
    shown = f"{share:.1%}"
    return "99.9%" if shown == "100.0%" and share < 1 else shown  # 100% must mean all


def describe_sample(data: DataSummary) -> str:
    """The sample, size and seed behind a result."""
    whole = counted(data.total, data.kind)
    facts = [
        whole if data.items == data.total else f"{data.items:,} of {whole}",
        counted(len(data.classes), *KINDS[data.task].nouns) if data.classes else "no labels",
        "×".join(map(str, data.shape)) + (f", {data.views} views each" if data.views else ""),
        f"seed {data.seed}",
    ]
    return ", ".join(facts)


def opening(result: Ranking | Check, answers: Iterable[Answer]) -> Blocks:
    """What could make the answers wrong comes before them, and the other notes after."""
    yield from data_heading(result.data, result.warnings)
    yield first_screen(answers)
    if others := [remark for remark in result.notes if remark not in result.warnings]:
        yield text("")
        yield from (text(remark, "yellow") for remark in others)


def data_heading(data: DataSummary, warnings: Sequence[str] = ()) -> Blocks:
    yield Text.assemble(text(data.source, "bold"), text(f": {describe_sample(data)}"))
    skipped = [f"{counted(len(data.skipped), 'file')} skipped"] if data.skipped else []
    yield from map(note, (*data.notes, *skipped))
    for warning in dict.fromkeys((*data.warnings, *warnings)):
        yield text(f"Warning: {warning}", "bold yellow")
