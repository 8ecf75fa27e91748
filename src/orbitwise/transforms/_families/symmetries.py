"""Flips and quarter turns, which lose nothing; and doing nothing at all."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from orbitwise._core.form import Form, Shape
from orbitwise._core.targets.motion import about_centre
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._code import Call, Destination, ForEach, Name, for_kornia
from orbitwise.transforms._families.base import Assumption, KeepsPlaces, ListedGroup, Options
from orbitwise.transforms._family import RELABEL, Family, Habit, Stage

Pose = tuple[bool, int]
"""A mirror or none, then quarter turns."""

_TURNS = tuple((False, turns) for turns in range(4))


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


class Flip(Dihedral):
    def __init__(self, axis: str) -> None:
        """``axis`` is "Horizontal" or "Vertical", as in the libraries' names."""
        self.axis, self.is_horizontal = axis, axis == "Horizontal"
        super().__init__([(False, 0), (True, 0 if self.is_horizontal else 2)])

    def to_torchvision(self, code: Destination) -> list[Call]:
        return [Call(f"v2.Random{self.axis}Flip", p=0.5)]

    def to_kornia(self, code: Destination) -> list[Call]:
        return [for_kornia(f"Random{self.axis}Flip", p=0.5)]

    def to_albumentations(self, code: Destination) -> list[Call]:
        return [Call(f"A.{self.axis}Flip", p=0.5)]

    def to_timm(self, chance: float) -> Options:
        return {"hflip" if self.is_horizontal else "vflip": 0.5}

    def to_ultralytics(self, size: int, is_classifier: bool) -> Options:
        return {"fliplr" if self.is_horizontal else "flipud": 0.5}


class Turns(Dihedral):
    """Half turns, or quarter turns."""

    def __init__(self, order: int) -> None:
        super().__init__(_TURNS[:: 4 // order])
        self.assumes = Assumption.SQUARE if order == 4 else None

    def to_torchvision(self, code: Destination) -> list[Call]:
        flips = [Call("v2.RandomHorizontalFlip", p=1.0), Call("v2.RandomVerticalFlip", p=1.0)]
        half = Call("v2.RandomApply", flips, p=0.5)
        if self.order == 2:
            return [half]
        if code.is_complete:
            turn = Call("v2.RandomRotation", Name("(90 * k, 90 * k)"))
            return [Call("v2.RandomChoice", ForEach(turn, range(4)))]
        exact = {"interpolation": Name("v2.InterpolationMode.NEAREST"), "expand": True}
        quarter = Call("v2.RandomRotation", degrees=(90, 90), **exact, center=None, fill=None)
        return [Call("v2.RandomApply", [quarter], p=0.5), half]

    def to_kornia(self, code: Destination) -> list[Call]:
        # Two coins are uniform however a release rounds a drawn number of turns.
        exact = {"resample": "nearest", "align_corners": True}
        half = for_kornia("RandomRotation", 0.5, degrees=(180.0, 180.0), **exact)
        quarter = for_kornia("RandomRotation90", 0.5, times=(1, 1), **exact)
        return [half] if self.order == 2 else [quarter, half]

    def to_albumentations(self, code: Destination) -> list[Call]:
        if self.order == 4:
            return [Call("A.RandomRotate90", p=1.0)]
        flips = [Call("A.HorizontalFlip", p=1.0), Call("A.VerticalFlip", p=1.0)]
        return [Call("A.Sequential", flips, p=0.5)]

    def stand_ins(self, size: int) -> list[str]:
        return ["hflip+vflip"]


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


def independent_factors(steps: Sequence[Transformation]) -> list[Family]:
    """Families that, drawn one after another, reach each of the steps' poses in just one way."""
    reached = poses(steps)
    if len(reached) == 2:
        return [HFLIP if (True, 0) in reached else VFLIP if (True, 2) in reached else ROT180]
    turns = [ROT90] if (False, 1) in reached else [VFLIP] if (True, 2) in reached else []
    return [HFLIP, *turns] if (True, 0) in reached else turns


_symmetry = partial(Family, stage=Stage.SYMMETRY)
NONE = _symmetry("none", Identity, "no augmentation", aliases=("identity",))
HFLIP = _symmetry(
    "hflip",
    partial(Flip, "Horizontal"),
    "left-right flips",
    options=RELABEL,
    habit=Habit.ALWAYS,
    aliases=("flip", "mirror", "horizontalflip"),
)
VFLIP = _symmetry(
    "vflip", partial(Flip, "Vertical"), "up-down flips", options=RELABEL, aliases=("verticalflip",)
)
ROT180 = _symmetry("rot180", partial(Turns, 2), "half turns", options=RELABEL, is_rare=True)
ROT90 = _symmetry("rot90", partial(Turns, 4), "quarter turns")
D4 = _symmetry(
    "d4",
    partial(Dihedral, [*_TURNS, *((True, turns) for turns in range(4))]),
    "flips and quarter turns",
    subgroups=("rot90", "hflip", "vflip"),
)
