"""Checks of the numbers that bounds take."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from orbitwise._core.errors import Error, non_negative

Floats = NDArray[np.float64]


def share(name: str, value: object) -> float:
    if (number := non_negative(name, value)) > 1:
        raise Error(f"{name} must lie from 0 to 1, not {value!r}. Give a share, not per cent.")
    return number


def positive(name: str, value: object) -> float:
    if not (number := non_negative(name, value)):
        raise Error(f"{name} must be above 0, not {value!r}.")
    return number


def failure_chance(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, float | np.floating) or not 0 < value < 1:
        raise Error(f"{name} must lie strictly between 0 and 1, such as 0.05; not {value!r}.")
    return float(value)


def finite_array(name: str, value: ArrayLike, *axes: int) -> Floats:
    """As float64, with one of the given numbers of axes (or any, if none is given)."""
    try:
        array = np.asarray(value, dtype=np.float64)
    except (TypeError, ValueError, RuntimeError):
        raise Error(f"{name} is not an array of numbers. Pass a NumPy array or a list.") from None
    if axes and array.ndim not in axes:
        wanted = " or ".join(map(str, axes))
        raise Error(f"{name} has shape {array.shape}. Pass an array with {wanted} axes.")
    if not array.size or not np.isfinite(array).all():
        raise Error(f"{name} is empty, or holds NaN or infinity. Pass finite numbers.")
    return array
