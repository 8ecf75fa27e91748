"""What a model should predict for each item.

Each kind has one file, which says how it is checked, moved, drawn, scored, trained and measured.
"""

from orbitwise._core.targets.base import Targets
from orbitwise._core.targets.boxes import Boxes
from orbitwise._core.targets.classes import Classes
from orbitwise._core.targets.keypoints import Keypoints
from orbitwise._core.targets.kinds import KINDS, as_arrays, from_arrays
from orbitwise._core.targets.masks import IGNORE, Masks
from orbitwise._core.targets.motion import LEAST_VISIBLE
from orbitwise._core.targets.numbers import Numbers
from orbitwise._core.targets.relabelling import Relabelling
from orbitwise._core.targets.tags import Tags

__all__ = [
    "IGNORE",
    "KINDS",
    "LEAST_VISIBLE",
    "Boxes",
    "Classes",
    "Keypoints",
    "Masks",
    "Numbers",
    "Relabelling",
    "Tags",
    "Targets",
    "as_arrays",
    "from_arrays",
]
