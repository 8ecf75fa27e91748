"""How steps stand together in a pipeline: their order, their jobs, and what they imply."""

from collections.abc import Sequence

from orbitwise._core.transformation import Transformation
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._families.symmetries import Dihedral, poses
from orbitwise.transforms._family import Habit, Stage
from orbitwise.transforms._grammar import parse, product
from orbitwise.transforms._products import leaves
from orbitwise.transforms._registry import FAMILIES
from orbitwise.transforms._steps import family_of, step_of


def extended(kept: Sequence[Transformation], added: Sequence[Transformation]) -> Transformation:
    """The pipeline's own steps as they stand, and then the new ones in the usual order."""
    return product(*kept, *in_order(added))


def in_order(steps: Sequence[Transformation]) -> list[Transformation]:
    flat = [leaf for step in steps for leaf in leaves(step)]
    square = [leaf for leaf in flat if isinstance(leaf, Dihedral) and not leaf._needs_labels]
    if len(square) > 1 and len(poses(square)) == 8:
        flat = [parse("d4"), *(leaf for leaf in flat if leaf not in square)]
    return sorted(flat, key=_place)


def halved(step: Transformation) -> Transformation:
    """A step of the grammar, for half of the items."""
    parsed = step_of(step)
    assert parsed is not None
    return parsed.with_chance(SETTINGS.chance).build()


def by_priority(candidates: Sequence[Transformation]) -> list[Transformation]:
    """The baseline, the usual steps, and then the others: rare ones and whole recipes last."""

    def priority(step: Transformation) -> tuple[bool, bool, bool]:
        family = family_of(step)
        if family is None or family.stage is Stage.RECIPE:
            return False, True, True
        return family.is_rare, family.habit is not Habit.ALWAYS, False

    return [candidates[0], *sorted(candidates[1:], key=priority)]


def job_of(step: Transformation) -> object:
    """Steps with one job are rivals. Groups, products and the user's own steps have none."""
    family = family_of(step)
    return step if family is None or step.is_group else family.stage


def is_implied(step: Transformation, others: Sequence[Transformation]) -> bool:
    """Whether the others already make every flip and turn that it does."""
    mine, theirs = leaves(step), [leaf for other in others for leaf in leaves(other)]
    return all(isinstance(leaf, Dihedral) for leaf in mine) and poses(mine) <= poses(theirs)


def _place(step: Transformation) -> tuple[Stage, int]:
    family = family_of(step)
    if step.is_group or family is None:
        return Stage.SYMMETRY if step.is_group else Stage.COLOUR, 0
    return family.stage, list(FAMILIES).index(family.name)
