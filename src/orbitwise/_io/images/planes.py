"""Steps of the image rule on planes of any depth: upright, opaque, and resized."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from orbitwise._core.errors import Error, whole_number

Admit = Callable[[int, int], None]
"""Told the numbers of pixels and bands before they are decoded. It raises to stop that."""

EIGHT_BITS_KEPT = "with 16-bit colour, of which only 8 bits were kept"
FIRST_FRAME_USED = "with several frames or pages, of which the first was used"
ANALYSIS_SIZE = (32, 32)
_ROOMY_SIZE = (128, 128)  # objects and their outlines need more pixels than a class does
_LONGEST_SIDE = 2**14

Size = tuple[int, int]
"""Height and width."""
SizeLike = int | Size | str | None
Extent = tuple[float, float]


@dataclass(frozen=True)
class Raster:
    planes: np.ndarray
    """C×H×W, as stored."""
    depth: str
    orientation: int = 1
    remark: str | None = None


@dataclass(frozen=True)
class Frame:
    """An image as it was stored, which is what its mask and boxes refer to."""

    size: Size
    """Upright, before resizing."""
    orientation: int = 1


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

    size: Size | None
    """The size asked for; None to decide from the images."""
    most_pixels: float
    """Images of one size stay as they are up to this many pixels."""
    most_in_all: float = np.inf
    """And up to this many in all the images together."""
    whole: bool = False
    """Whether images are stretched to another shape, where otherwise their centre is cut out."""

    @classmethod
    def of(cls, size: SizeLike, *, shrink: bool) -> Sizing:
        if size is None:
            return cls(None, math.prod(ANALYSIS_SIZE) if shrink else np.inf)
        if isinstance(size, str) and size == "native":
            return cls(None, np.inf)
        sides = size if isinstance(size, tuple | list) and len(size) == 2 else (size, size)
        height, width = (whole_number("--size", side, least=1) for side in sides)
        if max(height, width) > _LONGEST_SIDE:
            raise Error(
                f"--size is over the limit of {_LONGEST_SIDE:,} pixels a side. Lower it, to what "
                "also fits in --max-memory."
            )
        return cls((height, width), 0)

    def for_count(self, images: int) -> Sizing:
        share = max(math.prod(ANALYSIS_SIZE), self.most_in_all / images)
        return replace(self, most_pixels=min(self.most_pixels, share))

    @property
    def fallback(self) -> Size:
        """For images that cannot stay as they are, when no size was asked for."""
        has_room = self.whole and self.most_pixels >= math.prod(_ROOMY_SIZE)
        return _ROOMY_SIZE if has_room else ANALYSIS_SIZE

    def target_for(self, sizes: Collection[Size]) -> Size | None:
        """The size to resample images of these distinct sizes to, or None to leave them."""
        first, *others = sizes
        if not others and (math.prod(first) <= self.most_pixels or first == self.size):
            return None
        return self.size or self.fallback


def resize_note(sizes: Collection[Size], target: Size, whole: bool) -> str:
    (height, width), *others = sizes
    before = "images of many sizes" if others else f"{height}×{width} images"
    centre = "centre square" if target[0] == target[1] else "centre"
    is_cut = any(h * target[1] != w * target[0] for h, w in sizes)
    if is_cut and whole:
        return f"{before} stretched to {target[0]}×{target[1]}, so that nothing is cut off"
    cut = f"cut to their {centre} and " if is_cut else ""
    return f"{before} {cut}resized to {target[0]}×{target[1]}"


def resize(planes: np.ndarray, target: Size, whole: bool = False) -> np.ndarray:
    """The last two axes at the ``target`` size, with an antialiased bilinear filter."""
    spare = planes.shape[-2] - target[0], planes.shape[-1] - target[1]
    if min(spare) == 0 and not (whole and any(spare)):
        top, left = spare[0] // 2, spare[1] // 2
        return planes[..., top : top + target[0], left : left + target[1]]
    stored = np.uint8 if planes.dtype == np.uint8 else np.float32
    result = np.empty((*planes.shape[:-2], *target), stored)
    for index in np.ndindex(planes.shape[:-2]):
        plane = Image.fromarray(np.ascontiguousarray(planes[index], stored))
        result[index] = np.asarray(resize_image(plane, target, whole=whole))
    return result


def resize_image(
    image: Image.Image, target: Size, extent: Extent | None = None, *, whole: bool = False
) -> Image.Image:
    """``extent`` is the true width and height, where reduced decoding rounded them up."""
    width, height = extent or image.size
    if whole:
        return image.resize(target[::-1], Image.Resampling.BILINEAR, (0, 0, width, height))
    across = min(width, height * (target[1] / target[0]))
    down = min(height, width * (target[0] / target[1]))
    # The cut may start at half a pixel, so that a mirrored copy stays a mirrored copy.
    left, top = (width - across) / 2, (height - down) / 2
    if extent is None and min(height - target[0], width - target[1]) == 0:
        (down, across), top, left = target, (height - target[0]) // 2, (width - target[1]) // 2
    centre = image.crop((int(left), int(top), math.ceil(left + across), math.ceil(top + down)))
    box = (left % 1, top % 1, left % 1 + across, top % 1 + down)
    return centre.resize((target[1], target[0]), Image.Resampling.BILINEAR, box)
