"""The symmetries of a signal."""

import torch
from torch import Tensor

from orbitwise._core.form import Shape
from orbitwise._core.targets.motion import affine
from orbitwise.transforms._families.base import (
    Exportable,
    KeepsPlaces,
    ListedGroup,
    signed_steps,
    whole_pixels,
)
from orbitwise.transforms._family import RELABEL, Family, Stage, Strength, length_in_words


class Reverse(ListedGroup):
    kind = "signal"
    order = 2

    def act(self, x: Tensor, element: int) -> Tensor:
        return x.flip(-1) if element else x

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        return [affine(1 - 2 * params[:, 0], 0, shape[-1] * params[:, 0], 0, 1, 0)]


class Negate(KeepsPlaces, ListedGroup):
    kind = "signal"
    order = 2
    keeps_range = _takes_bytes = False

    def act(self, x: Tensor, element: int) -> Tensor:
        return -x if element else x


class Shift(Exportable):
    """Cyclic shifts of a signal: all of them, which is a group, or those within a reach."""

    kind = "signal"
    is_isometry = translates = keeps_range = _takes_bytes = _is_cyclic = True

    def __init__(self, reach: float | None = None) -> None:
        self.reach = reach
        self.is_group = reach is None

    def grid(self, shape: Shape) -> Tensor:
        length = shape[-1]
        reach = length if self.reach is None else whole_pixels(self.reach, length)
        return signed_steps(min(reach, length))[:length, None]

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        length = x.shape[-1]
        source = (torch.arange(length, device=x.device) - params.long().to(x.device)) % length
        return x.gather(-1, source[:, None].expand_as(x))

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        return [affine(1, 0, params[:, 0], 0, 1, 0)]

    def in_words(self) -> str:
        reach = self.reach and f"up to {length_in_words(self.reach, 'step', 'length')}"
        return f"cyclic shifts of {reach or 'any length'}"


REVERSE = Family("reverse", Reverse, "reversals in time", Stage.SYMMETRY, options=RELABEL)
NEGATE = Family("negate", Negate, "changes of sign", Stage.SYMMETRY, options=RELABEL)
SHIFT = Family(
    "shift",
    Shift,
    Shift.in_words,
    Stage.WARP,
    Strength("a whole number of steps", None, 1e9, whole_from_one=True),
    candidates=(None, 0.05),
    sweep=(0.02, 0.05, 0.15),
    extent=lambda step, shape: whole_pixels(step.reach, shape[-1]),
)
