"""Finite families that move or mirror values, and so lose nothing."""

import itertools
from abc import abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from orbitwise._core.form import Form, Shape
from orbitwise._core.targets.motion import about_centre, affine
from orbitwise._core.transformation import Transformation

NEEDS_UNIT_RANGE = "needs pixels from 0 to 1 or 0 to 255, and these lie outside (standardised?)"

Pose = tuple[bool, int]
"""A mirror or none, then quarter turns."""


def index_grid(count: int) -> Tensor:
    return torch.arange(count, dtype=torch.float64)[:, None]


def signed_steps(most: int) -> Tensor:
    """0, 1, −1, 2, −2, … up to ±most."""
    order = torch.arange(2 * most + 1, dtype=torch.float64)
    return ((order + 1) // 2) * torch.where(order % 2 == 1, 1.0, -1.0) + 0.0


def whole_pixels(strength: float, side: int) -> int:
    """A strength in pixels; below 1 it is a share of the side."""
    return int(strength) if strength >= 1 else max(1, round(strength * side))


def needs_colour(form: Form) -> str | None:
    channels = form.shape[0]
    return None if channels == 3 else f"needs 3 colour channels, and the images have {channels}"


class KeepsPlaces(Transformation):
    """It changes values, and moves none."""

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        return []


class ListedGroup(Transformation):
    """A group whose parameter is the number of one of its elements."""

    is_group = is_isometry = keeps_range = _takes_bytes = True
    order: int

    @abstractmethod
    def act(self, x: Tensor, element: int) -> Tensor:
        """One element applied to a whole batch."""

    def grid(self, shape: Shape) -> Tensor:
        return index_grid(self.order)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        elements = params[:, 0].long()
        present = elements.unique().tolist()
        if len(present) == 1:
            return self.act(x, present[0]) if present[0] else x.clone()
        result = x.clone()
        for element in filter(None, present):
            rows = (elements == element).nonzero()[:, 0].to(x.device)
            result[rows] = self.act(x[rows], element)
        return result

    def _apply_row(self, x: Tensor, row: Sequence[float]) -> Tensor:
        return self.act(x, int(row[0]))


class Identity(KeepsPlaces, ListedGroup):
    order = 1

    def act(self, x: Tensor, element: int) -> Tensor:
        return x


class Dihedral(ListedGroup):
    """Symmetries of the square: mirror left to right or not, then turn counter-clockwise."""

    kind = "image"

    def __init__(self, elements: Sequence[Pose]) -> None:
        self.elements = tuple(elements)
        self.order = len(self.elements)

    @property
    def own_poses(self) -> set[Pose]:
        """Those that its name stands for: quarter turns do not own the half turn."""
        return set(self.elements[1:]) - ({(False, 2)} if self.order == 4 else set())

    def act(self, x: Tensor, element: int) -> Tensor:
        mirror, turns = self.elements[element]
        if mirror and turns == 2:
            return x.flip(-2)
        x = x.flip(-1) if mirror else x
        return x.rot90(turns, (-2, -1)) if turns else x

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        mirror, turns = torch.tensor(self.elements)[params[:, 0].long().cpu()].T
        cos, sin = torch.tensor([[1, 0, -1, 0], [0, 1, 0, -1]], dtype=torch.float64)[:, turns]
        side = 1 - 2 * mirror
        return [about_centre(side * cos, sin, -side * sin, cos, shape)]

    def obstacle(self, form: Form) -> str | None:
        if found := super().obstacle(form):
            return found
        _, height, width = form.shape
        if height != width and any(turns % 2 for _, turns in self.elements):
            return f"needs square images, and these are {height}×{width} (--size makes them square)"
        return None


def poses(steps: Sequence[Transformation], *, counting_rotation: bool = False) -> set[Pose]:
    """The flips and quarter turns that the steps can make together."""
    moves = {pose for step in steps if isinstance(step, Dihedral) for pose in step.elements}
    found = {(False, 0)}
    while more := {_then(pose, move) for pose in found for move in moves} - found:
        found |= more
    reach = int(sum(step._degrees for step in steps) // 90) if counting_rotation else 0
    return {(mirror, (turns + k) % 4) for mirror, turns in found for k in range(-reach, reach + 1)}


def _then(first: Pose, second: Pose) -> Pose:
    return first[0] != second[0], (second[1] + (-first[1] if second[0] else first[1])) % 4


class Invert(KeepsPlaces, ListedGroup):
    kind = "image"
    order = 2

    def act(self, x: Tensor, element: int) -> Tensor:
        return (255 if x.dtype == torch.uint8 else 1) - x if element else x

    def obstacle(self, form: Form) -> str | None:
        return super().obstacle(form) or (None if form.unit_range else NEEDS_UNIT_RANGE)


class Channels(KeepsPlaces, ListedGroup):
    kind = "image"
    permutations = tuple(itertools.permutations(range(3)))
    order = len(permutations)

    def act(self, x: Tensor, element: int) -> Tensor:
        return x[:, list(self.permutations[element])]

    def obstacle(self, form: Form) -> str | None:
        return super().obstacle(form) or needs_colour(form)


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


class Shift(Transformation):
    """Cyclic shifts of a signal: all of them, which is a group, or those within a reach."""

    kind = "signal"
    is_isometry = keeps_range = _takes_bytes = _is_cyclic = True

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
