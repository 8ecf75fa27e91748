"""The one resizing rule: keep the centre square, and resample it to the analysis size."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from PIL import Image

from orbitwise._core.errors import Error, whole_number

ANALYSIS_SIZE = 32
MAX_SIZE = 4096

Size = tuple[int, int]


@dataclass(frozen=True)
class Sizing:
    """How to choose the size of the images in memory."""

    side: int | None
    """The side asked for; None to decide from the images."""
    most_pixels: float
    """Images of one size stay as they are up to this many pixels."""

    @classmethod
    def of(cls, size: int | str | None, *, shrink: bool) -> Sizing:
        if size == "native":
            return cls(None, np.inf)
        if size is None:
            return cls(None, ANALYSIS_SIZE**2 if shrink else np.inf)
        if whole_number("--size", size, least=1) > MAX_SIZE:
            raise Error(f"--size {size} is above the limit of {MAX_SIZE}. Choose a smaller size.")
        return cls(int(size), 0)

    def side_for(self, sizes: Collection[Size]) -> int | None:
        """The side to resample images of these distinct sizes to, or None to leave them."""
        (height, width), *others = sizes
        if not others and (height * width <= self.most_pixels or height == width == self.side):
            return None
        return self.side or ANALYSIS_SIZE


def resize_note(sizes: Collection[Size], side: int) -> str:
    (height, width), *others = sizes
    before = "images of many sizes" if others else f"{height}×{width} images"
    cut = "cut to their centre square and " if any(h != w for h, w in sizes) else ""
    return f"{before} {cut}resized to {side}×{side}"


def resize(planes: np.ndarray, side: int) -> np.ndarray:
    """The last two axes as ``side``×``side``, with an antialiased bilinear filter."""
    height, width = planes.shape[-2:]
    short = min(height, width)
    top, left = (height - short) // 2, (width - short) // 2
    square = planes[..., top : top + short, left : left + short]
    if short == side:
        return square
    stored = np.uint8 if planes.dtype == np.uint8 else np.float32
    result = np.empty((*planes.shape[:-2], side, side), stored)
    for index in np.ndindex(planes.shape[:-2]):
        plane = Image.fromarray(np.ascontiguousarray(square[index], stored))
        result[index] = np.asarray(plane.resize((side, side), Image.Resampling.BILINEAR))
    return result
