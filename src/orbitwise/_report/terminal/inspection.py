"""The layout of ``inspect``."""

import re
from collections.abc import Sequence

from orbitwise._core.dataset import Stored, Tally
from orbitwise._core.targets import KINDS
from orbitwise._io import Copies, Inspection
from orbitwise._report.parts import Blocks, counted, data_heading, note, table, text
from orbitwise._samples.summary import DataSummary

_MOST_ROWS = 40
_MOST_COPIES = _MOST_OF_A_KIND = 10
_MOST_IN_A_CELL = 4


def layout(result: Inspection) -> Blocks:
    data, test = result.data, result.test
    yield from _split(data, result.stored, result.reading)
    if test is not None:
        yield from _split(test, result.test_stored, result.test_reading)
    if data.classes:
        splits = [data, test] if test is not None and test.classes else [data]
        columns = dict(zip((">items", ">test"), (split.counts for split in splits), strict=False))
        if data.objects and tuple(data.objects) == data.classes:
            columns[">objects"] = tuple(data.objects.values())
        elif data.objects:  # the table is of their points
            yield text("Objects: " + ", ".join(f"{n:,} {name}" for name, n in data.objects.items()))
        rows = [
            (i, name, *(f"{counts[i]:,}" for counts in columns.values()))
            for i, name in enumerate(data.classes)
        ]
        yield table((">index", KINDS[data.task].label, *columns), rows[:_MOST_ROWS])
        yield from _more(len(rows), _MOST_ROWS, "classes")
    if data.classes and result.examples:
        examples = [
            (f"test: {e.item}" if e.split == "test" else e.item, e.label or "(none)")
            for e in result.examples
        ]
        yield table(("for example", "label"), examples)
    yield from _skipped(data, test)
    yield from _copies(result.duplicates, "duplicates")
    if test is not None:
        yield from _copies(result.leaks, "leaks between the splits")
    if result.near_duplicates:
        yield from _copies(result.near_duplicates, "near copies", "nearly alike")
    if result.near_leaks:
        yield from _copies(result.near_leaks, "near copies between the splits", "nearly alike")
    if result.shared_groups:
        yield text(f"{counted(result.shared_groups, 'group')} in both splits.", "yellow")
    yield from (text(w, "yellow") for w in result.warnings if w not in result.data.warnings)


def _split(data: DataSummary, stored: Stored | None, reading: str) -> Blocks:
    yield from data_heading(data)
    if reading:
        yield text(f"Read as: {reading}")
    if stored is None:
        return
    facts = [
        f"{'size' if data.kind == 'image' else 'length'} {_tallies(stored.sizes)}",
        _tallies(stored.depths),
        f"values from {stored.low:.5g} to {stored.high:.5g}",
    ]
    facts += [f"{counted(stored.turned, 'image')} set upright by EXIF"] if stored.turned else []
    facts += [counted(data.groups, "group")] if data.groups else []
    yield text("Stored as: " + "; ".join(facts))


def _skipped(data: DataSummary, test: DataSummary | None) -> Blocks:
    """A few for each reason, so that a thousand stray files do not hide one damaged image."""
    files: dict[str, list[tuple[str, str]]] = {}
    for prefix, entries in (("", data.skipped), ("test: ", test.skipped if test else ())):
        for entry in entries:
            kind = re.sub("[0-9]+", "", entry.reason.partition(":")[0])
            files.setdefault(kind, []).append((prefix + entry.file, entry.reason))
    rows = []
    for alike in files.values():
        rows += alike[:_MOST_OF_A_KIND]
        if rest := len(alike[_MOST_OF_A_KIND:]):
            rows.append((f"… and {rest:,} more", "likewise"))
    if rows:
        yield table(("skipped", "why"), rows[:_MOST_ROWS])
    if any(len(alike) > _MOST_OF_A_KIND for alike in files.values()) or len(rows) > _MOST_ROWS:
        yield note(f"--json lists all {sum(map(len, files.values())):,} skipped files.")


def _tallies(tallies: Sequence[Tally]) -> str:
    if len(tallies) == 1:
        return tallies[0].name
    return _some([f"{tally.name} ({tally.count:,})" for tally in tallies])


def _copies(
    sets: Sequence[Copies], what: str, how: str = "flipped, turned or saved again"
) -> Blocks:
    if not sets:
        yield text(f"No {what}.")
        return
    rows = [
        (
            _some([*c.items, *(f"test: {item}" for item in c.test_items)]),
            "identical" if c.exact else how,
            f"differ: {_some(c.classes)}" if c.classes[1:] else "".join(c.classes),
        )
        for c in sets[:_MOST_COPIES]
    ]
    yield table((f"{what} ({len(sets):,})", "how", "labels"), rows)
    yield from _more(len(sets), _MOST_COPIES, "sets")


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_IN_A_CELL
    return ", ".join(names[:_MOST_IN_A_CELL]) + (f" and {rest:,} more" if rest > 0 else "")


def _more(count: int, shown: int, what: str) -> Blocks:
    if count > shown:
        yield note(f"… and {count - shown:,} more {what}; --json lists them all.")
