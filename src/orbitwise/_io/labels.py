"""Labels of any type, as class numbers and class names."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from orbitwise._core.dataset import Rows
from orbitwise._core.errors import Error
from orbitwise._samples.summary import Guess

NO_LABEL = -1
NOT_A_NUMBER = ("nan", "NaN", "<NA>")
"""What NumPy and pandas write for a missing value. ``NA`` and ``Nan`` may be names."""
_MOST_PLAIN_NUMBERS = 12
_NOT_CLASSES = "Give each item a single class, or say with --task what the labels are."
_COLLECTIONS = (list, tuple, set, dict, np.ndarray)


@dataclass(frozen=True)
class Labels:
    y: Rows
    """Indices into ``classes``, or ``NO_LABEL``."""
    classes: tuple[str, ...]
    are_named: bool = False
    """Whether the source declares its classes, as folders do. Each is then a class for sure."""


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"([0-9]{1,100})", name)
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], name


def encode_labels(values: Any, count: int, where: str, names: Any = None) -> Labels:
    """Labels given as text, numbers from any base, a column or one-hot rows."""
    values = _one_per_item(values, where)
    if len(values) != count:
        raise Error(f"{where}: {len(values)} labels for {count} items. Give one label per item.")
    if values.dtype == object:
        missing = np.fromiter(map(_is_missing, values), bool, count)
        if missing.any() and all(isinstance(v, int | float) for v in values[~missing]):
            values = np.where(missing, np.nan, values).astype(float)
    if values.dtype.kind not in "biuf":
        text = ("" if _is_missing(value) else as_text(value) for value in values)
        return text_labels(["" if label in NOT_A_NUMBER else label for label in text])
    known = ~np.isnan(values)
    if values.dtype.kind == "f":
        values = _whole(np.where(known, values, 0), where)
    labels = _from_numbers(values[known].astype(np.int64), names, where)
    y = np.full(count, NO_LABEL)
    y[known] = labels.y
    return replace(labels, y=y)


def text_labels(text: Sequence[str]) -> Labels:
    """An empty text is no label."""
    # macOS keeps accents as characters of their own; the class is the same.
    composed = {label: unicodedata.normalize("NFC", label) for label in set(text)}
    classes = sorted(set(composed.values()) - {""}, key=natural_order)
    number = {name: i for i, name in enumerate(classes)}
    index = {label: number.get(name, NO_LABEL) for label, name in composed.items()}
    return Labels(np.fromiter(map(index.__getitem__, text), np.int64, len(text)), tuple(classes))


def lookalikes(classes: Sequence[str]) -> tuple[str, ...]:
    """A note on classes that may be one, typed in two ways. Single letters differ by case."""
    seen: dict[str, str] = {}
    for name in classes:
        loose = unicodedata.normalize("NFKC", name).casefold().strip().rstrip(".,;")
        if len(loose) > 1 and (other := seen.setdefault(loose, name)) != name:
            return (f"{other!r} and {name!r} are kept as different classes",)
    return ()


def measurements(labels: Labels) -> tuple[str, ...]:
    """A note on whole numbers that are spread as ages or counts are, and not as class numbers."""
    names = labels.classes
    if labels.are_named or len(names) <= _MOST_PLAIN_NUMBERS:
        return ()
    if not all(re.fullmatch("-?[0-9]{1,18}", name) for name in names):
        return ()
    numbers, counts = list(map(int, names)), np.bincount(labels.y[labels.y != NO_LABEL])
    is_run = min(numbers) in (0, 1) and max(numbers) - min(numbers) < len(numbers)
    if is_run and 3 * counts.min() > max(counts.max(), 6):
        return ()
    span = f"from {min(numbers)} to {max(numbers)}"
    text = f"each of {len(names):,} whole numbers {span} taken as a class"
    return (Guess(f"{text}; --task regression makes them numbers to predict", "--task regression"),)


def unlabelled_note(count: int) -> tuple[str, ...]:
    return (f"{count:,} unlabelled item{'s' * (count > 1)} left out",) if count else ()


def group_names(values: Any, count: int, where: str) -> list[str | None]:
    """One name per item; None for an item that belongs to no group."""
    array = np.asarray(values.cpu() if hasattr(values, "detach") else values, object).reshape(-1)
    if len(array) != count:
        raise Error(f"{where}: {len(array)} groups for {count} items. Give one group per item.")
    return [None if _is_missing(value) else as_text(value) or None for value in array]


def match_classes(labels: Labels, classes: Sequence[str], where: str) -> Labels:
    """The same labels, renumbered by name to follow ``classes``."""
    number = {name: i for i, name in enumerate(classes)}
    used = np.unique(labels.y[labels.y != NO_LABEL])
    if strangers := [labels.classes[i] for i in used if labels.classes[i] not in number]:
        raise Error(
            f"{where}: the class {strangers[0]!r} is not among the training classes "
            f"({', '.join(classes[:12])}). Use the same names in both."
        )
    renumber = np.array([*(number.get(name, 0) for name in labels.classes), NO_LABEL], np.int64)
    return Labels(renumber[labels.y], tuple(classes))


def _one_per_item(values: Any, where: str) -> np.ndarray:
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (TypeError, ValueError):
        raise Error(f"{where}: the labels have uneven lengths. {_NOT_CLASSES}") from None
    if array.dtype == object and any(isinstance(v, _COLLECTIONS) for v in array.flat):
        raise Error(f"{where}: the labels are lists or records. {_NOT_CLASSES}")
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    is_table = array.ndim == 2 and array.size > 0 and array.dtype.kind in "biuf"
    if is_table and np.isin(array, (0, 1)).all() and (array.sum(1) == 1).all():
        return np.asarray(array.argmax(1))
    if array.ndim != 1:
        finding = f"{where}: labels of shape {array.shape} are neither one per item nor one-hot"
        raise Error(f"{finding}. {_NOT_CLASSES}")
    return array


def _whole(values: np.ndarray, where: str) -> np.ndarray:
    bad = ~np.isfinite(values) | (values != values.round()) | (np.abs(values) > 2.0**62)
    if bad.any():
        row = int(bad.argmax())
        finding = f"{where}: the label in row {row} is {values[row]}, which names no class"
        raise Error(f"{finding}. Use whole numbers or text, or pass --task regression.")
    return values.astype(np.int64)


def _from_numbers(values: Rows, names: Any, where: str) -> Labels:
    distinct, y = np.unique(values, return_inverse=True)
    if names is None or not len(values):
        return Labels(y.astype(np.int64), tuple(map(str, distinct)))
    classes = tuple(as_text(name) for name in np.asarray(names, object).reshape(-1))
    if len(set(classes)) < len(classes):
        raise Error(f"{where}: two classes share a name. Give each class its own.")
    if distinct[0] >= 0 and distinct[-1] < len(classes):
        return Labels(values, classes, are_named=True)
    if len(distinct) == len(classes):  # such as labels from 1, or −1 and 1
        return Labels(y.astype(np.int64), classes, are_named=True)
    if distinct[0] == NO_LABEL and distinct[-1] < len(classes):
        return Labels(values, classes, are_named=True)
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
