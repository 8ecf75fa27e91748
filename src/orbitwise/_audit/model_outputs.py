"""Which of a model's outputs stands for which of the data's classes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error

_LISTED_NAMES = 12


@dataclass(frozen=True)
class MatchedClasses:
    data: Dataset
    """With its labels numbered as the outputs are."""
    how: str | None = None
    warning: str | None = None
    is_guess: bool = False
    """The outputs outnumber the classes, and nothing says which is which."""


def by_given_names(data: Dataset, names: Sequence[str]) -> MatchedClasses:
    """For names that the user or ``train`` gave, which must cover the data's."""
    names = tuple(map(str, names))
    number = {name: i for i, name in enumerate(names)}
    _require_known(data, number, names)
    return MatchedClasses(_renumber(data, number, names), "classes matched by name")


def by_what_is_known(
    data: Dataset, stated: Sequence[str] | None, clean: Tensor, labels: Tensor | None
) -> MatchedClasses:
    """By the model's own names, or else by classes that are numbers, or else in order.

    ``clean`` and ``labels`` are of some items with the same classes.
    """
    outputs = clean.shape[1]
    names = tuple(stated) if stated is not None and len(stated) == outputs else None
    if data.y is None or labels is None:
        return MatchedClasses(replace(data, classes=names or ()))
    numbers = _as_numbers(data, labels, clean)
    if names is not None:
        found = find_names(data.classes, names)
        present = {data.classes[label] for label in data.y.unique()}
        if present <= found.keys():
            return MatchedClasses(
                _renumber(data, found, names), "classes matched by the model's names"
            )
        if found and numbers is None and outputs == len(data.classes):  # order would contradict
            _require_known(data, found, names)
    if numbers is not None:
        own = {number: name for name, number in numbers.items()}
        shown = names or tuple(own.get(i, str(i)) for i in range(max(own) + 1))
        return MatchedClasses(_renumber(data, numbers, shown), "classes read as output numbers")
    return _in_order(data, names, outputs)


def likely_orders(
    classes: Sequence[str], names: Sequence[str] | None, starts_at_1: bool
) -> dict[str, dict[int, int]]:
    """For a detector: how its class numbers may stand for the data's, each with a description."""
    if found := find_names(classes, names or ()):
        return {"classes matched by name": {n: classes.index(name) for name, n in found.items()}}
    orders = {"classes matched in order": dict(enumerate(range(len(classes))))}
    if starts_at_1:  # as in torchvision, where 0 is the background
        orders["classes matched in order, from 1"] = dict(enumerate(range(len(classes)), 1))
    if all(name.isascii() and name.isdigit() for name in classes):
        return {
            "classes read as output numbers": {int(n): at for at, n in enumerate(classes)}
        } | orders
    return orders


def _in_order(data: Dataset, names: tuple[str, ...] | None, outputs: int) -> MatchedClasses:
    count, how = len(data.classes), "classes matched in sorted order"
    way_out = "Name the outputs with --classes, or the classes by output number."
    if names is not None:
        unknown = f"The model's classes ({listed(names)}) do not cover those of {data.source}"
        if outputs == count:
            return MatchedClasses(data, how, f"{unknown}, so they are matched in order. {way_out}")
        warning = f"{unknown}, so accuracy is not measured. {way_out}"
        return MatchedClasses(replace(data, y=None, classes=names), None, warning)
    if outputs <= count:
        return MatchedClasses(data, how)
    warning = f"The model has {outputs} outputs, and the first {count} are taken for the classes."
    return MatchedClasses(data, how, f"{warning} {way_out}", is_guess=True)


def _as_numbers(data: Dataset, labels: Tensor, clean: Tensor) -> dict[str, int] | None:
    """Classes that are numbers name the outputs themselves, even if some never occur."""
    if not all(name.isascii() and name.isdigit() and len(name) < 10 for name in data.classes):
        return None
    numbers = [int(name) for name in data.classes]
    if max(numbers) >= clean.shape[1] or len(set(numbers)) < len(numbers):
        return None
    if numbers == [*range(1, len(numbers) + 1)]:  # they may as well be counted from 1
        offsets = (clean.argmax(1) - labels).numpy()
        if np.sum(offsets == 0) > np.sum(offsets == 1):
            return None
    return dict(zip(data.classes, numbers, strict=True))


def find_names(wanted: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """Case and underscores apart, and by any one synonym in a name like ``tench, Tinca tinca``."""
    found: dict[str, int] = {}
    for spellings in (
        [{_plain(part) for part in name.split(",")} for name in names],
        [{_plain(name)} for name in names],
    ):
        counts = Counter(key for keys in spellings for key in keys)
        number = {key: i for i, keys in enumerate(spellings) for key in keys if counts[key] == 1}
        found |= {name: number[_plain(name)] for name in wanted if _plain(name) in number}
    exact = {name: i for i, name in enumerate(names)}
    counts = Counter(names)
    return found | {name: exact[name] for name in wanted if counts[name] == 1}


def _plain(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def _require_known(data: Dataset, number: dict[str, int], names: Sequence[str]) -> None:
    for label in () if data.y is None else data.y.unique().tolist():
        if data.classes[label] not in number:
            raise Error(
                f"{data.source} has the class {data.classes[label]!r}, and the model knows only "
                f"{listed(names)}. Name its outputs with --classes."
            )


def _renumber(data: Dataset, number: dict[str, int], names: tuple[str, ...]) -> Dataset:
    if data.y is None:
        return replace(data, classes=names)
    numbers = torch.tensor([number.get(name, -1) for name in data.classes])
    return replace(data, y=numbers[data.y], classes=names)


def listed(names: Sequence[str]) -> str:
    first_synonyms = (name.partition(",")[0] for name in names[:_LISTED_NAMES])
    return ", ".join(first_synonyms) + (", …" if len(names) > _LISTED_NAMES else "")
