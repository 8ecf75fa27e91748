"""One image as planes of pixels, under the image rule: upright, opaque, and at full depth."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from orbitwise._core.errors import Error
from orbitwise._io.faults import require
from orbitwise._io.images.planes import (
    EIGHT_BITS_KEPT,
    FIRST_FRAME_USED,
    Admit,
    Raster,
    Size,
    over_background,
    resize,
    resize_image,
    upright,
)
from orbitwise._io.images.tiffs import TIFF_MAGIC, check_fallback, read_tiff
from orbitwise._io.trees import Content, open_content
from orbitwise._io.values import Span

ImageContent = Content | Image.Image | np.ndarray
"""A file, an open image, or C×H×W planes."""

_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "AVIF")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx")
_LOW_BYTES = {"RGB;16B": "RGB;16L", "RGBA;16B": "RGBA;16L", "LA;16B": "RGBA"}
_KEY_FACTORS = {"L;2": 85, "L;4": 17}
_MODE_NAMES = {"1": "grey", "L": "grey", "LA": "grey+alpha", "P": "palette", "PA": "palette"}
_METADATA = frozenset(("exif", "xmp", "Raw profile type exif", "XML:com.adobe.xmp"))
_DRAFT_MARGIN = 1.25  # a JPEG is decoded at no less than this many times the target's side

_pillow_lock = threading.RLock()


@dataclass(frozen=True)
class Picture:
    planes: np.ndarray
    """C×H×W: bytes, or the stored values as float32."""
    stored: np.dtype[Any]
    size: Size
    """Upright, before resizing."""
    depth: str
    span: Span
    orientation: int = 1
    remark: str | None = None


@contextmanager
def strict_and_quiet() -> Iterator[None]:
    """Pillow's settings are global. Ours hold while we decode, and the caller's then return."""
    with _pillow_lock, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        logs = [logging.getLogger(name) for name in ("tifffile", "PIL.TiffImagePlugin")]
        levels = [log.level for log in logs]
        before = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = None, False
        try:
            for log in logs:
                log.setLevel(logging.CRITICAL)
            yield
        finally:
            Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = before
            for log, level in zip(logs, levels, strict=True):
                log.setLevel(level)


def decode(source: ImageContent, target: Size | None, admit: Admit, whole: bool = False) -> Picture:
    if isinstance(source, np.ndarray):
        admit(source[0].size, len(source))
        return _from_raster(Raster(source, source.dtype.name), target, whole)
    if isinstance(source, Image.Image):
        admit(source.width * source.height, len(source.getbands()))
        return _from_image(source, None, target, whole)
    with open_content(source) as file:
        if not (magic := file.read(4)):
            raise Error("the file is empty")
        file.seek(0)
        if magic in TIFF_MAGIC and (raster := read_tiff(file, admit)):
            return _from_raster(raster, target, whole)
        try:
            image = _open_heic(file) if _is_heic(file) else _open(file)
        except UnidentifiedImageError:
            if magic in TIFF_MAGIC:
                check_fallback(None)
            raise Error("not an image, or its header is damaged") from None
        admit(image.width * image.height, len(image.getbands()))
        return _from_image(image, file, target, whole)


def _open(file: IO[bytes]) -> Any:
    Image.init()
    return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])


def _is_heic(file: IO[bytes]) -> bool:
    """By the brands in its first box. AVIF shares the container, and is Pillow's to read."""
    head = file.read(32)
    file.seek(0)
    return head[4:8] == b"ftyp" and any(brand in head[8:] for brand in _HEIC_BRANDS)


def _open_heic(file: IO[bytes]) -> Any:
    # Registering the plugin would change what Image.open does in the caller's own code.
    return require("pi_heif", "heic", "it").HeifImageFile(file)


def _from_image(image: Any, file: IO[bytes] | None, target: Size | None, whole: bool) -> Picture:
    """``file`` is None for the caller's own image, which must stay as it is."""
    tile = image.tile[0] if getattr(image, "tile", None) else None
    raw_mode = str(tile[3]) if tile and image.format == "PNG" else ""
    remark = _remark(image, tile)
    (width, height), extent = image.size, None
    if file and target and image.format in ("JPEG", "MPO"):
        drafted = image.draft(None, (round(max(target) * _DRAFT_MARGIN),) * 2)
        extent = drafted[1][2:] if drafted and image.size != (width, height) else None
    tagged = _orientation(image) if image.format == "TIFF" else 1
    image.load()
    orientation = _orientation(image)  # Pillow has by now turned a TIFF, and dropped its tag
    tagged = max(tagged, orientation)
    if image.mode[0] in "IF" or (file and raw_mode in _LOW_BYTES):
        raster = _deep_raster(image, file, raw_mode, orientation, remark)
        return _from_raster(raster, target, whole, tagged)

    depth = f"8-bit {_MODE_NAMES.get(image.mode, image.mode)}"
    flat = _flatten(image, _KEY_FACTORS.get(raw_mode, 1))
    pixels = np.asarray(flat)
    span = float(pixels.min()), float(pixels.max())
    if extent is None:
        width, height = flat.size
    # An image that is turned first resizes exactly as its upright twin does.
    if target and (extent or orientation == 1):
        unturned = (target[1], target[0]) if orientation > 4 else target
        pixels, target = np.asarray(resize_image(flat, unturned, extent, whole=whole)), None
    planes = upright(np.atleast_3d(pixels).transpose(2, 0, 1), orientation)
    size = (width, height) if orientation > 4 else (height, width)
    planes = resize(planes, target, whole) if target else planes
    return Picture(planes, planes.dtype, size, depth, span, tagged, remark)


def _from_raster(raster: Raster, target: Size | None, whole: bool, tagged: int = 1) -> Picture:
    stored = raster.planes.dtype.newbyteorder("=")
    if stored.kind not in "biuf" or not raster.planes.size:
        raise Error(f"it holds no real pixel values, but {stored}")
    planes = upright(raster.planes, raster.orientation)
    planes = planes if stored == np.uint8 else planes.astype(np.float32)
    span = float(planes.min()), float(planes.max())
    if not np.isfinite(span).all():
        raise Error("it holds NaN or infinity")
    if stored == np.uint16:
        planes /= 65535
    size = planes.shape[1], planes.shape[2]
    planes = np.array(resize(planes, target, whole)) if target else planes
    orientation = max(tagged, raster.orientation)
    return Picture(planes, stored, size, raster.depth, span, orientation, raster.remark)


def _deep_raster(
    image: Any, file: IO[bytes] | None, raw_mode: str, orientation: int, remark: str | None
) -> Raster:
    pixels = np.atleast_3d(np.asarray(image))
    if file and raw_mode in _LOW_BYTES:
        # Pillow keeps each sample's high byte. Told that the order is reversed, it gives the low.
        again = _open(file)
        again.tile = [tile._replace(args=_LOW_BYTES[raw_mode]) for tile in again.tile]
        high, low = pixels, np.asarray(again)
        if raw_mode == "LA;16B":
            high, low = low[..., 0::2], low[..., 1::2]
        pixels = high.astype(np.uint16) << 8 | low
    elif image.mode == "I" and image.format in ("PNG", "PPM"):
        pixels = pixels.astype(np.uint16)
    planes = pixels.transpose(2, 0, 1)
    name = ("grey", "grey+alpha", "RGB", "RGBA")[len(planes) - 1]
    depth = f"{'16-bit' if planes.dtype.itemsize == 2 else planes.dtype.name} {name}"
    if len(planes) in (2, 4):
        planes = over_background(planes[:-1], planes[-1] / 65535)
    elif (key := image.info.get("transparency")) is not None and planes.dtype.kind == "u":
        planes = over_background(planes, (pixels != key).any(-1))
    return Raster(planes, depth, orientation, remark)


def _flatten(image: Image.Image, key_factor: int) -> Image.Image:
    mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    if not image.has_transparency_data:
        return image if image.mode == mode else image.convert(mode)
    if image.mode == "L":  # at 2 and 4 bits, Pillow scales the pixels but not the clear value
        grey, key = np.asarray(image), image.info["transparency"]
        clear = key * key_factor if key * key_factor <= 255 else key
        return Image.fromarray(over_background(grey[None], grey != clear)[0])
    layer = image.convert("RGBA")
    flat = Image.new("RGB", image.size, "white")
    flat.paste(layer, mask=layer)
    if flat.getextrema() == ((255, 255),) * 3:  # white ink would vanish
        flat = Image.new("RGB", image.size, "black")
        flat.paste(layer, mask=layer)
    return flat.convert(mode)


def _orientation(image: Image.Image) -> int:
    if image.format in ("JPEG", "PNG") and _METADATA.isdisjoint(image.info):
        return 1
    try:
        value = image.getexif().get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError):  # damaged metadata leaves the pixels usable
        return 1
    return int(value) if value is not None and value in range(1, 9) else 1


def _remark(image: Any, tile: Any) -> str | None:
    if image.format == "TIFF" and check_fallback(image):
        return EIGHT_BITS_KEPT
    is_scaled_ppm = tile is not None and tile[0] in ("ppm", "ppm_plain") and image.mode == "RGB"
    if is_scaled_ppm and tile[3][-1] > 255:
        return EIGHT_BITS_KEPT
    if image.format != "MPO" and getattr(image, "is_animated", False):
        return FIRST_FRAME_USED
    return None
