"""The reading options that every function accepts, and the limits that they set."""

from __future__ import annotations

import math
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from orbitwise._core.errors import Error, non_negative, one_of
from orbitwise._core.targets import KINDS

GIB = 2**30
MAX_PIXELS = 250_000_000
MAX_EXPANSION = 250
_HARMLESS_BYTES = 2**27  # small files of masks or zeros pack far better than any ratio allows
_ASSUMED_MEMORY = 16 * GIB  # where the system does not say
_CHOICES = {
    "label_format": ("coco", "yolo", "voc", "labelme", "cvat", "label-studio", "masks"),
    "mask_values": ("numbers", "distinct", "instances", "blended", "channels"),
    "crowds": ("ignored", "objects"),
    "drawn_on": ("upright", "stored"),
}


@dataclass(frozen=True)
class Limits:
    """How much a file may ask of the machine. Each is checked before the cost is paid."""

    pixels: float
    expansion: float
    memory: float
    """In bytes."""

    @classmethod
    def of(cls, reading: Reading) -> Limits:
        def given(name: str, default: float) -> float:
            value = reading.get(f"max_{name}")
            return default if value is None else non_negative(f"--max-{name}", value)

        memory = given("memory", _usable_memory() / 2 / GIB) * GIB
        return cls(given("pixels", MAX_PIXELS), given("expansion", MAX_EXPANSION), memory)

    def check_pixels(self, count: int) -> None:
        if count > self.pixels:
            raise Error(
                f"it has {count:,} pixels, and the limit is {self.pixels:,.0f}; "
                "--max-pixels lifts it"
            )

    def check_expansion(self, where: str, packed: int, unpacked: int) -> None:
        if unpacked > max(_HARMLESS_BYTES, packed * self.expansion):
            raise Error(
                f"{where} expands at least {unpacked / max(packed, 1):,.0f} times, and the limit "
                f"is {self.expansion:g}. If you trust it, raise --max-expansion."
            )

    def check_memory(self, where: str, needed: float, way_out: str = "Use a smaller file") -> None:
        if needed > self.memory:
            raise Error(
                f"{where} needs {needed / GIB:.3g} GiB of memory, and the limit is "
                f"{self.memory / GIB:.3g} GiB. {way_out}, or raise --max-memory."
            )

    def check_items(self, where: str, shape: tuple[int, ...], bytes_each: int) -> None:
        self.check_memory(where, math.prod(shape) * bytes_each, "Lower --samples or --size")


def _usable_memory() -> int:
    """The least of the machine's memory, the container's share and the process's cap."""
    if sys.platform == "win32":
        return _ASSUMED_MEMORY
    import resource

    caps = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    caps.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    with suppress(OSError, ValueError):
        caps.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min((cap for cap in caps if cap > 0), default=_ASSUMED_MEMORY)


class Reading(TypedDict, total=False):
    """See :func:`orbitwise.load`."""

    task: str | None
    layout: str | None
    label_column: str | None
    missing_label: str | int | None
    group: Any
    encoding: str | None
    white_level: float | None
    label_format: str | None
    mask_values: str | None
    crowds: str | None
    drawn_on: str | None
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
    task: str | None = None
    missing_label: str | None = None
    white_level: float | None = None
    label_format: str | None = None
    mask_values: str | None = None
    crowds: str | None = None
    drawn_on: str | None = None

    @classmethod
    def of(cls, reading: Reading) -> Settings:
        for name in reading:
            one_of("argument", name, Reading.__annotations__)
        column, encoding = reading.get("label_column"), reading.get("encoding")
        task, missing = reading.get("task"), reading.get("missing_label")
        white = reading.get("white_level")
        if white is not None and not non_negative("--white-level", white):
            raise Error("--white-level must be above 0. Give the largest value, such as 4095.")
        try:
            "".encode("utf-8" if encoding is None else encoding)
        except (LookupError, TypeError, ValueError):
            raise Error(f"Unknown --encoding {encoding!r}. Name one such as cp1251.") from None
        return cls(
            task=None if task is None else one_of("task", task, KINDS),
            layout=reading.get("layout"),
            label_column=None if column is None else str(column),
            group=reading.get("group"),
            encoding=encoding,
            skip_bad=bool(reading.get("skip_bad")),
            limits=Limits.of(reading),
            missing_label=None if missing is None else str(missing),
            white_level=white,
            **{
                name: one_of(f"--{name.replace('_', '-')}", reading.get(name), known)
                for name, known in _CHOICES.items()
                if reading.get(name) is not None
            },
        )

    @property
    def group_column(self) -> str | None:
        return self.group if isinstance(self.group, str) else None
