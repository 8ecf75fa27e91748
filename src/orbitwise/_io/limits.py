"""How much a file may ask of the machine. Each limit is checked before the cost is paid."""

from __future__ import annotations

import math
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from orbitwise._core.errors import Error, non_negative

GIB = 2**30
MAX_PIXELS = 250_000_000
MAX_EXPANSION = 250
_HARMLESS_BYTES = 2**27  # small files of masks or zeros pack far better than any ratio allows
_ASSUMED_MEMORY = 16 * GIB  # where the system does not say


@dataclass(frozen=True)
class Limits:
    pixels: float
    expansion: float
    memory: float
    """In bytes."""

    @classmethod
    def of(cls, pixels: float | None, expansion: float | None, gib: float | None) -> Limits:
        return cls(
            MAX_PIXELS if pixels is None else non_negative("--max-pixels", pixels),
            MAX_EXPANSION if expansion is None else non_negative("--max-expansion", expansion),
            _usable_memory() / 2 if gib is None else non_negative("--max-memory", gib) * GIB,
        )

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
    try:
        caps.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    except (OSError, ValueError):
        caps.append(0)
    return min((cap for cap in caps if cap > 0), default=_ASSUMED_MEMORY)
