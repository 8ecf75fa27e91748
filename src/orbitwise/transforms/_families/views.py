"""Views that come with the data, such as an object seen from several sides."""

import torch
from torch import Tensor

from orbitwise._core.form import Form, Shape
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._families.base import index_grid
from orbitwise.transforms._family import Family, Stage


class Views(Transformation):
    """The item's other pre-rendered views."""

    keeps_range = _takes_bytes = _takes_views = True

    def __init__(self, count: int = 1) -> None:
        self.count = count

    def grid(self, shape: Shape) -> Tensor:
        return index_grid(self.count)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        return x[torch.arange(x.shape[0], device=x.device), params[:, 0].long().to(x.device)]

    def obstacle(self, form: Form) -> str | None:
        return None if form.views else "needs pre-rendered views, as an array of N×V×…"

    def _bind(self, form: Form) -> Transformation:
        bound = Views(form.views)
        bound._spec = self._spec
        return bound


VIEWS = Family("views", Views, "other views of the same item", Stage.VIEW)
