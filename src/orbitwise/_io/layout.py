"""The shape of an array: which axis is which, and signals of unequal length."""

from collections.abc import Sequence

import numpy as np

from orbitwise._core.dataset import Rows
from orbitwise._core.errors import Error, one_of
from orbitwise._core.form import Shape
from orbitwise._io.options import Limits

LAYOUTS = (
    *("NHW", "NCHW", "NHWC", "NVHW", "NVCHW", "NVHWC"),
    *("N", "NL", "NCL", "NLC", "NVL", "NVCL"),
)

_MOST_BANDS = 16
_LEAST_LENGTH = 2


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


def is_usual(shape: Shape, layout: str) -> bool:
    """Whether the layout is the only one that anybody would mean by this shape."""
    sizes = dict(zip(layout, shape, strict=True))
    if "C" not in sizes:
        return sizes.get("H") == sizes.get("W")
    return sizes["C"] == 1 or (sizes["C"] == 3 and "H" in sizes)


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


def padded(signals: Sequence[np.ndarray], where: str, limits: Limits) -> np.ndarray:
    """One array, with NaN after the end of each shorter signal. Time is the last axis."""
    shape = (len(signals), *signals[0].shape[:-1], max(signal.shape[-1] for signal in signals))
    limits.check_items(where, shape, 8)
    x = np.full(shape, np.nan)
    for row, signal in zip(x, signals, strict=True):
        row[..., : signal.shape[-1]] = signal
    return x


def lengths_of(x: np.ndarray) -> Rows:
    """The count of values before the padding, along the last axis; 0 where there is a gap."""
    present = ~np.isnan(x)
    count = present.sum(-1)
    has_gap = (present[..., 1:] > present[..., :-1]).any(-1)
    return np.where(has_gap | (count < min(_LEAST_LENGTH, x.shape[-1])), 0, count)


def stretch(x: np.ndarray, length: int) -> np.ndarray:
    """Each signal, without its padding, interpolated linearly to ``length`` values."""
    lengths = lengths_of(x)
    result = np.empty((*x.shape[:-1], length), np.result_type(x.dtype, np.float32))
    for index in np.ndindex(lengths.shape):
        own = int(lengths[index])
        result[index] = np.interp(np.linspace(0, own - 1, length), np.arange(own), x[index][:own])
    return result
