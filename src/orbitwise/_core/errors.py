"""The one exception that orbitwise raises, and checks of plain arguments."""

from __future__ import annotations

import difflib
import math
from collections.abc import Collection
from numbers import Integral, Real


class Error(ValueError):
    """Bad input. The message names the file or argument, the cause and the way out."""


def suggest(word: str, known: Collection[str]) -> str:
    """A sentence that offers the nearest known word, and lists them all."""
    nearest = difflib.get_close_matches(word.lower(), list(known), n=1, cutoff=0.5)
    offer = f"Did you mean {nearest[0]!r}? " if nearest else ""
    return f"{offer}Choose from: {', '.join(known)}."


def one_of(name: str, value: object, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise Error(f"Unknown {name} {value!r}. {suggest(str(value), known)}")
    return value


def whole_number(name: str, value: object, *, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise Error(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def non_negative(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise Error(f"{name} must be a finite number of at least 0, not {value!r}.")
    return float(value)
