"""TrivialAugment and RandAugment, with torchvision's operations and magnitudes."""

from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from orbitwise._core.form import Form, Shape
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._discrete import NEEDS_UNIT_RANGE, needs_colour
from orbitwise.transforms._operations import OPERATIONS

BINS = 31
SIGNED = slice(1, 10)
"""The operations that go either way: from the shears to sharpness."""


def _magnitudes(
    shear: float, across: float, down: float, degrees: float, factor: float, bits_lost: int
) -> Tensor:
    """Operations×bins. In float32, so that whole pixels and thresholds fall as torchvision's do."""

    def up_to(most: float) -> Tensor:
        return torch.linspace(0, most, BINS, dtype=torch.float32)

    moves = up_to(shear), up_to(shear), up_to(across).floor(), up_to(down).floor(), up_to(degrees)
    bits, threshold = (
        (8 - up_to(bits_lost)).round(),
        torch.linspace(1, 0, BINS, dtype=torch.float32),
    )
    unused = up_to(0)
    return torch.stack(
        (unused, *moves, *[up_to(factor)] * 4, bits, threshold, unused, unused)
    ).double()


class Recipe(Transformation):
    """A parameter row holds, for each round, the number of an operation and its magnitude."""

    kind = "image"
    keeps_range = True

    @abstractmethod
    def magnitudes(self, shape: Shape) -> Tensor:
        """Operations×the magnitudes that are drawn from."""

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        table = self.magnitudes(shape)
        which, level, side = uniform.unflatten(1, (-1, 3)).unbind(2)
        operation = (which * len(table)).long()
        magnitude = table[operation, (level * table.shape[1]).long()]
        is_negative = (side < 0.5) & (operation >= SIGNED.start) & (operation < SIGNED.stop)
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


def _working_type(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


class TrivialAugment(Recipe):
    """One operation at any of its magnitudes (Müller and Hutter 2021, the wide ranges)."""

    randoms = 3

    def magnitudes(self, shape: Shape) -> Tensor:
        return _magnitudes(shear=0.99, across=32, down=32, degrees=135, factor=0.99, bits_lost=6)


class RandAugment(Recipe):
    """Two operations, both at the magnitude that the strength numbers (Cubuk et al. 2020)."""

    randoms = 6

    def __init__(self, strength: float) -> None:
        self.strength = strength

    def magnitudes(self, shape: Shape) -> Tensor:
        down, across = (150 / 331 * side for side in shape[-2:])
        table = _magnitudes(0.3, across, down, degrees=30, factor=0.9, bits_lost=4)
        return table[:, int(self.strength), None]
