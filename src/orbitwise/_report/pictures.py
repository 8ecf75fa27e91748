"""The user's items as small images inside a page."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw

_MOST_SIDE = 128
_TRACE_SIDE = 192


def data_url(item: np.ndarray) -> str:
    image = _picture(item) if item.ndim == 3 else _trace(item)
    image.thumbnail((_TRACE_SIDE if item.ndim == 2 else _MOST_SIDE,) * 2)
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _picture(item: np.ndarray) -> Image.Image:
    """Of more than three bands, the first three are shown."""
    bands = item[:3] if len(item) >= 3 else item[:1].repeat(3, 0)
    if bands.dtype != np.uint8:
        is_plain = bands.min() >= 0 and 0.25 <= bands.max() <= 1
        bands = np.rint(255 * (bands if is_plain else _stretched(bands))).astype(np.uint8)
    return Image.fromarray(np.ascontiguousarray(bands.transpose(1, 2, 0)))


def _trace(item: np.ndarray) -> Image.Image:
    image = Image.new("L", (_TRACE_SIDE, _TRACE_SIDE), 245)
    across = np.linspace(4, _TRACE_SIDE - 4, item.shape[1])
    for channel in _stretched(item[:3].astype(np.float64)):
        points = np.stack((across, (0.85 - 0.7 * channel) * _TRACE_SIDE), axis=1)
        ImageDraw.Draw(image).line(np.vstack((points, points[-1:])).ravel().tolist(), 40, width=3)
    return image


def _stretched(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / (np.ptp(values) or 1)
