"""Giving a model that someone else trained its input: the size, the axes and the values."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.form import Form, Shape
from orbitwise._models.files.loaded import LoadedModel

Expected = tuple[int | None, ...]

_MOST_BANDS = 16


@dataclass(frozen=True)
class Preprocessing:
    """From transformed items, channels first, to what the model takes."""

    form: Form
    mean: tuple[float, ...] = (0.0,)
    std: tuple[float, ...] = (1.0,)
    origin: str = ""
    """Of the mean and the deviation."""
    blue_first: bool = False
    channels_last: bool = False
    bare: Shape | None = None
    """An item's shape, for a model that takes one channel without an axis for it."""

    @property
    def channels(self) -> int:
        return self.form.shape[0]

    def __call__(self, x: Tensor) -> Tensor:
        axis = -len(self.form.shape)
        if not self.normalises_by((0.0,), (1.0,)):
            shape = (-1, *[1] * (-axis - 1))
            x = (x - x.new_tensor(self.mean).view(shape)) / x.new_tensor(self.std).view(shape)
        x = x.flip(axis) if self.blue_first else x
        x = x.movedim(axis, -1).contiguous() if self.channels_last else x
        return x if self.bare is None else x.reshape(len(x), *self.bare)

    def normalises_by(self, mean: Sequence[float], std: Sequence[float]) -> bool:
        pairs = ((self.mean, mean), (self.std, std))
        return all(torch.allclose(torch.tensor(a), torch.tensor(b)) for a, b in pairs)

    def describe(self) -> list[str]:
        is_plain = self.normalises_by((0.0,), (1.0,))
        values = f"mean {as_flag(self.mean)} and std {as_flag(self.std)}"
        facts = [("no normalisation" if is_plain else values) + self.origin]
        return facts + ["blue first"] * self.blue_first + ["channels last"] * self.channels_last


def as_flag(values: Sequence[float]) -> str:
    return ",".join(f"{value:.5g}" for value in (values[:1] if len(set(values)) == 1 else values))


def read_at_its_size(
    read: Callable[[Any], Dataset], loaded: LoadedModel, size: Any, *, is_decoded: bool
) -> tuple[Dataset, str]:
    """The items, and their size with where it came from. ``read`` takes a size."""
    if size not in (None, "native"):
        data, origin = read(size), "as asked"
    elif size is None and (own := _own_size(loaded)):
        data, origin = read(own), "the model's own size"
    else:
        data, origin = read(None), "the data's own size"
        stored = None if is_decoded or data.form.kind != "image" else data.stored
        if stored and stored.side and len(stored.sizes) > 1:
            data, origin = read(stored.side), "the median image's shorter side"
    if data.form.kind != "image":
        return data, f"signals of length {data.form.shape[-1]}"
    return data, f"{_shown(data.form.shape[1:])}, {origin}"


def _own_size(loaded: LoadedModel) -> tuple[int, int] | None:
    if loaded.shape is None or len(loaded.shape) != 3:
        return loaded.size
    height, width = loaded.shape[:2] if _is_channels_last(loaded) else loaded.shape[1:]
    if height and width:
        return height, width
    fixed = height or width
    return loaded.size or ((fixed, fixed) if fixed else None)


def _is_channels_last(loaded: LoadedModel) -> bool:
    if loaded.channels_first or loaded.shape is None or len(loaded.shape) != 3:
        return False
    first, middle, last = loaded.shape
    if last is None or first in (1, 3):
        return False
    is_shortest = last <= _MOST_BANDS < min(first or math.inf, middle or math.inf)
    return last in (1, 3) or is_shortest or (first is not None and first == middle != last)


def fit_axes(data: Dataset, loaded: LoadedModel) -> tuple[Dataset, Preprocessing]:
    expected, is_last = loaded.shape, _is_channels_last(loaded)
    if expected is None:
        return data, Preprocessing(data.form)
    channels = expected[-1] if is_last else expected[0]
    if len(expected) == 3 == len(data.form.shape) and (data.form.shape[0], channels) == (1, 3):
        note = "grey repeated over three channels, as the model expects"
        data = replace(data, x=data.x.repeat_interleave(3, dim=-3), notes=(*data.notes, note))
    shape = data.form.shape
    feed = Preprocessing(data.form, blue_first=loaded.blue_first and shape[0] == 3)
    if not is_last and _fits(shape, expected):
        return data, feed
    may_be_last = is_last or (len(shape) == 2 and not loaded.channels_first)
    if may_be_last and _fits((*shape[1:], shape[0]), expected):
        return data, replace(feed, channels_last=True)
    for bare in (shape[1:], (math.prod(shape),)) if shape[0] == 1 else ():
        if _fits(bare, expected) and not loaded.channels_first:
            return data, replace(feed, bare=bare)
    theirs = f"{_shown(expected)} items{', channels last' if is_last else ''}"
    raise Error(
        f"The model takes {theirs}, and {data.source} has {_shown(shape)}, channels first. Check "
        "--size, and --layout, which names the axes of the data and not of the model."
    )


def _fits(shape: Shape, expected: Expected) -> bool:
    return len(shape) == len(expected) and all(
        wanted in (length, None) for length, wanted in zip(shape, expected, strict=True)
    )


def _shown(shape: Expected) -> str:
    return "×".join(str(length or "any") for length in shape)


def fit_values(feed: Preprocessing, loaded: LoadedModel, mean: Any, std: Any) -> Preprocessing:
    """What the user gives replaces all that the model states."""
    if mean is not None or std is not None:
        shift = _per_channel("--mean", 0 if mean is None else mean, feed.channels)
        scale = _per_channel("--std", 1 if std is None else std, feed.channels)
        if min(scale) <= 0:
            raise Error(f"--std must be above 0, not {std}.")
        return replace(feed, mean=shift, std=scale, origin=", as asked")
    if loaded.is_own:
        return replace(feed, origin=" outside the model")
    if loaded.mean is None or loaded.std is None:
        return replace(feed, origin=", as the model states none")
    if not feed.form.unit_range:
        return replace(feed, origin=", as the data lies outside [0, 1] already")
    if not {len(loaded.mean), len(loaded.std)} <= {1, feed.channels}:
        raise Error(
            f"The model states a mean for {len(loaded.mean)} channels, and the data has "
            f"{feed.channels}. Convert the data, or give --mean and --std."
        )
    return replace(feed, mean=loaded.mean, std=loaded.std, origin=", as the model states")


def _per_channel(flag: str, values: Any, channels: int) -> tuple[float, ...]:
    try:
        numbers = torch.as_tensor(values, dtype=torch.float64).flatten()
    except (TypeError, ValueError, OverflowError):
        numbers = torch.empty(0)
    if len(numbers) not in (1, channels) or not numbers.float().isfinite().all():
        raise Error(f"{flag} takes one number, or one for each of {channels} channels.")
    return tuple(numbers.tolist())
