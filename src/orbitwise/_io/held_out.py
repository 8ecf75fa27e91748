"""Reading a test set as its training set was read."""

from __future__ import annotations

from dataclasses import replace

import torch

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._io.listing import Decoding
from orbitwise._io.options import Settings
from orbitwise._io.resizing import Sizing
from orbitwise._io.values import Scale

_MOST_MISMATCH = 100  # between the two sets' largest values; a forgotten 255 exceeds it


def decoding_like(train: Dataset, settings: Settings) -> Decoding:
    shape = train.form.shape
    is_square = len(shape) == 3 and shape[1] == shape[2]
    sizing = Sizing.of(shape[1] if is_square else "native", shrink=False)
    if train.stored is None:
        return Decoding(sizing, settings)
    return Decoding(sizing, settings, Scale(train.stored.divisor, train.x.dtype == torch.uint8, ""))


def conform(test: Dataset, train: Dataset) -> Dataset:
    shape = train.form.shape
    if test.form.shape == (1, *shape[1:]) and len(shape) == shape[0] == 3:
        test = replace(test, x=test.x.repeat_interleave(3, dim=-3))
    if test.form.shape != shape:
        raise Error(
            f"{test.source}: test items have shape {test.form.shape}, and training items {shape}. "
            "Bring them to one shape."
        )
    if train.form.kind == "image" and not _on_one_scale(test, train):
        raise Error(
            f"{test.source}: its values are on another scale than those of {train.source}. "
            "Store both sets in the same way."
        )
    return test


def _on_one_scale(test: Dataset, train: Dataset) -> bool:
    if torch.uint8 in (test.x.dtype, train.x.dtype):
        other = train.x if test.x.dtype == torch.uint8 else test.x
        return other.dtype == torch.uint8 or bool(other.min() > -0.25 and other.max() < 2)
    small, large = sorted(max(-float(d.x.min()), float(d.x.max())) for d in (test, train))
    return small == 0 or large <= _MOST_MISMATCH * small
