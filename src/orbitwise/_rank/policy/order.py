"""The order of a policy's steps."""

from collections.abc import Sequence

from orbitwise._core.transformation import Transformation
from orbitwise.transforms._discrete import Dihedral, poses
from orbitwise.transforms._family import Stage
from orbitwise.transforms._grammar import parse, product
from orbitwise.transforms._products import leaves
from orbitwise.transforms._registry import FAMILIES, WHOLE_SQUARE
from orbitwise.transforms._steps import family_of


def in_order(steps: Sequence[Transformation]) -> Transformation:
    flat = [leaf for step in steps for leaf in leaves(step)]
    square = [leaf for leaf in flat if isinstance(leaf, Dihedral)]
    if len(square) > 1 and len(poses(square)) == 8:
        flat = [parse(WHOLE_SQUARE.name), *(leaf for leaf in flat if leaf not in square)]
    return product(*sorted(flat, key=_place))


def _place(step: Transformation) -> tuple[Stage, int]:
    family = family_of(step)
    if step.is_group or family is None:
        return Stage.SYMMETRY if step.is_group else Stage.COLOUR, 0
    return family.stage, list(FAMILIES).index(family.name)
