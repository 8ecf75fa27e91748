"""Labels of any type, as class numbers and class names."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from orbitwise._core.dataset import Rows
from orbitwise._core.errors import Error


@dataclass(frozen=True)
class Labels:
    y: Rows
    classes: tuple[str, ...]


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]{1,100})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def encode_labels(values: Any, count: int, where: str, names: Any = None) -> Labels:
    """Labels given as text, numbers from any base, a column or one-hot rows."""
    values = _one_per_item(values, where)
    if len(values) != count:
        raise Error(f"{where}: {len(values)} labels for {count} items. Give one label per item.")
    if values.dtype.kind == "f":
        values = _whole(values, where)
    if values.dtype.kind in "biu":
        return _from_numbers(values.astype(np.int64), names, where)
    return text_labels([as_text(value) for value in values])


def text_labels(text: Sequence[str]) -> Labels:
    # macOS keeps accents as characters of their own; the class is the same.
    composed = {label: unicodedata.normalize("NFC", label) for label in set(text)}
    classes = sorted(set(composed.values()), key=natural_order)
    number = {name: i for i, name in enumerate(classes)}
    index = {label: number[name] for label, name in composed.items()}
    return Labels(np.fromiter(map(index.__getitem__, text), np.int64, len(text)), tuple(classes))


def lookalikes(classes: Sequence[str]) -> tuple[str, ...]:
    """A note on classes that may be one, typed in two ways. Single letters differ by case."""
    seen: dict[str, str] = {}
    for name in classes:
        loose = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".,;")
        if len(loose) > 1 and (other := seen.setdefault(loose, name)) != name:
            return (f"{other!r} and {name!r} are kept as different classes",)
    return ()


def group_names(values: Any, count: int, where: str) -> list[str | None]:
    """One name per item; None for an item that belongs to no group."""
    array = np.asarray(values.cpu() if hasattr(values, "detach") else values, object).reshape(-1)
    if len(array) != count:
        raise Error(f"{where}: {len(array)} groups for {count} items. Give one group per item.")
    return [None if _is_missing(value) else as_text(value) or None for value in array]


def match_classes(labels: Labels, classes: Sequence[str], where: str) -> Labels:
    """The same labels, renumbered by name to follow ``classes``."""
    number = {name: i for i, name in enumerate(classes)}
    used = np.unique(labels.y)
    if strangers := [labels.classes[i] for i in used if labels.classes[i] not in number]:
        raise Error(
            f"{where}: the class {strangers[0]!r} is not among the training classes "
            f"({', '.join(classes[:12])}). Use the same names in both."
        )
    renumber = np.array([number.get(name, -1) for name in labels.classes], np.int64)
    return Labels(renumber[labels.y], tuple(classes))


def _one_per_item(values: Any, where: str) -> np.ndarray:
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (TypeError, ValueError):
        raise Error(f"{where}: the labels have uneven lengths. Give one label per item.") from None
    if array.dtype == object:
        for row, value in enumerate(array.flat):
            if _is_missing(value):
                raise Error(f"{where}: row {row} has no label. Label it or drop it.")
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    is_numeric = array.size > 0 and array.dtype.kind in "biuf"
    if (
        array.ndim == 2
        and is_numeric
        and np.isin(array, (0, 1)).all()
        and (array.sum(1) == 1).all()
    ):
        return np.asarray(array.argmax(1))
    if array.ndim != 1:
        raise Error(
            f"{where}: labels of shape {array.shape} are neither one per item nor one-hot. "
            "Give each item a single class."
        )
    return array


def _whole(values: np.ndarray, where: str) -> np.ndarray:
    bad = ~np.isfinite(values) | (values != values.round()) | (np.abs(values) > 2.0**62)
    if bad.any():
        row = int(bad.argmax())
        value = "NaN" if np.isnan(values[row]) else values[row]
        raise Error(
            f"{where}: the label in row {row} is {value}, which names no class. "
            "Use whole numbers or text."
        )
    return values.astype(np.int64)


def _from_numbers(values: Rows, names: Any, where: str) -> Labels:
    distinct, y = np.unique(values, return_inverse=True)
    if names is None or not len(values):
        return Labels(y.astype(np.int64), tuple(map(str, distinct)))
    classes = tuple(as_text(name) for name in np.asarray(names, object).reshape(-1))
    if len(set(classes)) < len(classes):
        raise Error(f"{where}: two classes share a name. Give each class its own.")
    if distinct[0] >= 0 and distinct[-1] < len(classes):
        return Labels(values, classes)
    if len(distinct) == len(classes):  # such as labels from 1, or −1 and 1
        return Labels(y.astype(np.int64), classes)
    raise Error(
        f"{where}: labels run from {distinct[0]} to {distinct[-1]}, but there are "
        f"{len(classes)} class names. Name every class."
    )


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and np.isnan(value))


def as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
