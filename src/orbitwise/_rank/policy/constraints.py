"""``--forbid`` and ``--require``, which hold for the policy as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from orbitwise._core.errors import Error
from orbitwise._core.form import Shape
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._candidates import Specs, listed
from orbitwise.transforms._discrete import Dihedral, Identity, whole_pixels
from orbitwise.transforms._geometric import Crop, Rotate
from orbitwise.transforms._grammar import family_of, parse
from orbitwise.transforms._occasional import always
from orbitwise.transforms._photometric import Blur
from orbitwise.transforms._products import leaves

Pose = tuple[bool, int]
"""A mirror or none, then quarter turns."""


@dataclass(frozen=True)
class Constraints:
    forbidden: tuple[Transformation, ...]
    required: tuple[Transformation, ...]

    @classmethod
    def parse(cls, forbid: Specs | None, require: Specs | None) -> Constraints:
        def steps(specs: Specs | None) -> tuple[Transformation, ...]:
            found = (leaf for spec in listed(specs or ()) for leaf in leaves(parse(spec)))
            return tuple(leaf for leaf in found if not isinstance(leaf, Identity))

        return cls(steps(forbid), steps(require))

    def check(self, shape: Shape) -> None:
        if broken := self.broken_by(self.required, shape):
            raise Error(f"What --require asks for includes {broken}, which is forbidden. Drop one.")

    def broken_by(self, steps: Sequence[Transformation], shape: Shape) -> str | None:
        """The forbidden transformation that these steps hold, alone or together."""
        flat = [leaf for step in steps for leaf in leaves(step)]
        reached = poses(flat, counting_rotation=True)
        for banned in self.forbidden:
            if isinstance(banned, Dihedral):
                # Forbidding quarter turns leaves the half turn free.
                own = set(banned.elements[1:]) - ({(False, 2)} if banned.order == 4 else set())
                is_broken = bool(own & reached)
            else:
                is_broken = any(_falls_under(leaf, banned, shape) for leaf in flat)
            if is_broken:
                return banned.spec
        return None


def poses(steps: Sequence[Transformation], *, counting_rotation: bool = False) -> set[Pose]:
    """The flips and quarter turns that the steps can make together."""
    moves = {pose for step in steps if isinstance(step, Dihedral) for pose in step.elements}
    found = {(False, 0)}
    while more := {_then(pose, move) for pose in found for move in moves} - found:
        found |= more
    angle = sum(step.strength for step in map(always, steps) if isinstance(step, Rotate))
    reach = int(angle // 90) if counting_rotation else 0
    return {(mirror, (turns + k) % 4) for mirror, turns in found for k in range(-reach, reach + 1)}


def _then(first: Pose, second: Pose) -> Pose:
    return first[0] != second[0], (second[1] + (-first[1] if second[0] else first[1])) % 4


def _falls_under(step: Transformation, banned: Transformation, shape: Shape) -> bool:
    """A bare name bans its family, and a strength bans that strength and more."""
    if family_of(banned) is None or family_of(step) != family_of(banned):
        return step is banned
    fields = banned.spec.split(":")[1:2]
    is_bare = not fields or "=" in fields[0]
    return is_bare or strength_of(step, shape) >= strength_of(banned, shape)


def strength_of(step: Transformation, shape: Shape) -> float:
    """In one unit for the whole family; infinite for a step that has no strength."""
    step = always(step)
    if isinstance(step, Blur):
        return step.widest(shape)
    if isinstance(step, Crop):
        return max(step.reach(shape))
    if (reach := getattr(step, "reach", None)) is not None:
        return whole_pixels(reach, shape[-1])
    return getattr(step, "strength", float("inf"))
