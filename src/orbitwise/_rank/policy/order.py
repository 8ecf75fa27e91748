"""The order of a policy's steps, and how they are written."""

from __future__ import annotations

from collections.abc import Sequence

from orbitwise._core.form import Shape
from orbitwise._core.transformation import Transformation
from orbitwise._rank.policy.constraints import poses, strength_of
from orbitwise.transforms._discrete import Dihedral
from orbitwise.transforms._grammar import family_of, parse, product, split_step
from orbitwise.transforms._occasional import always
from orbitwise.transforms._products import leaves

MOVES = ("shift", "rotate", "scale", "shear", "crop")
_FIRST, _LAST = ("views", "groups", *MOVES), ("blur", "noise", "cutout")


def in_order(steps: Sequence[Transformation]) -> Transformation:
    """Exact moves first, then those that fill borders, then colour, and erasing last."""

    def place(step: Transformation) -> float:
        family = "groups" if step.is_group else family_of(step)
        if family in _FIRST:
            return _FIRST.index(family)
        return len(_FIRST) + (1 + _LAST.index(family) if family in _LAST else 0)

    flat = [leaf for step in steps for leaf in leaves(step)]
    square = [leaf for leaf in flat if isinstance(leaf, Dihedral)]
    if len(square) > 1 and len(poses(square)) == 8:
        flat = [parse("d4"), *(leaf for leaf in flat if leaf not in square)]
    return product(*sorted(flat, key=place))


def portable(step: Transformation, shape: Shape) -> str:
    """The spec with pixel strengths as shares of the side, so that it serves at any size."""
    family = family_of(step)
    is_share = family == "crop" and getattr(always(step), "strength", 0) < 1
    if is_share or family not in ("crop", "blur"):
        return step.spec
    _, options = split_step(step.spec, without=["unit"])
    share = f"{strength_of(step, shape) / min(shape[1:]):.4g}"
    return ":".join([family, share, *["unit=side"] * (family == "blur"), *options])
