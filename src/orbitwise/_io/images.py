"""Decoding image files to one channel count, depth and size."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from orbitwise._core.errors import Error
from orbitwise._core.progress import progress
from orbitwise._io.listing import Items
from orbitwise._io.resizing import Size, Sizing, resize, resize_note

SUFFIXES = frozenset(
    ".avif .bmp .gif .jfif .jpeg .jpg .pbm .pgm .png .pnm .ppm .tif .tiff .webp".split()  # noqa: SIM905
)

T = TypeVar("T")

_BACKGROUND = (255, 255, 255, 255)
_FAULTS = (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError)


def read_images(paths: Sequence[Path], sizing: Sizing) -> Items:
    sizes = set(_each(paths, _upright_size, "Opening images"))
    side = sizing.side_for(sizes)
    images = _each(paths, lambda path: _decode(path, side), "Decoding images")
    notes = [resize_note(sizes, side)] if side else []
    channels = max(len(image) for image in images)
    if any(len(image) < channels for image in images):
        notes.append("grey images repeated over three channels, to match the colour ones")
    if any(image.dtype != np.uint8 for image in images):
        notes.append("16-bit values divided by 65535, and 8-bit values by 255")
        images = [i.astype(np.float32) / 255 if i.dtype == np.uint8 else i for i in images]
    x = np.stack([np.broadcast_to(image, (channels, *image.shape[1:])) for image in images])
    return Items(torch.from_numpy(np.ascontiguousarray(x)), notes=tuple(notes))


def _each(paths: Sequence[Path], work: Callable[[Path], T], description: str) -> list[T]:
    """``work`` on every file in parallel; one error names the files that fail."""

    def attempt(path: Path) -> T | Error:
        try:
            return work(path)
        except _FAULTS as fault:
            unknown = isinstance(fault, UnidentifiedImageError)
            return Error(f"{path} ({'not an image' if unknown else fault})")

    done: list[T] = []
    faults: list[str] = []
    with ThreadPoolExecutor(os.cpu_count()) as pool, progress(description, len(paths)) as advance:
        for outcome in pool.map(attempt, paths):
            if isinstance(outcome, Error):
                faults.append(str(outcome))
            else:
                done.append(outcome)
            advance(1)
    if faults:
        more = f" and {len(faults) - 10} more" if len(faults) > 10 else ""
        raise Error(f"Cannot read {', '.join(faults[:10])}{more}. Repair or remove them.")
    return done


def _upright_size(path: Path) -> Size:
    with Image.open(path) as image:
        turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.width, image.height) if turned else (image.height, image.width)


def _decode(path: Path, side: int | None) -> np.ndarray:
    """C×H×W: bytes, or floats for deeper images."""
    with Image.open(path) as opened:
        if side:  # JPEG can decode at a fraction of its size; twice the target keeps it sharp
            opened.draft(None, (2 * side, 2 * side))
        image = ImageOps.exif_transpose(opened)
        if image.mode.startswith("I"):
            pixels = np.asarray(image, np.float32) / 65535
        elif image.mode == "F":
            pixels = np.asarray(image)
        else:
            pixels = np.asarray(_flatten(image))
    if pixels.dtype != np.uint8 and not np.isfinite(pixels).all():
        raise ValueError("it holds NaN or infinity")
    planes = np.atleast_3d(pixels).transpose(2, 0, 1)
    return resize(planes, side) if side else planes


def _flatten(image: Image.Image) -> Image.Image:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, _BACKGROUND)
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert(mode)
