"""Steps of the image rule on planes of any depth: upright, opaque, and resized."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from PIL import Image

from orbitwise._core.errors import whole_number

Admit = Callable[[int, int], None]
"""Told the numbers of pixels and bands before they are decoded. It raises to stop that."""

EIGHT_BITS_KEPT = "with 16-bit colour, of which only 8 bits were kept"
FIRST_FRAME_USED = "with several frames or pages, of which the first was used"
ANALYSIS_SIZE = 32

Size = tuple[int, int]
Extent = tuple[float, float]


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


@dataclass(frozen=True)
class Sizing:
    """How to choose the size of the images in memory."""

    side: int | None
    """The side asked for; None to decide from the images."""
    most_pixels: float
    """Images of one size stay as they are up to this many pixels."""
    most_in_all: float = np.inf
    """And up to this many in all the images together."""

    @classmethod
    def of(cls, size: int | str | None, *, shrink: bool) -> Sizing:
        if size == "native":
            return cls(None, np.inf)
        if size is None:
            return cls(None, ANALYSIS_SIZE**2 if shrink else np.inf)
        return cls(whole_number("--size", size, least=1), 0)

    def for_count(self, images: int) -> Sizing:
        share = max(ANALYSIS_SIZE**2, self.most_in_all / images)
        return Sizing(self.side, min(self.most_pixels, share))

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
    if min(height, width) == side:
        top, left = (height - side) // 2, (width - side) // 2
        return planes[..., top : top + side, left : left + side]
    stored = np.uint8 if planes.dtype == np.uint8 else np.float32
    result = np.empty((*planes.shape[:-2], side, side), stored)
    for index in np.ndindex(planes.shape[:-2]):
        plane = Image.fromarray(np.ascontiguousarray(planes[index], stored))
        result[index] = np.asarray(resize_image(plane, side))
    return result


def resize_image(image: Image.Image, side: int, extent: Extent | None = None) -> Image.Image:
    """``extent`` is the true width and height, where reduced decoding rounded them up."""
    width, height = extent or image.size
    short = min(width, height)
    # The square may start at half a pixel, so that a mirrored copy stays a mirrored copy.
    left, top = (width - short) / 2, (height - short) / 2
    if short == side and extent is None:
        left, top = int(left), int(top)
    square = image.crop((int(left), int(top), math.ceil(left + short), math.ceil(top + short)))
    box = (left % 1, top % 1, left % 1 + short, top % 1 + short)
    return square.resize((side, side), Image.Resampling.BILINEAR, box)
