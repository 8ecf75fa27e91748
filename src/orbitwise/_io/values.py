"""One scale for a whole array, chosen from all of its values."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from orbitwise._core.dataset import Rows
from orbitwise._core.errors import Error
from orbitwise._samples.summary import Guess

_CHUNK_VALUES = 2**22
_LEVEL_TOLERANCE = 1e-4  # of one 8-bit level: float32 rounding, and nothing coarser
_OVERSHOOT = 0.125
_DARK = 0.25  # of white; 14 bits that are stored in 16 stay below it
_MOST_DEVIATIONS = 50  # from the mean, in standardised images
_LARGEST = 1e16  # sums of squares must fit in float32

Span = tuple[float, float]


@dataclass(frozen=True)
class ValueScale:
    """Stored values are divided by ``full``; with ``is_8_bit`` they are whole 255ths of it."""

    full: float
    is_8_bit: bool
    note: str

    def convert(self, x: np.ndarray) -> np.ndarray:
        if self.is_8_bit and x.dtype != np.uint8:
            return np.rint(x.astype(np.float32) * (255 / self.full)).astype(np.uint8)
        if self.is_8_bit:
            return x
        wide = x.dtype.itemsize > (4 if x.dtype.kind == "f" else 2)
        return x.astype("float64" if wide else "float32") / self.full

    def holds(self, x: np.ndarray) -> bool:
        """Whether converting ``x`` would round or clip nothing."""
        return not self.is_8_bit or all(_on_levels(chunk, self.full) for chunk in chunks(x))


BYTES = ValueScale(255, True, "8-bit values, scaled to [0, 1]")


def measure(x: np.ndarray, where: str) -> Span:
    """The least and the greatest value. All must be finite real numbers."""
    if x.dtype.kind not in "biuf":
        raise Error(f"{where}: the values are {x.dtype}, not real numbers. Convert them to float.")
    low, high, row = np.inf, -np.inf, 0
    for chunk in chunks(x):
        least, most = float(chunk.min()), float(chunk.max())
        if not (np.isfinite(least) and np.isfinite(most)):
            bad = int(np.isfinite(chunk).reshape(len(chunk), -1).all(1).argmin())
            what = "NaN" if np.isnan(chunk[bad]).any() else "infinity"
            raise Error(f"{where}: row {row + bad} holds {what}. Fill in or drop such rows.")
        if max(-least, most) > _LARGEST:
            raise Error(
                f"{where} holds {max(least, most, key=abs):.3g}, and values beyond {_LARGEST:.0e} "
                "overflow in the analysis. Rescale the data, or drop such rows."
            )
        low, high, row = min(low, least), max(high, most), row + len(chunk)
    return low, high


def choose_scale(
    x: np.ndarray, span: Span, like: ValueScale | None, white: float | None
) -> ValueScale:
    """For images. ``like`` is the scale of the training set, which its test set must share."""
    if white is not None:
        return stated_scale(span, white)
    scale = _scale_by_values(x, span, like)
    return scale if like else doubted(scale, span)


def stated_scale(span: Span, white: float) -> ValueScale:
    return ValueScale(white, False, f"{describe(span)}, divided by {white:g}")


def doubted(scale: ValueScale, span: Span) -> ValueScale:
    """With its note as a guess, if the images come out dark or far brighter than white."""
    brightest = span[1] / scale.full
    is_standardised = span[0] < 0 and brightest < _MOST_DEVIATIONS
    if is_standardised or _DARK < brightest <= 1 + _OVERSHOOT or not span[1]:
        return scale
    note = f"{scale.note}; the brightest pixel is {brightest:.0%} of white"
    return replace(scale, note=Guess(note, "--white-level"))


def _scale_by_values(x: np.ndarray, span: Span, like: ValueScale | None) -> ValueScale:
    if x.dtype == np.uint8:
        return BYTES
    if like is not None and like.is_8_bit and like.holds(x):
        return replace(like, note=f"{describe(span)}, scaled as the training set is")
    own = scale_for(span, whole=x.dtype.kind != "f", like=like)
    on_levels = ValueScale(
        own.full, True, f"{describe(span)}, all on 8-bit levels: read as 8-bit, scaled to [0, 1]"
    )
    may_be_bytes = own.full <= 255 and (like is None or like.is_8_bit)
    return on_levels if may_be_bytes and on_levels.holds(x) else own


def scale_for(span: Span, *, whole: bool, like: ValueScale | None) -> ValueScale:
    """The divisor that a range of pixel values calls for."""
    (low, high), values = span, describe(span)
    # 8-bit training images are in [0, 1] however they were stored, so a test set need only be too.
    if like is not None and not like.is_8_bit:
        return ValueScale(like.full, False, f"{values}, divided by {like.full:g} as in training")
    if low >= 0 and 255 < high <= 65535 and whole:
        return ValueScale(65535, False, f"16-bit {values}, divided by 65535")
    # Resampling overshoots a little; such images keep the scale that they were meant to have.
    if not whole and -_OVERSHOOT * high <= low and 128 < high <= 255 * (1 + _OVERSHOOT):
        return ValueScale(255, False, f"{values}, divided by 255")
    if low < 0 or high > 255 or (not whole and 1 < high < 2):
        return ValueScale(1, False, f"{values}, used as they are (not clipped)")
    if high <= 1:
        return ValueScale(1, False, f"{values}, used as they are")
    return ValueScale(255, False, f"{values}, divided by 255")


def describe(span: Span) -> str:
    return f"values from {span[0]:.5g} to {span[1]:.5g}"


def chunks(x: np.ndarray, rows: Rows | None = None) -> Iterator[np.ndarray]:
    """A few of the rows at a time, since ``x`` may be mapped from a large file."""
    step = max(1, _CHUNK_VALUES // x[0].size)
    for start in range(0, len(x if rows is None else rows), step):
        yield x[start : start + step] if rows is None else x[rows[start : start + step]]


def _on_levels(x: np.ndarray, full: float) -> bool:
    levels = x.astype(np.float64) * (255 / full)
    return bool(np.abs(levels - np.clip(np.rint(levels), 0, 255)).max() <= _LEVEL_TOLERANCE)
