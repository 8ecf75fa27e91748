"""Which transformations should my model ignore?

>>> import orbitwise as ow
>>> ow.rank("digits")  # doctest: +SKIP
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from orbitwise._core.errors import Error

if TYPE_CHECKING:
    from orbitwise import transforms
    from orbitwise._core.dataset import Dataset
    from orbitwise._core.transformation import Transformation
    from orbitwise._io import load
    from orbitwise._workflows.covering import Covering, cover
    from orbitwise._workflows.distance import Distances, distances
    from orbitwise._workflows.inspection import Inspection, inspect
    from orbitwise._workflows.ranking import Ranking, rank

__version__ = "0.1.0"

__all__ = [
    "Covering",
    "Dataset",
    "Distances",
    "Error",
    "Inspection",
    "Ranking",
    "Transformation",
    "cover",
    "distances",
    "inspect",
    "load",
    "rank",
    "transforms",
]

# Names load on first use, so that `orbitwise --help` does not wait for torch.
_MODULES = ("bounds", "transforms")
_HOMES = {
    "_core.dataset": ("Dataset",),
    "_core.transformation": ("Transformation",),
    "_io": ("load",),
    "_workflows.certification": ("Certificate", "certify"),
    "_workflows.evidence": ("Evidence", "evidence"),
    "_workflows.selection": ("Selection", "select"),
    "_workflows.covering": ("Covering", "cover"),
    "_workflows.distance": ("Distances", "distances"),
    "_workflows.inspection": ("Inspection", "inspect"),
    "_workflows.ranking": ("Ranking", "rank"),
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"orbitwise.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"orbitwise.{home}"), name)
    raise AttributeError(f"module 'orbitwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
