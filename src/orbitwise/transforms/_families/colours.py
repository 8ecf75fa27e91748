"""Changes of colour and tone, pixel by pixel."""

import itertools

import torch
from torch import Tensor

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.form import Shape, widest_float
from orbitwise.transforms._code import Call, Destination, for_kornia
from orbitwise.transforms._families.base import (
    Assumption,
    KeepsPlaces,
    ListedGroup,
    Options,
    Photometric,
    per_item,
    reach_or_span,
)
from orbitwise.transforms._family import WAY, Family, Habit, Option, Stage, Strength, per_cent

_LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601
_UNCHANGED = {"brightness": 1, "contrast": 1, "saturation": 1, "hue": 0}
NO_JITTER: Options = dict.fromkeys(_UNCHANGED, 0.0)
_ULTRALYTICS_KEYS = {"brightness": "hsv_v", "saturation": "hsv_s", "hue": "hsv_h"}

_TORCHVISION_GAMMA = '''
class RandomGamma(torch.nn.Module):
    """Raise the image to a power drawn from a range."""

    def forward(self, image, *targets):
        gamma = float(torch.empty(()).uniform_(*self.gamma))
        image = tv_tensors.Image(image.clamp(min=0) ** gamma).clamp_(max=1)
        return (image, *targets) if targets else image
'''


def luma(x: Tensor) -> Tensor:
    if x.shape[1] == 1:
        return x
    red, green, blue = x.split(1, dim=1)
    return _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue


def mean_level(x: Tensor) -> Tensor:
    # Summing in float64 keeps the mean independent of how the batch is split.
    levels = luma(x) if x.shape[1] == 3 else x
    return levels.mean((1, 2, 3), keepdim=True, dtype=widest_float(x)).to(x.dtype)


def has_colour(data: Dataset) -> bool:
    return data.form.kind == "image" and bool((data.x != data.x[..., :1, :, :]).any())


class ColourJitter(Photometric):
    """Some parts of what the libraries call ColorJitter.

    One of those shuffles the order of its parts, so exact code has one for each part.
    """

    job = "colour"

    def to_torchvision(self, code: Destination) -> list[Call]:
        if code.is_complete:
            spans = self._all(code).items()
            reach = {part: reach_or_span(span, _UNCHANGED[part]) for part, span in spans}
            return [Call("v2.ColorJitter", **reach)]
        off = dict.fromkeys(_UNCHANGED)
        return [Call("v2.ColorJitter", **off | {part: self.span}) for part in self.parts]

    def to_kornia(self, code: Destination) -> list[Call]:
        if code.is_complete:
            return [Call("K.ColorJitter", **self._all(code), p=1.0)]
        if "hue" in self.parts:
            return [for_kornia("RandomHue", hue=self.span)]
        factors = dict.fromkeys(Jitter.PARTS, (1.0, 1.0)) | self.spans
        return [for_kornia("ColorJitter", 1.0, **factors, hue=0.0, order=(0, 1, 2))]

    def to_albumentations(self, code: Destination) -> list[Call]:
        suffix = "_range" * (code.target == "albumentationsx")
        off = {part: (v if code.is_complete else float(v),) * 2 for part, v in _UNCHANGED.items()}
        each = [self._all(code)] if code.is_complete else [{p: self.span} for p in self.parts]
        named = ({part + suffix: span for part, span in (off | on).items()} for on in each)
        return [Call("A.ColorJitter", **spans, p=1.0) for spans in named]

    def to_timm(self, chance: float) -> Options:
        own: Options = dict.fromkeys(self.parts, self.span if self.way else self.strength)
        # All parts share one ColorJitter, so a step with a chance must have it to itself.
        return own if chance == 1 else {**NO_JITTER, **own, "color_jitter_prob": chance}

    def to_ultralytics(self, size: int, is_classifier: bool) -> Options | None:
        keys = [_ULTRALYTICS_KEYS[part] for part in self.parts if part != "contrast"]
        return dict.fromkeys(keys, self.strength) if keys and not self.way else None

    def _all(self, code: Destination) -> dict[str, tuple[float, float]]:
        if len(self.spans) > 1:
            code.differs("colour steps come in random order")
        return self.spans


class Jitter(ColourJitter):
    """Brightness, contrast, then saturation. Each parameter is its factor less one.

    Only three channels have a saturation. Other numbers of bands count equally in the mean.
    """

    centre, randoms = 1, 3
    PARTS = ("brightness", "contrast", "saturation")

    def __init__(self, strength: float, only: str | None = None, way: str | None = None) -> None:
        super().__init__(strength, way)
        self.parts = self.PARTS if only is None else (only,)

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return super().draw(uniform, shape) * torch.tensor([p in self.parts for p in self.PARTS])

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        brightness, contrast, saturation = per_item(1 + params, x)
        x = (x * brightness).clamp(0, 1)
        mean = mean_level(x)
        x = (mean + contrast * (x - mean)).clamp(0, 1)
        if x.shape[1] != 3:
            return x
        grey = luma(x)
        return (grey + saturation * (x - grey)).clamp(0, 1)

    def in_words(self) -> str:
        parts = "brightness, contrast and saturation" if self.parts[1:] else self.parts[0]
        way = self.by_way("±", "only raised, by up to ", "only lowered, by up to ")
        return f"{parts} {way}{per_cent(self.strength)}"

    def stand_ins(self, size: int) -> list[str]:
        only = "" if self.parts[1:] else f":only={self.parts[0]}"
        return [f"jitter:{self.strength:g}{only}"]


class Hue(ColourJitter):
    """The parameter is a share of a full turn of the HSV hue circle."""

    parts, channels, assumes = ("hue",), (3,), Assumption.COLOUR

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        (turn,) = per_item(params, x)
        red, green, blue = x.split(1, dim=1)
        value = x.amax(1, keepdim=True)
        chroma = value - x.amin(1, keepdim=True)
        divisor = torch.where(chroma > 0, chroma, 1)
        sector = torch.where(
            value == red,
            (green - blue) / divisor,
            torch.where(value == green, (blue - red) / divisor + 2, (red - green) / divisor + 4),
        )
        position = (sector + 6 * turn + x.new_tensor([5, 3, 1])[:, None, None]) % 6
        return value - chroma * torch.minimum(position, 4 - position).clamp(0, 1)

    def in_words(self) -> str:
        way = self.by_way("", ", only from red to yellow", ", only from yellow to red")
        return f"hue shifts of up to {360 * self.strength:.3g}°{way}"

    def stand_ins(self, size: int) -> list[str]:
        return [f"hue:{self.strength:g}"]


class Grey(Photometric):
    """Every channel becomes the luma. There is nothing to draw, so the parameter is unused."""

    channels = (1, 3)

    def __init__(self) -> None:
        super().__init__(0)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        return luma(x).expand_as(x).clone()

    def to_torchvision(self, code: Destination) -> list[Call]:
        return [Call("v2.RandomGrayscale", p=1.0)]

    def to_kornia(self, code: Destination) -> list[Call]:
        return [for_kornia("RandomGrayscale", rgb_weights=None)]

    def to_albumentations(self, code: Destination) -> list[Call]:
        return [Call("A.ToGray", num_output_channels=3, method="weighted_average", p=1.0)]

    def to_timm(self, chance: float) -> Options:
        return {"grayscale_prob": chance}


class Gamma(Photometric):
    """The parameter is the exponent less one."""

    centre, needs_floats = 1, True

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        (exponent,) = per_item(1 + params, x)
        return x.clamp(min=0) ** exponent

    def in_words(self) -> str:
        way = self.by_way("lighter or darker", "only darker", "only lighter")
        return f"{way} midtones (gamma {self.by_way('±', '+', '−')}{per_cent(self.strength)})"

    def to_torchvision(self, code: Destination) -> list[Call]:
        return [code.helper(_TORCHVISION_GAMMA, gamma=self.span)]

    def to_kornia(self, code: Destination) -> list[Call]:
        return [for_kornia("RandomGamma", gamma=self.span, gain=(1.0, 1.0))]

    def to_albumentations(self, code: Destination) -> list[Call]:
        hundredths = tuple(round(100 * end, 10) for end in self.span)
        if hundredths[0] < 1:
            raise Error("its exponents start at 0.01. Use gamma:0.99 at most, or export to kornia.")
        argument = "gamma_range" if code.target == "albumentationsx" else "gamma_limit"
        return [Call("A.RandomGamma", **{argument: hundredths}, p=1.0)]

    def stand_ins(self, size: int) -> list[str]:
        return [f"jitter:{self.strength:.3g}:only=brightness"]


class Invert(KeepsPlaces, ListedGroup):
    kind, order = "image", 2
    commutes = needs_unit_range = True

    def act(self, x: Tensor, element: int) -> Tensor:
        return (255 if x.dtype == torch.uint8 else 1) - x if element else x

    def to_torchvision(self, code: Destination) -> list[Call]:
        return [Call("v2.RandomInvert", p=0.5)]

    def to_kornia(self, code: Destination) -> list[Call]:
        return [for_kornia("RandomInvert", 0.5, max_val=1.0)]

    def to_albumentations(self, code: Destination) -> list[Call]:
        return [Call("A.InvertImg", p=0.5)]


class Channels(KeepsPlaces, ListedGroup):
    kind, channels, assumes = "image", (3,), Assumption.COLOUR
    commutes = True
    permutations = tuple(itertools.permutations(range(3)))
    order = len(permutations)

    def act(self, x: Tensor, element: int) -> Tensor:
        return x[:, list(self.permutations[element])]

    def to_torchvision(self, code: Destination) -> list[Call]:
        return [Call("v2.RandomChannelPermutation")]

    def to_kornia(self, code: Destination) -> list[Call]:
        return [for_kornia("RandomChannelShuffle")]

    def to_albumentations(self, code: Destination) -> list[Call]:
        return [Call("A.ChannelShuffle", p=1.0)]


JITTER = Family(
    "jitter",
    Jitter,
    Jitter.in_words,
    Stage.COLOUR,
    Strength("a change of factor", 0.25, 1),
    {"only": Option(Jitter.PARTS), **WAY},
    sweep=(0.1, 0.25, 0.5, 0.8),
    habit=Habit.OCCASIONAL,
    aliases=("colorjitter", *Jitter.PARTS),
)
HUE = Family(
    "hue",
    Hue,
    Hue.in_words,
    Stage.COLOUR,
    Strength("a share of the hue circle", 0.1, 0.5),
    WAY,
    sweep=(0.03, 0.1, 0.3),
    suits=has_colour,
)
GREY = Family(
    "grey",
    Grey,
    "greyscale",
    Stage.COLOUR,
    tried_with={"p": 0.2},
    suits=has_colour,
    aliases=("gray", "grayscale", "greyscale", "togray"),
)
GAMMA = Family(
    "gamma",
    Gamma,
    Gamma.in_words,
    Stage.COLOUR,
    Strength("a change of exponent", 0.3, 1, open=True),
    WAY,
    sweep=(0.15, 0.3, 0.6, 0.8),
    is_rare=True,
)
INVERT = Family("invert", Invert, "light and dark swapped", Stage.SYMMETRY, is_rare=True)
CHANNELS = Family(
    "channels", Channels, "shuffled colour channels", Stage.SYMMETRY, suits=has_colour, is_rare=True
)
