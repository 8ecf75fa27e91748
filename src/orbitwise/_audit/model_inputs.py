"""Fitting data to a model that someone else trained, and noticing when it does not fit."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy import special
from torch import Tensor

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.form import Form

Expected = tuple[int | None, ...] | None


def size_for(expected: Expected) -> int | None:
    is_square = expected is not None and len(expected) == 3 and expected[1] == expected[2]
    return expected[1] if expected and is_square else None


def fit_shape(data: Dataset, expected: Expected) -> Dataset:
    if expected is None:
        return data
    if len(expected) == 3 == len(data.form.shape) and (data.form.shape[0], expected[0]) == (1, 3):
        note = "grey repeated over three channels, as the model expects"
        data = replace(data, x=data.x.repeat_interleave(3, dim=-3), notes=(*data.notes, note))
    shape = data.form.shape
    if len(shape) != len(expected) or any(
        e not in (s, None) for s, e in zip(shape, expected, strict=True)
    ):
        wanted = "×".join(str(length or "any") for length in expected)
        raise Error(
            f"The model takes {wanted} items, and {data.source} has {'×'.join(map(str, shape))}. "
            "Models take channels first; check --size and --layout."
        )
    return data


def name_outputs(data: Dataset, names: Sequence[str] | None) -> Dataset:
    """The data with its labels numbered as the model's outputs are."""
    if names is None:
        # Labels that are numbers name the outputs themselves, even if some never occur.
        numbers = [int(name) for name in data.classes if name.isascii() and name.isdigit()]
        plain = tuple(map(str, numbers)) == data.classes and data.files is None
        if not (plain and numbers and max(numbers) < 10**5) or numbers == [
            *range(1, len(numbers) + 1)
        ]:
            return data
        names = [str(number) for number in range(max(numbers) + 1)]
    names = tuple(map(str, names))
    if data.y is None:
        return replace(data, classes=names)
    number = {name: i for i, name in enumerate(names)}
    for label in data.y.unique():
        if data.classes[label] not in number:
            raise Error(
                f"{data.source} has the class {data.classes[label]!r}, and the model knows only "
                f"{', '.join(names[:12])}. Name its outputs with --classes."
            )
    renumber = torch.tensor([number.get(name, -1) for name in data.classes])
    return replace(data, y=renumber[data.y], classes=names)


def standardiser(mean: Any, std: Any, form: Form) -> Callable[[Tensor], Tensor] | None:
    if mean is None and std is None:
        return None
    shift = _per_channel("--mean", 0 if mean is None else mean, form)
    scale = _per_channel("--std", 1 if std is None else std, form)
    if not (scale > 0).all():
        raise Error(f"--std must be above 0, not {std}.")
    return lambda x: (x - shift.to(x)) / scale.to(x)


def _per_channel(flag: str, values: Any, form: Form) -> Tensor:
    try:
        numbers = torch.as_tensor(values, dtype=torch.float32).flatten()
    except (TypeError, ValueError):
        numbers = torch.empty(0)
    if len(numbers) not in (1, form.shape[0]) or not numbers.isfinite().all():
        raise Error(f"{flag} takes one number, or one for each of {form.shape[0]} channels.")
    return numbers.view(-1, *[1] * (len(form.shape) - 1))


def check_accuracy(data: Dataset, clean: Tensor) -> tuple[float | None, tuple[str, ...]]:
    """Clean accuracy, and warnings where the figures that follow would mislead."""
    predicted, warnings = clean.argmax(1).numpy(), []
    if len(data) >= 10 and len(np.unique(predicted)) == 1:
        warnings.append("The model gives every item one class, so its consistency says nothing.")
    if data.y is None:
        return None, tuple(warnings)
    labels = data.y.numpy()
    if labels.max() >= clean.shape[1]:
        raise Error(
            f"The model has {clean.shape[1]} outputs, too few for the class "
            f"{data.classes[labels.max()]!r} of {data.source}. Name its outputs with --classes."
        )
    hits = int((predicted == labels).sum())
    chance = (np.bincount(labels, minlength=clean.shape[1])[predicted] / len(labels)).mean()
    if len(np.unique(labels)) > 1 and special.bdtrc(hits - 1, len(labels), chance) > 1e-3:
        warnings.append(
            "Accuracy is no better than chance. Check the preprocessing (--mean, --std, --size) "
            "and the order of the classes (--classes)."
        )
    return hits / len(labels), tuple(warnings)
