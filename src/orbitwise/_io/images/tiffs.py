"""Scientific TIFF: deep samples and many bands, which Pillow would cut down to 8-bit RGB."""

import importlib.util
import math
from typing import IO, Any

import numpy as np

from orbitwise._core.errors import Error
from orbitwise._io.faults import install_hint
from orbitwise._io.images.planes import (
    FIRST_FRAME_USED,
    Admit,
    Raster,
    opaque_value,
    over_background,
)
from orbitwise._io.layout import arrange, resolve_layout

TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_GREY, _RGB = 1, 2
_PREMULTIPLIED_ALPHA, _ALPHA = 1, 2
_BITS, _ORIENTATION, _SAMPLES = 258, 274, 277
_STACKS = ("shaped", "imagej", "ome")  # these say that their pages form one image


def read_tiff(file: IO[bytes], admit: Admit) -> Raster | None:
    """None leaves the file to Pillow: palettes, CMYK, and compressions that tifffile lacks."""
    try:
        import tifffile
    except ImportError:
        return None
    with tifffile.TiffFile(file) as tiff:
        page: Any = tiff.pages.first
        is_plain = page.photometric in (_GREY, _RGB) and page.bitspersample in (8, 16, 32, 64)
        if not is_plain or not _has_codecs(tifffile, page):
            return None
        is_stack = tiff.series[0].kind in _STACKS and page.samplesperpixel == 1
        image = tiff.series[0] if is_stack else page
        kept = [(a, n) for a, n in zip(image.axes, image.shape, strict=True) if n > 1 or a in "YX"]
        axes, shape = "".join(a for a, _ in kept), tuple(n for _, n in kept)
        layout = _layout(axes, shape)
        area = shape[layout.index("H") - 1] * shape[layout.index("W") - 1]
        admit(area, math.prod(shape) // max(area, 1))
        planes = arrange(image.asarray(maxworkers=1).reshape(1, *shape), layout)[0]
        has_more = not is_stack and len(tiff.pages) > 1 and not tiff.pages[1].is_reduced
        orientation = page.tags.valueof(_ORIENTATION, 1)
    name = {1: "grey", 3: "RGB"}.get(len(planes), f"with {len(planes)} bands")
    if _ends_in_alpha(page, planes):
        name = "RGBA" if len(planes) == 4 else "grey+alpha"
        premultiplied = page.extrasamples[0] == _PREMULTIPLIED_ALPHA
        opacity = planes[-1] / opaque_value(planes)
        planes = over_background(planes[:-1], opacity, premultiplied=premultiplied)
    bits = f"{page.bitspersample}-bit" if planes.dtype.kind == "u" else planes.dtype.name
    return Raster(
        planes,
        f"{bits} {name}",
        int(orientation) if orientation in range(1, 9) else 1,
        FIRST_FRAME_USED if has_more else None,
    )


def check_fallback(image: Any) -> bool:
    """Whether Pillow's reading of a TIFF loses depth. Losing bands is refused."""
    if image is None or image.tag_v2.get(_SAMPLES, 1) > len(image.getbands()):
        raise Error(f"it is damaged, or has bands that need {missing_package()}")
    return len(image.getbands()) > 1 and max(image.tag_v2.get(_BITS, (1,))) > 8


def missing_package() -> str:
    if importlib.util.find_spec("tifffile") is None:
        return f"the tiff extra: {install_hint('tiff')}"
    return "a further codec: pip install imagecodecs"


def _has_codecs(tifffile: Any, page: Any) -> bool:
    known = tifffile.TIFF
    return page.compression in known.DECOMPRESSORS and page.predictor in known.UNPREDICTORS


def _layout(axes: str, shape: tuple[int, ...]) -> str:
    if len(shape) > 3:
        raise Error(f"it is a stack of shape {shape}, not one image")
    if len(shape) == 2:
        return "NHW"
    if axes[0] == "Q":  # saved from an array, with no word on which axis holds the bands
        return resolve_layout((1, *shape), None, "its bands")
    return "NHWC" if axes.startswith("YX") else "NCHW"


def _ends_in_alpha(page: Any, planes: np.ndarray) -> bool:
    """Writers mark any fourth band as alpha. A real one is mostly opaque or clear."""
    if len(planes) not in (2, 4) or page.extrasamples not in ((_ALPHA,), (_PREMULTIPLIED_ALPHA,)):
        return False
    return bool(np.isin(planes[-1], (0, opaque_value(planes))).mean() >= 0.5)
