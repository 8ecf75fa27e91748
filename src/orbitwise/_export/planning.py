"""A transformation as independent draws in pixels and degrees, which any library can state."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from orbitwise._core.errors import Error
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._families.base import Exportable, ListedGroup
from orbitwise.transforms._families.symmetries import Dihedral, Identity, independent_factors
from orbitwise.transforms._products import always, leaves
from orbitwise.transforms._registry import FAMILIES
from orbitwise.transforms._steps import Step, family_of, step_of


@dataclass(frozen=True, eq=False)
class PlannedStep:
    step: Exportable
    """With its lengths in pixels of the exported size."""
    parsed: Step
    chance: float


def plan(transformation: Transformation, analysis_size: int, size: int) -> list[PlannedStep]:
    """The steps in order, with lengths rescaled from ``analysis_size`` to ``size``."""
    parts = [leaf for leaf in leaves(transformation) if not isinstance(leaf, Identity)]
    steps: list[Step] = []
    for is_group, neighbours in itertools.groupby(
        parts, lambda t: t.is_group and not t._needs_labels
    ):
        run = list(neighbours)
        parsed = list(map(_require_exportable, run))
        steps += _factors(run) if is_group else parsed
    built = ((cast(Exportable, always(step.build())), step) for step in steps)
    return [PlannedStep(t.at_size(analysis_size, size), step, step.chance) for t, step in built]


def _require_exportable(leaf: Transformation) -> Step:
    if (parsed := step_of(leaf)) is None:
        reason = "it is your own code. Leave it out, and add it to the exported pipeline yourself"
    elif leaf._takes_views:
        reason = "the views are in your data. Leave it out, and pick a view in your data loader"
    elif leaf.kind == "signal":
        reason = (
            "it acts on signals, and every target takes images. "
            "Call orbitwise.transforms.parse(spec) on your batches instead"
        )
    elif not isinstance(always(leaf), Exportable):
        reason = "no target has such a step. Leave it out"
    else:
        return parsed
    raise Error(f"Cannot export {str(parsed or leaf.spec)!r}: {reason}.")


def _factors(groups: Sequence[Transformation]) -> list[Step]:
    """Independent draws that reach each element of the generated group in just one way."""
    others = [group for group in groups if not isinstance(group, Dihedral)]
    for group in others if len(groups) > 1 else ():
        if not (isinstance(group, ListedGroup) and group.commutes):
            raise Error(
                f"Cannot export {group.spec!r} beside another group: no target can draw evenly "
                "from the group that they generate. Leave one out."
            )
    rest = [family for family in FAMILIES.values() if family in map(family_of, others)]
    return [Step(family.name, None, {}) for family in [*independent_factors(groups), *rest]]
