"""Numbers as spreadsheets in any country write them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

_MISSING = re.compile(r"#(N/A|NV|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)")


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+|\d*)"
    return re.compile(rf"[-+]?(?=[{decimal}]?\d){whole}(?:[{decimal}]\d*)?(?:[eE][-+]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def parse_number(cell: str, decimal: str) -> float:
    """NaN if the cell is not a number under this decimal mark."""
    text = unicodedata.normalize("NFKC", cell).replace("−", "-").replace("–", "-")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    if not _PATTERNS[decimal].fullmatch(text):
        return np.nan
    return float(re.sub(rf"[^-+\deE{decimal}]", "", text).replace(",", "."))


def is_number(cell: str) -> bool:
    return not (np.isnan(parse_number(cell, ".")) and np.isnan(parse_number(cell, ",")))


def whole_number_in(cell: str) -> int | None:
    """The value of ``12``, ``12.0``, ``12,0`` or ``1.2e1``."""
    value = parse_number(cell, "," if re.fullmatch(r"-?\d+,0{1,2}", cell) else ".")
    return int(value) if abs(value) < 2**53 and value.is_integer() else None


def tidy_names(cells: Sequence[str]) -> list[str]:
    """Labels or groups. ``1.0`` is ``1`` in a column of whole numbers; errors become empty."""
    tidy = {cell: "" if _MISSING.fullmatch(cell) else cell for cell in set(cells)}
    numbers = {cell: whole_number_in(cell) for cell in tidy.values() if is_number(cell)}
    if None not in numbers.values():
        is_code = re.compile("0[0-9]+").fullmatch  # 007 is a name
        tidy.update({cell: str(n) for cell, n in numbers.items() if not is_code(cell)})
    return [tidy[cell] for cell in cells]
