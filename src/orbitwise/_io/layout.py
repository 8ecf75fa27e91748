"""Which axis of an array is which."""

import numpy as np

from orbitwise._core.errors import Error, one_of
from orbitwise._core.form import Shape

LAYOUTS = (
    *("NHW", "NCHW", "NHWC", "NVHW", "NVCHW", "NVHWC"),
    *("N", "NL", "NCL", "NLC", "NVL", "NVCL"),
)

_MOST_BANDS = 16


def resolve_layout(shape: Shape, layout: str | None, where: str) -> str:
    """The given layout, checked; or the only plausible one."""
    if layout is not None:
        layout = one_of("layout", str(layout).upper(), LAYOUTS)
        if len(layout) != len(shape):
            raise Error(f"{where}: --layout {layout} does not fit the shape {shape}. Change it.")
        return layout
    if len(shape) in (1, 2):
        return "NL"[: len(shape)]
    if len(shape) == 3:
        short, long = sorted(shape[1:])
        if short <= _MOST_BANDS and (short == 1 or long >= 6 * short):
            return "NCL" if shape[1] == short else "NLC"
        return "NHW"
    if len(shape) in (4, 5):
        lead = "NV"[: len(shape) - 3]
        if image := _image_axes(*shape[-3:]):
            return lead + image
        raise Error(
            f"{where}: the shape {shape} could have its channels first or last. "
            f"Pass --layout {lead}CHW or --layout {lead}HWC."
        )
    raise Error(f"{where}: the shape {shape} is not images, views or signals. Give 1 to 5 axes.")


def arrange(x: np.ndarray, layout: str) -> np.ndarray:
    """A view of ``x`` as N×[V×]C×H×W or N×[V×]C×L."""
    target = ("NV" if "V" in layout else "N") + ("CHW" if "H" in layout else "CL")
    moved = x.transpose([layout.index(axis) for axis in target if axis in layout])
    return np.expand_dims(moved, [i for i, axis in enumerate(target) if axis not in layout])


def _image_axes(first: int, middle: int, last: int) -> str | None:
    """Decided by the first clue that points one way only."""
    clues = (
        (first in (1, 3), last in (1, 3)),
        (middle == last, first == middle),  # a square picture
        (first <= _MOST_BANDS < min(middle, last), last <= _MOST_BANDS < min(first, middle)),
        (2 * first <= min(middle, last), 2 * last <= min(first, middle)),
    )
    for channels_first, channels_last in clues:
        if channels_first != channels_last:
            return "CHW" if channels_first else "HWC"
    return None
