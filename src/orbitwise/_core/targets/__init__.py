"""What a model should predict for each item, and what becomes of it when the item is changed."""

from orbitwise._core.targets.arrays import as_arrays, from_arrays
from orbitwise._core.targets.kinds import (
    IGNORE,
    KINDS,
    Boxes,
    Classes,
    Masks,
    Numbers,
    Relabelling,
    Tags,
    Targets,
)
from orbitwise._core.targets.motion import LEAST_VISIBLE

__all__ = [
    "IGNORE",
    "KINDS",
    "LEAST_VISIBLE",
    "Boxes",
    "Classes",
    "Masks",
    "Numbers",
    "Relabelling",
    "Tags",
    "Targets",
    "as_arrays",
    "from_arrays",
]
