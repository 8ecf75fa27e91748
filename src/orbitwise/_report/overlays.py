"""Masks and boxes, drawn over their images."""

import numpy as np
from numpy.typing import ArrayLike

from orbitwise._core.targets import IGNORE, Boxes, Masks, Targets, from_arrays

# Okabe and Ito's colours for colour-blind readers, then others that stand apart from those.
_COLOURS = np.frombuffer(
    bytes.fromhex(
        "e69f00 56b4e9 009e73 f0e442 0072b2 d55e00 cc79a7 7fff3c 8a2be2 00e5d0 ff2d78 8b5a2b"
    ),
    np.uint8,
).reshape(-1, 3)
_OPACITY = 0.45
_SIDE_PER_LINE = 96  # pixels of image for each pixel of a box's outline


def colour_of(index: int) -> str:
    """The colour that a class is drawn in, for a legend."""
    return f"#{_COLOURS[index % len(_COLOURS)].tobytes().hex()}"


def with_targets(
    pictures: np.ndarray, masks: np.ndarray | None, boxes: np.ndarray | None
) -> np.ndarray:
    """A result's rows of pictures, with the targets that it stored beside them."""
    if masks is None and boxes is None:
        return pictures
    flat = pictures.reshape(-1, *pictures.shape[-3:])
    drawn = overlaid(flat, from_arrays(len(flat), masks, boxes))
    return drawn.reshape(*pictures.shape[:-3], *drawn.shape[1:])


def overlaid(images: ArrayLike, targets: Targets | None) -> np.ndarray:
    """N×C×H×W images as N×3×H×W bytes, with their masks or boxes on them.

    Under other targets, the images come back as they are.
    """
    items = np.asarray(images)
    if not isinstance(targets, Masks | Boxes):
        return items
    draw = _tint if isinstance(targets, Masks) else _outline
    drawn = np.empty((len(items), 3, *items.shape[2:]), np.uint8)
    for out, item, target in zip(drawn, items, targets.values, strict=True):
        out[:] = draw(as_rgb(item), target.cpu().numpy()).transpose(2, 0, 1)
    return drawn


def as_rgb(item: np.ndarray) -> np.ndarray:
    """One C×H×W image as H×W×3 bytes. Of more than three bands, the first three are shown."""
    bands = item[:3] if len(item) >= 3 else item[:1].repeat(3, 0)
    if bands.dtype != np.uint8:
        if bands.min() < 0 or not 0.25 <= bands.max() <= 1:
            bands = (bands - bands.min()) / (np.ptp(bands) or 1)
        bands = np.rint(255 * bands).astype(np.uint8)
    return bands.transpose(1, 2, 0).copy()


def _tint(pixels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Pixels without a class keep their own colour."""
    tinted = (1 - _OPACITY) * pixels + _OPACITY * _COLOURS[mask % len(_COLOURS)]
    return np.where((mask == IGNORE)[..., None], pixels, np.rint(tinted))


def _outline(pixels: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    line = max(1, min(pixels.shape[:2]) // _SIDE_PER_LINE)
    for *corners, index in boxes:
        left, top = np.floor(corners[:2]).clip(0).astype(int)
        right, bottom = np.ceil(corners[2:]).clip(0).astype(int)
        box = pixels[top:bottom, left:right]
        colour = _COLOURS[int(index) % len(_COLOURS)]
        box[:line] = box[-line:] = box[:, :line] = box[:, -line:] = colour
    return pixels
