"""Which of a file's named arrays are items, labels and test sets."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from orbitwise._io.splits import TRAIN, in_order_of_use, role_of

ITEMS = ("x", "images", "image", "imgs", "data", "inputs", "signals", "samples", "arr_0")
LABELS = ("y", "labels", "label", "targets", "target", "arr_1")


@dataclass(frozen=True)
class Part:
    """The keys of one split."""

    x: str
    y: str | None
    others: dict[str, str]
    """Further keys, by their names without the split's."""


def find_parts(keys: Sequence[object]) -> list[Part]:
    """In order of use. Names go as ``x``, ``x_test``, ``X_train`` or ``val_images``."""
    names = [key for key in keys if isinstance(key, str)]
    splits: dict[str | None, dict[str, str]] = {}
    for key in names:
        words = re.split("[_ -]", key)
        role = next(filter(None, map(role_of, words)), TRAIN)
        rest = "_".join(word for word in words if not role_of(word))
        splits.setdefault(role, {}).setdefault(rest, key)
    parts = []
    for role in in_order_of_use(splits):
        lower = {name.lower(): key for name, key in splits[role].items()}
        x, y = (next((lower[n] for n in known if n in lower), None) for known in (ITEMS, LABELS))
        if x is not None:
            others = {n: key for n, key in splits[role].items() if key not in (x, "classes")}
            parts.append(Part(x, y, others))
    is_lone = not parts and len(names) == 1 and names[0].lower() not in LABELS
    return [Part(names[0], None, {})] if is_lone else parts
