"""What the families' transformations are built on."""

import enum
from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar

import torch
from torch import Tensor

from orbitwise._core.form import Form, Shape
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._code import Call, Destination

Options = dict[str, object]
Choice = TypeVar("Choice")


class Assumption(enum.Enum):
    """What exact code takes for granted about the images, as its comment says it."""

    SIDE = "Pixel strengths, on both axes, suit a side of {side}. Resize first."
    SQUARE = "Quarter turns need square images."
    NO_TARGETS = "The stock recipe is for images without masks or boxes."
    COLOUR = "The images must have 3 colour channels."


class Exportable(Transformation):
    """A transformation that can say how other libraries make it.

    A ``to_`` method returns None where the library has no such step, or raises an ``Error`` that
    gives the cause and the way out. None of them imports the library.
    """

    span: tuple[float, float] = (0, 0)
    """The range that it draws from, in the libraries' units; (0, 0) if it has no strength."""
    moves_pixels = True
    translates = False  # it only shifts the item, which convolutions learn to ignore at no cost
    needs_unit_range = False  # it would clip other values
    channels: tuple[int, ...] = ()
    """The numbers of channels that it can act on; any, if empty."""
    assumes: Assumption | None = None
    needs_floats = False  # torchvision cannot do it to a Pillow image
    sets_size = False  # in complete code it takes the place of resizing
    job: str | None = None
    """Complete code makes neighbours with the same job in one call, if they share no part."""
    parts: tuple[str, ...] = ()
    """The arguments of that call which get its span."""
    fused: tuple["Exportable", ...] = ()
    """The neighbours that its call makes too."""

    @property
    def spans(self) -> dict[str, tuple[float, float]]:
        return {part: step.span for step in (self, *self.fused) for part in step.parts}

    def obstacle(self, form: Form) -> str | None:
        if found := super().obstacle(form):
            return found
        if self.needs_unit_range and not form.unit_range:
            return "needs pixels from 0 to 1 or 0 to 255, and these lie outside (standardised?)"
        if self.channels and form.shape[0] not in self.channels:
            return f"needs 3 colour channels, and the images have {form.shape[0]}"
        return None

    def at_size(self, analysed: int, size: int) -> "Exportable":
        """With its lengths, which suit a side of ``analysed``, in pixels of a side of ``size``."""
        return self

    def to_torchvision(self, code: Destination) -> list[Call] | None:
        return None

    def to_kornia(self, code: Destination) -> list[Call] | None:
        return None

    def to_albumentations(self, code: Destination) -> list[Call] | None:
        return None

    def to_timm(self, chance: float) -> Options | None:
        """Arguments of ``timm.data.create_transform``."""
        return None

    def to_ultralytics(self, size: int, is_classifier: bool) -> Options | None:
        """Keys of a training configuration."""
        return None

    def stand_ins(self, size: int) -> list[str]:
        """Specs with a like effect, the nearest first, for a library that lacks it."""
        return []


class KeepsPlaces(Exportable):
    """It changes values, and moves none."""

    moves_pixels = False

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        return []


class ListedGroup(Exportable):
    """A group whose parameter is the number of one of its elements."""

    is_group = is_isometry = keeps_range = _takes_bytes = True
    order: int
    commutes = False  # with every other group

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


class Ranged(Exportable):
    """It draws evenly, up to its strength either way, or only ``way``, which is up or down.

    The libraries count from ``centre``.
    """

    kind: str | None = "image"
    keeps_range = True
    centre = 0

    def __init__(self, strength: float, way: str | None = None) -> None:
        self.strength, self.way = strength, way
        below, above = strength * (way != "up"), strength * (way != "down")
        self.span = self.centre - below, self.centre + above

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return self.by_way(2 * uniform - 1, uniform, -uniform) * self.strength

    def by_way(self, either: Choice, up: Choice, down: Choice) -> Choice:
        return either if self.way is None else up if self.way == "up" else down


class Photometric(KeepsPlaces, Ranged):
    needs_unit_range = True


def reach_or_span(span: tuple[float, float], centre: float = 0) -> float | tuple[float, float]:
    """As people write a range for a library: by one number, if it reaches as far either way."""
    return span if centre in span else span[1] - centre


def index_grid(count: int) -> Tensor:
    return torch.arange(count, dtype=torch.float64)[:, None]


def signed_steps(most: int) -> Tensor:
    """0, 1, −1, 2, −2, … up to ±most."""
    order = torch.arange(2 * most + 1, dtype=torch.float64)
    return ((order + 1) // 2) * torch.where(order % 2 == 1, 1.0, -1.0) + 0.0


def whole_pixels(strength: float, side: int) -> int:
    """A strength in pixels; below 1 it is a share of the side."""
    return int(strength) if strength >= 1 else max(1, round(strength * side))


def per_item(params: Tensor, x: Tensor) -> tuple[Tensor, ...]:
    """Each parameter column, shaped to broadcast over the images."""
    return params.to(x)[:, :, None, None, None].unbind(1)
