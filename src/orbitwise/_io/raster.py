"""Steps of the image rule that work on plain planes, of any depth."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Admit = Callable[[int, int], None]
"""Told the numbers of pixels and bands before they are decoded. It raises to stop that."""

EIGHT_BITS_KEPT = "with 16-bit colour, of which only 8 bits were kept"
FIRST_FRAME_USED = "with several frames or pages, of which the first was used"


@dataclass(frozen=True)
class Raster:
    planes: np.ndarray
    """C×H×W, as stored."""
    depth: str
    orientation: int = 1
    remark: str | None = None


def upright(planes: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation, from 1 to 8."""
    if orientation > 4:
        planes = planes.swapaxes(-1, -2)
    down = -1 if orientation in (3, 4, 7, 8) else 1
    across = -1 if orientation in (2, 3, 6, 7) else 1
    return planes[..., ::down, ::across]


def opaque_value(planes: np.ndarray) -> float:
    return 1 if planes.dtype.kind == "f" else np.iinfo(planes.dtype).max


def over_background(
    planes: np.ndarray, opacity: np.ndarray, *, premultiplied: bool = False
) -> np.ndarray:
    """Laid over white; or over black, if nothing would show on white."""
    white, opacity = opaque_value(planes), opacity.astype(np.float32)
    ink = planes.astype(np.float32) * (1 if premultiplied else opacity)
    flat = ink + white * (1 - opacity)
    if flat.min() >= white * (1 - 1e-6):
        flat = ink
    return (flat if planes.dtype.kind == "f" else np.rint(flat).clip(0, white)).astype(planes.dtype)
