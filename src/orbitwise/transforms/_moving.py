"""Steps that change the labels along with the items."""

from dataclasses import replace

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.targets import Relabelling
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._grammar import product
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import step_of


def can_relabel(transformation: Transformation) -> bool:
    """Whether it is a single step that may carry a relabelling."""
    step = step_of(transformation)
    return step is not None and "relabel" in step.family.options


def relabelled(transformation: Transformation, relabelling: Relabelling | None) -> Transformation:
    """The single step with this relabelling, in place of any that it has."""
    step = step_of(transformation)
    if step is None or not can_relabel(transformation):
        raise Error(f"{transformation.spec} cannot carry a relabelling. Use a flip or rot180.")
    options = {key: value for key, value in step.options.items() if key != "relabel"}
    if relabelling not in (None, Relabelling()):
        options["relabel"] = str(relabelling)
    return replace(step, options=options, typed=None).build()


def relabels(transformation: Transformation) -> bool:
    """Whether any step within it carries a relabelling."""
    return transformation._needs_labels


def without_relabelling(transformation: Transformation) -> Transformation:
    """The same steps, leaving the labels as they are."""
    if not relabels(transformation):
        return transformation
    return product(*(relabelled(s, None) if relabels(s) else s for s in leaves(transformation)))


def swapped_by(transformation: Transformation, data: Dataset) -> Relabelling | None:
    """What a single flip does to the labels, if the targets alone show that."""
    shape = data.form.shape
    grid = transformation.grid(shape) if can_relabel(transformation) else None
    moves = None if grid is None else transformation._moves(grid[-1:], shape)
    return data.targets.swapped_by(moves[0][0]) if moves and data.targets is not None else None
