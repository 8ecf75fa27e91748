"""Labelled data in memory."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from orbitwise._core.errors import Error
from orbitwise._core.form import Form, in_unit_range, to_float
from orbitwise._core.randomness import Keys, content_keys
from orbitwise._core.targets import Classes, Targets

Rows = NDArray[np.int64]


@dataclass(frozen=True)
class Skipped:
    """A file that was found and not used."""

    file: str
    reason: str


@dataclass(frozen=True)
class Tally:
    name: str
    count: int


@dataclass(frozen=True, kw_only=True)
class Stored:
    """How the items were kept, before they were scaled and resized."""

    sizes: tuple[Tally, ...]
    """Height×width, or a signal's length; the most common first."""
    depths: tuple[Tally, ...]
    """Such as ``8-bit RGB`` or ``float32``."""
    low: float
    """The least stored value."""
    high: float
    """The greatest stored value."""
    divisor: float
    """The stored value that became 1."""
    turned: int = 0
    """How many images were set upright by their EXIF orientation."""
    side: int | None = None
    """The shorter side of the median image, or a signal's length."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Dataset:
    """What :func:`orbitwise.load` returns. Every function takes one in place of a path.

    Indexing gives ``(float32 item, label)``, so a ``DataLoader`` can read it.
    """

    x: Tensor
    """N×C×H×W images or N×C×L signals, with a view axis after N if ``has_views``.
    ``uint8`` values stand for [0, 1]."""
    y: Tensor | None
    """Each item's class, as an index into ``classes``."""
    classes: tuple[str, ...]
    """The names of the classes, tags or columns of numbers."""
    rows: Rows
    """Each item's zero-based row in the input."""
    source: str
    total: int
    """How many items the input holds, sampled or not."""
    has_views: bool = False
    """Whether each item came with several ready-made views, such as photos from all sides."""
    groups: Rows | None = None
    """Items that share a number are related, and stay on one side of every validation."""
    files: tuple[str, ...] | None = None
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    """Every decision taken while reading: layout, range, resizing."""
    stored: Stored | None = None
    test: Dataset | None = None
    """The test set, which numbers its classes and groups as this set does."""
    reading: str = ""
    """What the source was taken to be, such as ``class folders``."""
    inputs: tuple[str, ...] = ()
    """The files and folders that it was read from."""
    targets: Targets | None = None
    """Tags, numbers, masks, boxes or keypoints, in place of ``y``."""

    @property
    def task(self) -> str:
        """The kind of target, as :func:`orbitwise.load` names it in ``task``."""
        return Classes.task if self.targets is None else self.targets.task

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, index: int) -> Tensor | tuple[Tensor, int]:
        item = to_float(self.x[index]).to(torch.float32, copy=True)
        return item if self.y is None else (item, int(self.y[index]))

    def __repr__(self) -> str:
        shape = "×".join(map(str, self.x.shape))
        return f"Dataset({self.source!r}, {shape}, {len(self.classes)} classes)"

    @cached_property
    def form(self) -> Form:
        shape = tuple(self.x.shape[1 + self.has_views :])
        return Form(shape, self.x.shape[1] if self.has_views else 0, in_unit_range(self.x))

    @cached_property
    def _keys(self) -> Keys:
        return content_keys(self.x.numpy())


def keys_of(data: Dataset) -> Keys:
    return data._keys


def first_views(data: Dataset) -> Tensor:
    """The items, without their other pre-rendered views."""
    return data.x[:, 0] if data.has_views else data.x


def targets_of(data: Dataset) -> Targets | None:
    """Of whatever kind; None without labels."""
    return data.targets if data.y is None else Classes(data.y)


def values_of(data: Dataset) -> Any:
    """The values of labelled data's targets."""
    return data.y if data.targets is None else data.targets.values


def classes_or_one(data: Dataset) -> Rows:
    """Each item's class. Without classes, all items share one."""
    return np.zeros(len(data), np.int64) if data.y is None else data.y.numpy()


def require_classes(data: Dataset) -> None:
    if data.targets is not None:
        raise Error(
            f"{data.source} is a {data.task} task, and this needs one class for each item. "
            "rank, check and cover take every task."
        )
    if data.y is None:
        raise Error(f"{data.source} has no labels. Give them with --labels.")
    if len(data.y.unique()) < 2:
        raise Error(f"{data.source} has items of only one class. Give two classes or more.")


def subset(data: Dataset, index: Rows) -> Dataset:
    picked = torch.from_numpy(index)
    part = replace(
        data,
        x=data.x.index_select(0, picked),
        y=None if data.y is None else data.y[picked],
        targets=None if data.targets is None else data.targets.take(picked),
        rows=data.rows[index],
        groups=None if data.groups is None else data.groups[index],
        files=None if data.files is None else tuple(data.files[i] for i in index),
    )
    if "_keys" in vars(data):  # hashing is the slow part of a large subset
        vars(part)["_keys"] = data._keys[index]
    return part


def in_content_order(data: Dataset) -> Dataset:
    """The items sorted by content, so that no tie is ever broken by the order of the input."""
    return subset(data, np.lexsort((classes_or_one(data), keys_of(data))))
