"""Masks and boxes, drawn over their images."""

import numpy as np

from orbitwise._core.targets import from_arrays

# Okabe and Ito's colours for colour-blind readers, then others that stand apart from those.
_COLOURS = np.frombuffer(
    bytes.fromhex(
        "e69f00 56b4e9 009e73 f0e442 0072b2 d55e00 cc79a7 7fff3c 8a2be2 00e5d0 ff2d78 8b5a2b"
    ),
    np.uint8,
).reshape(-1, 3)


def colour_of(index: int) -> str:
    """The colour that a class is drawn in, for a legend."""
    return f"#{_COLOURS[index % len(_COLOURS)].tobytes().hex()}"


def with_targets(
    pictures: np.ndarray, masks: np.ndarray | None, boxes: np.ndarray | None
) -> np.ndarray:
    """A result's rows of pictures, with the targets that it stored beside them."""
    flat = pictures.reshape(-1, *pictures.shape[-3:])
    if (targets := from_arrays(len(flat), masks, boxes)) is None:
        return pictures
    drawn = np.stack([targets.draw(at, as_rgb(item), _COLOURS) for at, item in enumerate(flat)])
    return drawn.transpose(0, 3, 1, 2).reshape(*pictures.shape[:-3], 3, *pictures.shape[-2:])


def as_rgb(item: np.ndarray) -> np.ndarray:
    """One C×H×W image as H×W×3 bytes. Of more than three bands, the first three are shown."""
    bands = item[:3] if len(item) >= 3 else item[:1].repeat(3, 0)
    if bands.dtype != np.uint8:
        if bands.min() < 0 or not 0.25 <= bands.max() <= 1:
            bands = (bands - bands.min()) / (np.ptp(bands) or 1)
        bands = np.rint(255 * bands).astype(np.uint8)
    return bands.transpose(1, 2, 0).copy()
