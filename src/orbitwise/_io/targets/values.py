"""Tags and numbers: a row of values for each item."""

from collections.abc import Collection, Sequence

import numpy as np
import torch

from orbitwise._core.errors import Error
from orbitwise._core.targets import Numbers, Tags
from orbitwise._io.labels import natural_order
from orbitwise._io.targets.annotations import Annotations, Decoded

_LARGEST = 1e16  # sums of squares must fit in float32


def list_numbers(values: np.ndarray, names: Sequence[str] | None, where: str) -> Annotations:
    """N×K numbers. A row with NaN has no target."""
    if (bad := (np.abs(values.astype(float)) > _LARGEST).any(1)).any():
        raise Error(
            f"{where}: the number in row {bad.argmax()} is infinite or beyond {_LARGEST:.0e}. "
            "Rescale the numbers, or drop such rows."
        )
    numbers = torch.from_numpy(values.astype(np.float32))
    columns = _names(names, values, where) or (("y",) if values.shape[1] == 1 else _count(values))
    return Annotations(
        task=Numbers.task,
        read=lambda asked: Decoded(Numbers(numbers[asked.rows]), columns),
        known=~np.isnan(numbers.numpy()).any(1),
    )


def list_tags(values: np.ndarray, names: Sequence[str] | None, where: str) -> Annotations:
    """N×K zeros and ones. A row with NaN has no target."""
    missing = values != values
    if (bad := ~(np.isin(values, (0, 1)) | missing)).any():
        row, column = np.argwhere(bad)[0]
        raise Error(
            f"{where}: row {row} holds {values[row, column]}, and a tag is 0 or 1. For numbers to "
            "predict, pass --task regression."
        )
    tags, columns = values == 1, _names(names, values, where) or _count(values)
    return Annotations(
        task=Tags.task,
        read=lambda asked: Decoded(Tags(torch.from_numpy(tags[asked.rows]).byte()), columns),
        holds=lambda rows: [np.flatnonzero(tags[row]) for row in rows],
        known=~missing.any(1),
    )


def list_tag_sets(sets: Sequence[Collection[str]], where: str) -> Annotations:
    """The names of each item's tags. An item may have none."""
    names = sorted(set().union(*sets), key=natural_order)
    if not names:
        raise Error(f"{where}: no item has a tag. Give at least one.")
    number = {name: i for i, name in enumerate(names)}
    values = np.zeros((len(sets), len(names)), bool)
    for row, tags in zip(values, sets, strict=True):
        row[[number[tag] for tag in tags]] = True
    return list_tags(values, names, where)


def _names(names: Sequence[str] | None, values: np.ndarray, where: str) -> tuple[str, ...]:
    if names and len(names) != values.shape[1]:
        raise Error(
            f"{where}: {len(names)} names for {values.shape[1]} columns of labels. "
            "Name each column, or none."
        )
    return tuple(names or ())


def _count(values: np.ndarray) -> tuple[str, ...]:
    return tuple(map(str, range(values.shape[1])))
