"""A step that only some items get."""

from collections.abc import Sequence

import torch
from torch import Tensor

from orbitwise._core.form import Form, Shape
from orbitwise._core.targets.motion import only_where
from orbitwise._core.transformation import Transformation


class Occasional(Transformation):
    """A parameter row holds 1 or 0, for whether the step is applied, and then the step's row."""

    def __init__(self, step: Transformation, chance: float) -> None:
        self.step, self.chance = step, chance
        self._spec, self._step, self._degrees = step._spec, step._step, step._degrees
        self.randoms = 1 + step.randoms
        self.kind, self.keeps_range = step.kind, step.keeps_range
        self.is_isometry, self._takes_bytes = step.is_isometry, step._takes_bytes

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        is_applied = (uniform[:, :1] < self.chance).double()
        return torch.cat((is_applied, self.step.draw(uniform[:, 1:], shape)), dim=1)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        rows = params[:, 0].nonzero()[:, 0]
        if not len(rows):
            return x.clone()
        chosen = rows.to(x.device)
        return x.index_copy(0, chosen, self.step.apply(x[chosen], params[rows, 1:]))

    def obstacle(self, form: Form) -> str | None:
        return self.step.obstacle(form)

    def _apply_row(self, x: Tensor, row: Sequence[float]) -> Tensor:
        return self.step._apply_row(x, row[1:]) if row[0] else x

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor] | None:
        moves = self.step._moves(params[:, 1:], shape)
        return moves and [only_where(params[:, 0] != 0, move) for move in moves]


def always(step: Transformation) -> Transformation:
    """The step without its ``p=``."""
    return step.step if isinstance(step, Occasional) else step
