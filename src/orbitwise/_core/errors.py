"""The one exception that orbitwise raises, and checks of plain arguments."""

import difflib
import math
import re
from collections.abc import Collection
from numbers import Integral, Real

_SIZE = re.compile(r"\s*((?:\d+\.?\d*|\.\d+)(?:e-?\d+)?)\s*(?:([mgt])i?b?)?\s*", re.I | re.ASCII)
_DURATION = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(s|secs?|m|mins?|h)?\s*", re.I | re.ASCII)
_SECONDS = {"s": 1, "m": 60, "h": 3600}
_POWERS = {"m": 20, "g": 30, "t": 40}
_NO_MEMORY = re.compile(
    "(can't|cannot|failed to|unable to) allocate|(not enough|out of) memory|bad.alloc"
    "|can't start new thread|failed to map segment",
    re.I,
)


class Error(ValueError):
    """Bad input. The message names the file or argument, the cause and the way out."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch, onnxruntime and the system's loader say so only in words."""
    return isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)) is not None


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


def check_views(views: int | None) -> int | None:
    return None if views is None else whole_number("--views", views, least=1)


def parse_memory(size: float | str) -> float:
    """Bytes, from ``"800MiB"``, ``"2G"`` or a number of GiB."""
    found = _SIZE.fullmatch(str(size))
    if found is None or not float(found[1]):
        raise Error(f"--memory takes a size such as 2GiB or 800MiB, not {size!r}.")
    return float(found[1]) * 2.0 ** _POWERS[(found[2] or "g").lower()]


def parse_budget(budget: float | str) -> float:
    """Seconds, from ``"90s"``, ``"2m"``, ``"1h"`` or a number of seconds."""
    found = _DURATION.fullmatch(str(budget))
    if found is None or not float(found[1]):
        raise Error(f"--budget takes a time such as 60s or 5m, not {budget!r}.")
    return float(found[1]) * _SECONDS[(found[2] or "s")[0].lower()]
