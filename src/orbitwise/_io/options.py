"""The reading options that every function accepts."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, TypedDict

from orbitwise._core.errors import Error, one_of
from orbitwise._io.limits import Limits


class Reading(TypedDict, total=False):
    """See :func:`orbitwise.load`."""

    layout: str | None
    label_column: str | None
    group: Any
    encoding: str | None
    skip_bad: bool
    max_pixels: float | None
    max_expansion: float | None
    max_memory: float | None


@dataclass(frozen=True)
class Settings:
    """:class:`Reading`, checked and with its defaults filled in."""

    layout: str | None
    label_column: str | None
    group: Any
    encoding: str | None
    skip_bad: bool
    limits: Limits

    @classmethod
    def of(cls, reading: Reading) -> Settings:
        for name in reading:
            one_of("argument", name, Reading.__annotations__)
        column, encoding = reading.get("label_column"), reading.get("encoding")
        try:
            "".encode("utf-8" if encoding is None else encoding)
        except (LookupError, TypeError, ValueError):
            raise Error(f"Unknown --encoding {encoding!r}. Name one such as cp1251.") from None
        return cls(
            layout=reading.get("layout"),
            label_column=None if column is None else str(column),
            group=reading.get("group"),
            encoding=encoding,
            skip_bad=bool(reading.get("skip_bad")),
            limits=Limits.of(
                reading.get("max_pixels"), reading.get("max_expansion"), reading.get("max_memory")
            ),
        )

    @property
    def group_column(self) -> str | None:
        return self.group if isinstance(self.group, str) else None
