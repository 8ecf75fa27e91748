"""TrivialAugment (Müller and Hutter 2021), as a baseline to train with."""

import torch
from torch import Tensor

from orbitwise._core.errors import Error
from orbitwise._core.form import Form, Shape
from orbitwise._core.seeding import seeded
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._discrete import NEEDS_UNIT_RANGE, needs_colour

_IMAGES_PER_DRAW = 8  # kornia picks one operation per call, and a call per image is too slow


class TrivialAugment(Transformation):
    """kornia's recipe. Neighbours in a batch share a draw, so this serves for training only."""

    kind = "image"
    keeps_range = True
    _spec = "trivialaugment"

    def __init__(self) -> None:
        try:
            import kornia  # noqa: F401
        except ImportError:
            raise Error(
                "--baseline trivialaugment needs kornia. Install orbitwise with its kornia extra."
            ) from None

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return (uniform * 2**32).floor()

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        from kornia.augmentation.auto import TrivialAugment as Recipe

        with seeded(int(params[0, 0])), torch.no_grad():
            recipe = Recipe()
            colour = x.cpu().float().expand(-1, 3, -1, -1)
            moved = torch.cat(
                [recipe(part.contiguous()) for part in colour.split(_IMAGES_PER_DRAW)]
            )
        return (moved if x.shape[1] == 3 else moved.mean(1, keepdim=True)).clamp(0, 1).to(x)

    def obstacle(self, form: Form) -> str | None:
        colour = None if form.shape[0] == 1 else needs_colour(form)
        return super().obstacle(form) or colour or (None if form.unit_range else NEEDS_UNIT_RANGE)
