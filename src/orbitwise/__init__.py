"""Which transformations should my model ignore?

>>> import orbitwise as ow
>>> ow.rank("digits")  # doctest: +SKIP
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from orbitwise._core.errors import Error

if TYPE_CHECKING:
    from orbitwise import bounds, transforms
    from orbitwise._core.dataset import Dataset
    from orbitwise._core.transformation import Transformation
    from orbitwise._export import Export, export
    from orbitwise._io import load
    from orbitwise._learn.losses import invariance_loss
    from orbitwise._learn.model_files import load_model
    from orbitwise._workflows.auditing import Audit, audit
    from orbitwise._workflows.certification import Certificate, certify
    from orbitwise._workflows.comparison import Comparison, compare
    from orbitwise._workflows.covering import Covering, cover
    from orbitwise._workflows.distance import Distances, distances
    from orbitwise._workflows.evidence import Evidence, evidence
    from orbitwise._workflows.inspection import Inspection, inspect
    from orbitwise._workflows.ranking import Ranking, rank
    from orbitwise._workflows.selection import Selection, select
    from orbitwise._workflows.training import Training, train
    from orbitwise.transforms._averaging import average

__version__ = "0.1.0"

__all__ = [
    "Audit",
    "Certificate",
    "Comparison",
    "Covering",
    "Dataset",
    "Distances",
    "Error",
    "Evidence",
    "Export",
    "Inspection",
    "Ranking",
    "Selection",
    "Training",
    "Transformation",
    "audit",
    "average",
    "bounds",
    "certify",
    "compare",
    "cover",
    "distances",
    "evidence",
    "export",
    "inspect",
    "invariance_loss",
    "load",
    "load_model",
    "rank",
    "select",
    "train",
    "transforms",
]

# Names load on first use, so that `orbitwise --help` does not wait for torch.
_MODULES = ("bounds", "transforms")
_HOMES = {
    "_core.dataset": ("Dataset",),
    "_core.transformation": ("Transformation",),
    "_export": ("Export", "export"),
    "_io": ("load",),
    "_learn.losses": ("invariance_loss",),
    "_learn.model_files": ("load_model",),
    "_workflows.auditing": ("Audit", "audit"),
    "_workflows.certification": ("Certificate", "certify"),
    "_workflows.comparison": ("Comparison", "compare"),
    "_workflows.covering": ("Covering", "cover"),
    "_workflows.distance": ("Distances", "distances"),
    "_workflows.evidence": ("Evidence", "evidence"),
    "_workflows.inspection": ("Inspection", "inspect"),
    "_workflows.ranking": ("Ranking", "rank"),
    "_workflows.selection": ("Selection", "select"),
    "_workflows.training": ("Training", "train"),
    "transforms._averaging": ("average",),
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
