"""The user's items as small images inside a page."""

import base64
import io

import numpy as np
from PIL import Image, ImageDraw

from orbitwise._report.overlays import as_rgb

_MOST_SIDE = 128
_TRACE_SIDE = 192


def data_url(item: np.ndarray) -> str:
    image = Image.fromarray(as_rgb(item)) if item.ndim == 3 else _trace(item)
    image.thumbnail((_TRACE_SIDE if item.ndim == 2 else _MOST_SIDE,) * 2)
    buffer = io.BytesIO()
    image.save(buffer, "PNG")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def _trace(item: np.ndarray) -> Image.Image:
    image = Image.new("L", (_TRACE_SIDE, _TRACE_SIDE), 245)
    across = np.linspace(4, _TRACE_SIDE - 4, item.shape[1])
    for channel in _stretched(item[:3].astype(np.float64)):
        points = np.stack((across, (0.85 - 0.7 * channel) * _TRACE_SIDE), axis=1)
        ImageDraw.Draw(image).line(np.vstack((points, points[-1:])).ravel().tolist(), 40, width=3)
    return image


def _stretched(values: np.ndarray) -> np.ndarray:
    return (values - values.min()) / (np.ptp(values) or 1)
