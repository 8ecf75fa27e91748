"""Tables and arrays whose rows are images: a column for each pixel, or a cell for them all."""

import math
import re
from collections.abc import Sequence

import numpy as np

from orbitwise._core.errors import Error, one_of
from orbitwise._io.tables.rows import Row, Table

_LAYOUTS = ("NL", "NHW", "NHWC", "NCHW")
_PIXEL = re.compile(r"(?:pixel|pix|px)[ _.]?[0-9]+|([0-9]{1,4})x([0-9]{1,4})", re.I)
_RUN = re.compile(r"\[?\s*(?:[-+.\deE]+[\s,]+){8,}[-+.\deE]+\s*\]?")
_LEAST_SIDE, _LEAST_FLAT = 4, 64


def is_pixel(name: str) -> bool:
    return _PIXEL.fullmatch(name) is not None


def spread(table: Table) -> Table:
    """The table with a column for each number, if one of its columns holds runs of them."""
    runs = [i for i, cell in enumerate(table.rows[-1].cells) if _RUN.fullmatch(cell)]
    if len(runs) != 1:
        return table
    (column,) = runs
    values = [row.cells[column].strip("[]").replace(",", " ").split() for row in table.rows]
    width = max(map(len, values))
    if has_header := not _RUN.fullmatch(table.rows[0].cells[column]):
        is_image = re.search("pix|im(age|g)", table.rows[0].cells[column], re.I)
        values[0] = [f"{'pixel' if is_image else 'value'}{i}" for i in range(width)]
    rows = [
        Row(
            row.line,
            [*row.cells[:column], *run, *[""] * (width - len(run)), *row.cells[column + 1 :]],
        )
        for row, run in zip(table.rows, values, strict=True)
    ]
    return Table(table.where, rows, has_header, table.notes)


def shape_rows(
    x: np.ndarray, names: Sequence[str], layout: str | None, where: str
) -> tuple[np.ndarray, str]:
    """The N×L values as images, where they are that, and their layout."""
    count = x.shape[1]
    matches = [match for name in names if (match := _PIXEL.fullmatch(name))]
    is_named = len(matches) == count
    grey, colour = _side(count), _side(count / 3)
    size = (grey, grey) if grey else None
    if is_named and all(match[1] for match in matches):
        cells = [(int(match[1]), int(match[2])) for match in matches]
        x = x[:, sorted(range(count), key=cells.__getitem__)]
        height, width = (len(set(axis)) for axis in zip(*cells, strict=True))
        size = (height, width) if height * width == count else None
    if layout is None:
        may_be_flat = bool(names) or count >= _LEAST_FLAT  # short rows of an array repeat by chance
        if is_named and size:
            layout = "NHW"
        elif (is_named and colour) or (may_be_flat and _has_lines(x, grey or 3 * colour)):
            side, flag = (grey, "NHW") if grey else (colour, "NHWC or NCHW")
            raise Error(
                f"{where}: its rows could be signals of {count} values, or {side}×{side} images. "
                f"Pass --layout NL for signals, or {flag} for images."
            )
    layout = one_of("layout of a table", str(layout or "NL").upper(), (*_LAYOUTS, "NCL", "NLC"))
    if "H" not in layout:
        return x, "NL"
    shapes: dict[str, tuple[int, ...] | None] = {
        "NHW": size,
        "NHWC": (colour, colour, 3),
        "NCHW": (3, colour, colour),
    }
    if layout != "NHW" and grey:
        layout = "NHW"
    if not (shape := shapes[layout]) or not all(shape):
        raise Error(
            f"{where}: rows of {count} values are no square {layout} images. Change --layout or "
            "--label-column, or save the images with their height and width."
        )
    return x.reshape(len(x), *shape), layout


def _side(count: float) -> int:
    side = math.isqrt(int(count))
    return side if side * side == count and side >= _LEAST_SIDE else 0


def _has_lines(x: np.ndarray, width: int) -> bool:
    """Whether these are 8-bit values that resemble those one line of an image further on."""
    if not width:
        return False
    x = x[:256].astype(float)
    x = (x * 255).round(3) if x.max() <= 1 and len(np.unique(x)) > 2 else x
    if not np.isin(x, np.arange(256)).all():
        return False

    def change(lag: int) -> float:
        return float(np.abs(x[:, lag:] - x[:, :-lag]).mean())

    # In planar colour, a line is a third as long.
    lines = (width,) if x.shape[1] == width**2 else (width, width // 3)
    return any(change(line) < 0.7 * change(line + line // 2) for line in lines)
