"""``--forbid`` and ``--require``, which hold for the policy as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from orbitwise._core.errors import Error
from orbitwise._core.form import Form, Shape
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._candidates import Specs, listed
from orbitwise.transforms._families.recipes import StockRecipe
from orbitwise.transforms._families.symmetries import Dihedral, Identity, poses
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._products import always, leaves
from orbitwise.transforms._steps import Step, step_of, strength_of


@dataclass(frozen=True)
class Constraints:
    forbidden: tuple[Transformation, ...]
    required: tuple[Transformation, ...]

    @classmethod
    def parse(cls, forbid: Specs | None, require: Specs | None) -> Constraints:
        return cls(_steps("--forbid", forbid), _steps("--require", require))

    def check(self, form: Form) -> None:
        for at, step in enumerate(self.required, 1):
            if obstacle := step.obstacle(form):
                raise Error(f"--require {step.spec}: it {obstacle}. Require another step.")
            if banned := self.broken_by(self.required[:at], form.shape):
                alone = self.broken_by([step], form.shape)
                asked = "+".join(s.spec for s in ([step] if alone else self.required[:at]))
                raise Error(
                    f"--require {asked} is forbidden by --forbid {alone or banned}. Drop one."
                )

    def broken_by(self, steps: Sequence[Transformation], shape: Shape) -> str | None:
        """The forbidden transformation that these steps hold, alone or together."""
        flat = [leaf for step in steps for leaf in leaves(step)]
        flat += [part for leaf in flat for part in _ingredients(leaf, shape)]
        reached = poses(flat, counting_rotation=True)
        for banned in self.forbidden:
            if isinstance(banned, Dihedral):
                is_broken = bool(banned.own_poses & reached)
            else:
                is_broken = any(_falls_under(leaf, banned, shape) for leaf in flat)
            if is_broken:
                return banned.spec
        return None


UNCONSTRAINED = Constraints((), ())


def _steps(flag: str, specs: Specs | None) -> tuple[Transformation, ...]:
    try:
        found = [leaf for spec in listed(specs or ()) for leaf in leaves(parse(spec))]
    except Error as error:
        raise Error(f"{flag}: {error}") from None
    return tuple(leaf for leaf in found if not isinstance(leaf, Identity))


def _ingredients(step: Transformation, shape: Shape) -> list[Transformation]:
    recipe = always(step)
    reach = recipe.ingredients(shape) if isinstance(recipe, StockRecipe) else {}
    return [Step(name, strength, {}).build() for name, strength in reach.items()]


def _falls_under(step: Transformation, banned: Transformation, shape: Shape) -> bool:
    """A bare name bans its family, and a strength bans that strength and more."""
    mine, ban = step_of(step), step_of(banned)
    if mine is None or ban is None or not mine.overlaps(ban):
        return step is banned
    return ban.strength is None or strength_of(step, shape) >= strength_of(banned, shape)
