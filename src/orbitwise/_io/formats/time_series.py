"""The ``.ts`` files of the UCR and UEA archives, as aeon and sktime write them."""

import re
from dataclasses import replace

import numpy as np

from orbitwise._core.dataset import Skipped
from orbitwise._core.errors import Error
from orbitwise._io.faults import parsing
from orbitwise._io.formats.arrays import list_arrays
from orbitwise._io.layout import lengths_of, padded
from orbitwise._io.listing import Listing
from orbitwise._io.options import Settings
from orbitwise._io.tables.cells import tidy_names
from orbitwise._io.tables.rows import read_text
from orbitwise._io.tables.targets import labels_from, read_numbers
from orbitwise._io.trees import Content

_STAMPED = re.compile(r"\(([^()]*),([^(),]*)\)")


def list_time_series(content: Content, where: str, settings: Settings) -> Listing:
    with parsing(where):
        text, notes = read_text(content, where, settings)
    header, cases = _sections(text, where)
    has_numbers = header.get("targetlabel") == "true"
    has_labels = has_numbers or header.get("classlabel") == "true"
    signals: dict[int, np.ndarray] = {}
    labels, skipped = [], []
    for row, (number, line) in enumerate(cases):
        values, _, label = line.rpartition(":") if has_labels else (line, "", "")
        try:
            signal = _signal(values, where, settings)
            if len(signal) != len(next(iter(signals.values()), signal)):
                raise ValueError("it has other channels than the first signal")
        except ValueError as fault:
            if not settings.skip_bad:
                raise Error(
                    f"{where}, line {number}: {str(fault)[:80]}. Fix the row, or pass --skip-bad."
                ) from None
            skipped.append(Skipped(f"line {number}", str(fault)[:80]))
        else:
            signals[row] = signal
            labels.append("" if label.strip() == "?" else label.strip())
    if not signals:
        raise Error(f"{where} holds no whole signal after its @data line. Export it again.")
    x = padded(list(signals.values()), where, settings.limits)
    listing = list_arrays({"x": x}, where, replace(settings, layout="NCL"))
    stamps = ("time stamps ignored",) if header.get("timestamps") == "true" else ()
    cells = read_numbers({"y": labels}, where) if has_numbers else tidy_names(labels)
    return replace(
        listing,
        labels=labels_from(cells, where) if has_labels else None,
        rows=np.array(list(signals), np.int64),
        skipped=tuple(skipped),
        notes=(*notes, *stamps),
        reading="a .ts file, one signal to a line",
    )


def _sections(text: str, where: str) -> tuple[dict[str, str], list[tuple[int, str]]]:
    """The first word after each ``@name``, and the numbered lines after ``@data``."""
    lines = [(number, line.strip()) for number, line in enumerate(text.splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line and line[0] not in "#%"]
    header: dict[str, str] = {}
    for place, (_, line) in enumerate(lines):
        name, value, *_ = (*line.lower().split(), "")
        if name == "@data":
            return header, lines[place + 1 :]
        header[name.removeprefix("@")] = value
    raise Error(f"{where} has no @data line, as a .ts file of time series does. Check the path.")


def _signal(text: str, where: str, settings: Settings) -> np.ndarray:
    """C×L, from channels that colons separate."""
    plain = _STAMPED.sub(r"\2", text).replace("?", "nan").removesuffix(":")
    channels = [np.array(channel.split(","), float) for channel in plain.split(":")]
    signal = padded(channels, where, settings.limits)
    if np.isinf(signal).any() or not lengths_of(signal).all():
        raise ValueError("a value is missing or infinite")
    return signal
