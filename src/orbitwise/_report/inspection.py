"""The layout of ``inspect``."""

from __future__ import annotations

from orbitwise._report.parts import Blocks, data_heading, layout, note, table
from orbitwise._workflows.inspection import Inspection

_MOST_ROWS = 40


@layout.register
def _(result: Inspection) -> Blocks:
    data, test = result.data, result.test
    yield from data_heading(data)
    if test is not None:
        yield from data_heading(test)
    if data.classes:
        splits = [data, test] if test is not None and test.classes else [data]
        rows = [
            (i, name, *(f"{split.counts[i]:,}" for split in splits))
            for i, name in enumerate(data.classes)
        ]
        yield table((">index", "class", ">items", ">test")[: 2 + len(splits)], rows[:_MOST_ROWS])
        yield from _more(len(rows), "classes")
    if data.skipped:
        yield table(("skipped", "why"), [(s.file, s.reason) for s in data.skipped[:_MOST_ROWS]])
        yield from _more(len(data.skipped), "files")


def _more(count: int, what: str) -> Blocks:
    if count > _MOST_ROWS:
        yield note(f"… and {count - _MOST_ROWS:,} more {what}; --json lists them all.")
