"""TrivialAugment and RandAugment, with torchvision's operations and magnitudes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from orbitwise._core.form import Form, Shape
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._discrete import NEEDS_UNIT_RANGE, needs_colour
from orbitwise.transforms._operations import MOVES, OPERATIONS

BINS = 31
_SIGNED = slice(1, 10)  # the operations that go either way: from the shears to sharpness


class Limits(NamedTuple):
    """How far the operations go in the last bin."""

    shear: float
    pixels: int
    share: float
    """A translation reaches ``pixels`` plus this share of the side."""
    degrees: float
    factor: float
    bits_lost: int

    def magnitudes(self, shape: Shape) -> Tensor:
        """Operations×bins. In float32, so that pixels and thresholds fall as torchvision's do."""

        def ramp(last: float, first: float = 0) -> Tensor:
            return torch.linspace(first, last, BINS, dtype=torch.float32)

        down, across = (ramp(self.pixels + self.share * side).floor() for side in shape[-2:])
        moves = ramp(self.shear), ramp(self.shear), across, down, ramp(self.degrees)
        bits, threshold, unused = (8 - ramp(self.bits_lost)).round(), ramp(0, first=1), ramp(0)
        rows = (unused, *moves, *[ramp(self.factor)] * 4, bits, threshold, unused, unused)
        return torch.stack(rows).double()


class StockRecipe(Transformation):
    """A parameter row holds, for each round, the number of an operation and its magnitude."""

    kind = "image"
    keeps_range = True

    def __init__(self, limits: Limits, rounds: int, bins: range) -> None:
        self.limits, self.rounds, self.bins = limits, rounds, bins
        self.randoms = 3 * rounds

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        table = self.limits.magnitudes(shape)[:, self.bins.start : self.bins.stop]
        which, level, side = uniform.unflatten(1, (-1, 3)).unbind(2)
        operation = (which * len(table)).long()
        magnitude = table[operation, (level * table.shape[1]).long()]
        is_negative = (side < 0.5) & (operation >= _SIGNED.start) & (operation < _SIGNED.stop)
        signed = torch.where(is_negative, -magnitude, magnitude)
        return torch.stack((operation.double(), signed), dim=2).flatten(1)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        result = x.to(_working_type(x), copy=True)
        for operations, magnitudes in params.cpu().unflatten(1, (-1, 2)).permute(1, 2, 0):
            for number in operations[operations > 0].unique().tolist():
                rows = (operations == number).nonzero()[:, 0]
                chosen = rows.to(x.device)
                result[chosen] = OPERATIONS[int(number)](result[chosen], magnitudes[rows])
        return result.to(x.dtype)

    def obstacle(self, form: Form) -> str | None:
        return (
            super().obstacle(form)
            or (None if form.shape[0] == 1 else needs_colour(form))
            or (None if form.unit_range else NEEDS_UNIT_RANGE)
        )

    def _apply_row(self, x: Tensor, row: Sequence[float]) -> Tensor:
        result = x.to(_working_type(x))
        for number, magnitude in zip(row[::2], row[1::2], strict=True):
            result = OPERATIONS[int(number)](result, torch.tensor([magnitude], dtype=torch.float64))
        return result.to(x.dtype)

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        moves = torch.eye(3, dtype=torch.float64).repeat(len(params), self.rounds, 1, 1)
        operations, magnitudes = params.cpu().unflatten(1, (-1, 2)).unbind(2)
        for operation, move in MOVES.items():
            chosen = operations == OPERATIONS.index(operation)
            moves[chosen] = move(magnitudes[chosen], shape)
        return list(moves.unbind(1))


def _working_type(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


class TrivialAugment(StockRecipe):
    """One operation at any of its magnitudes (Müller and Hutter 2021, the wide ranges)."""

    def __init__(self) -> None:
        limits = Limits(shear=0.99, pixels=32, share=0, degrees=135, factor=0.99, bits_lost=6)
        super().__init__(limits, rounds=1, bins=range(BINS))


class RandAugment(StockRecipe):
    """Two operations, both at the magnitude that the strength numbers (Cubuk et al. 2020)."""

    def __init__(self, strength: float) -> None:
        limits = Limits(shear=0.3, pixels=0, share=150 / 331, degrees=30, factor=0.9, bits_lost=4)
        super().__init__(limits, rounds=2, bins=range(int(strength), int(strength) + 1))
