"""One scale for a whole array, chosen from all of its values."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from orbitwise._core.errors import Error

_CHUNK_VALUES = 2**22
_LEVEL_TOLERANCE = 1e-4  # of one 8-bit level: float32 rounding, and nothing coarser


@dataclass(frozen=True)
class Scale:
    """Stored values are divided by ``full``; with ``is_8_bit`` they are whole 255ths of it."""

    full: float
    is_8_bit: bool
    note: str

    def convert(self, x: np.ndarray) -> np.ndarray:
        if self.is_8_bit and x.dtype != np.uint8:
            return np.rint(x.astype(np.float32) * (255 / self.full)).astype(np.uint8)
        if self.is_8_bit:
            return x
        wide = x.dtype.itemsize > (4 if x.dtype.kind == "f" else 2)
        return x.astype("float64" if wide else "float32") / self.full

    def holds(self, x: np.ndarray) -> bool:
        """Whether converting ``x`` would round or clip nothing."""
        return not self.is_8_bit or all(_on_levels(chunk, self.full) for chunk in _chunks(x))


def choose_scale(x: np.ndarray, *, is_image: bool, where: str) -> Scale:
    if x.dtype.kind not in "biuf":
        raise Error(f"{where}: the values are {x.dtype}, not real numbers. Convert them to float.")
    if is_image and x.dtype == np.uint8:
        return Scale(255, True, "8-bit values, scaled to [0, 1]")
    low, high = _extremes(x, where)
    span = f"values from {low:.4g} to {high:.4g}"
    if not is_image:
        return Scale(1, False, f"{span}, used as they are")
    if low >= 0 and 255 < high <= 65535 and x.dtype.kind != "f":
        return Scale(65535, False, f"16-bit {span}, divided by 65535")
    # Resampling overshoots a little; such images still count as lying in [0, 1].
    if low < 0 or high > 255 or (x.dtype.kind == "f" and 1 < high < 2):
        return Scale(1, False, f"{span}, used as they are (not clipped)")
    full = 1 if high <= 1 else 255
    if Scale(full, True, "").holds(x):
        return Scale(full, True, f"{span}, all on 8-bit levels: read as 8-bit, scaled to [0, 1]")
    return Scale(full, False, f"{span}, " + ("used as they are" if full == 1 else "divided by 255"))


def _chunks(x: np.ndarray) -> Iterator[np.ndarray]:
    step = max(1, _CHUNK_VALUES // x[0].size)
    return (x[start : start + step] for start in range(0, len(x), step))


def _extremes(x: np.ndarray, where: str) -> tuple[float, float]:
    low, high, row = np.inf, -np.inf, 0
    for chunk in _chunks(x):
        least, most = float(chunk.min()), float(chunk.max())
        if not (np.isfinite(least) and np.isfinite(most)):
            bad = int(np.isfinite(chunk).reshape(len(chunk), -1).all(1).argmin())
            what = "NaN" if np.isnan(chunk[bad]).any() else "infinity"
            raise Error(f"{where}: row {row + bad} holds {what}. Fill in or drop such rows.")
        low, high, row = min(low, least), max(high, most), row + len(chunk)
    return low, high


def _on_levels(x: np.ndarray, full: float) -> bool:
    levels = x.astype(np.float64) * (255 / full)
    return bool(np.abs(levels - np.clip(np.rint(levels), 0, 255)).max() <= _LEVEL_TOLERANCE)
