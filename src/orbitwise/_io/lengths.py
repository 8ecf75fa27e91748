"""Signals of unequal length."""

from collections.abc import Sequence

import numpy as np

from orbitwise._core.dataset import Rows
from orbitwise._io.options import Limits

_LEAST_LENGTH = 2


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


def stretch_note(lengths: Rows, length: int) -> str:
    return f"signals of {lengths.min()} to {lengths.max()} values, each stretched to {length}"
