"""Moving a model's map for a view back onto the item."""

import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.errors import Error
from orbitwise._core.form import Shape
from orbitwise._core.targets.motion import follow
from orbitwise._core.transformation import Transformation


class WayBack:
    """For the views that ``params`` made of items of this shape, and for maps of this size."""

    def __init__(self, step: Transformation, params: Tensor, shape: Shape, size: Shape) -> None:
        moves = step._moves(params, shape)
        if moves is None:
            raise Error(f"Maps cannot be moved back after {step.spec}. Use a spec in its place.")
        rows, columns = size
        x, y, stayed = follow(moves, shape, size)
        x, y, stayed = torch.broadcast_tensors(x, y, stayed)
        self.seen = stayed & (x >= 0) & (x <= columns) & (y >= 0) & (y <= rows)
        """items×rows×columns: whether the view shows that place at all."""
        self._places = torch.stack((2 * x / columns - 1, 2 * y / rows - 1), -1)
        is_whole = all(bool(((axis % 1 - 0.5).abs() < 1e-3).all()) for axis in (x, y))
        self._mode = "nearest" if is_whole else "bilinear"  # so that a flip rounds nothing

    def __call__(self, maps: Tensor) -> Tensor:
        """Of N×C×rows×columns."""
        exact = maps.to(torch.promote_types(maps.dtype, torch.float32))
        places = self._places.to(exact).expand(maps.shape[0], -1, -1, -1)
        return functional.grid_sample(exact, places, self._mode, "border", False).to(maps.dtype)
