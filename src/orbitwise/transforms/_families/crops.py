"""Crops: a shift by padding and cutting, and a box that is enlarged to the image's size."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor
from torch.nn import functional

from orbitwise._core.errors import Error
from orbitwise._core.form import Form, Shape
from orbitwise._core.targets.motion import affine
from orbitwise.transforms._code import Call, Destination, Name
from orbitwise.transforms._families.base import (
    Assumption,
    Exportable,
    Options,
    Ranged,
    signed_steps,
    whole_pixels,
)
from orbitwise.transforms._families.warps import (
    FILL,
    TORCHVISION_PAD,
    albumentations_affine,
    crop_that_keeps,
    resample,
    torchvision_fill,
)
from orbitwise.transforms._family import (
    Family,
    Habit,
    Stage,
    Strength,
    Strengths,
    length_in_words,
    per_cent,
)

_TRIES = 10
_WIDEST = 4 / 3  # the aspect ratio of a resized crop, either way round

_TORCHVISION_PAD_CROP = '''
class PadCrop(torch.nn.Module):
    """RandomCrop to the size that the image came in."""

    def forward(self, image, *targets):
        pad = Pad(self.pixels, padding_mode=self.padding_mode)
        return v2.Compose([pad, v2.RandomCrop(v2.functional.get_size(image))])(image, *targets)
'''

_KORNIA_PAD_CROP = '''
class PadCrop(torch.nn.Module):
    """RandomCrop to the size that the images came in."""

    def forward(self, images):
        crop = K.RandomCrop(
            size=tuple(images.shape[-2:]),
            padding=self.pixels,
            padding_mode=self.padding_mode,
            fill=0,
            cropping_mode="slice",
            same_on_batch=False,
            p=1.0,
        )
        return crop(images)
'''

_TORCHVISION_RESIZED = '''
class ResizedCrop(torch.nn.Module):
    """RandomResizedCrop to the size that the image came in."""

    def forward(self, image, *targets):
        crop = v2.RandomResizedCrop(
            size=v2.functional.get_size(image),
            scale=self.scale,
            ratio=(3 / 4, 4 / 3),
            interpolation=v2.InterpolationMode.BILINEAR,
            antialias=True,
        )
        return crop(image, *targets)
'''

_KORNIA_RESIZED = '''
class ResizedCrop(torch.nn.Module):
    """RandomResizedCrop to the size that the images came in."""

    def forward(self, images):
        crop = K.RandomResizedCrop(
            size=tuple(images.shape[-2:]),
            scale=self.scale,
            ratio=(3 / 4, 4 / 3),
            resample="bilinear",
            align_corners=False,
            cropping_mode="slice",
            same_on_batch=False,
            p=1.0,
        )
        return crop(images)
'''

_ALBUMENTATIONS_RESIZED = '''
class ResizedCrop(A.RandomResizedCrop):
    """RandomResizedCrop to the size that the image came in."""

    def __init__(self, scale, p):
        super().__init__((1, 1), scale, (3 / 4, 4 / 3), interpolation=cv2.INTER_LINEAR, p=p)

    def get_params_dependent_on_data(self, params, data):
        self.size = tuple(params["shape"][:2])
        return super().get_params_dependent_on_data(params, data)
'''


class Crop(Ranged):
    """Pad and crop. The parameters are the picture's shift down and to the right, in pixels."""

    translates = _takes_bytes = True
    assumes = Assumption.SIDE
    randoms = 2

    def __init__(self, strength: float, fill: str = "edge") -> None:
        super().__init__(strength)
        self.fill, self.mode = fill, "replicate" if fill == "edge" else "constant"

    def reach(self, shape: Shape) -> tuple[int, int]:
        return whole_pixels(self.strength, shape[-2]), whole_pixels(self.strength, shape[-1])

    def grid(self, shape: Shape) -> Tensor:
        down, right = self.reach(shape)
        return torch.cartesian_prod(signed_steps(down), signed_steps(right))

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        reach = torch.tensor(self.reach(shape))
        return (uniform * (2 * reach + 1)).floor() - reach

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        height, width = x.shape[-2:]
        down, right = self.reach(x.shape)
        windows = self._padded(x).unfold(2, height, 1).unfold(3, width, 1)
        shift = params.long().to(x.device)
        items = torch.arange(x.shape[0], device=x.device)
        return windows[items, :, down - shift[:, 0], right - shift[:, 1]]

    def obstacle(self, form: Form) -> str | None:
        if found := super().obstacle(form):
            return found
        side = min(form.shape[1:])
        if self.strength >= side:
            return f"would shift images of {side} pixels out of sight (below 1 is a share)"
        return None

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        return [affine(1, 0, params[:, 1], 0, 1, params[:, 0])]

    def _padded(self, x: Tensor) -> Tensor:
        down, right = self.reach(x.shape)
        return functional.pad(x, (right, right, down, down), mode=self.mode)

    def _fill(self, out: Tensor, x: Tensor, parameters: Iterable[Tensor]) -> bool:
        """Pad once, and cut each sideways shift once. A crop is then one run of memory a plane."""
        (down, right), (height, width) = self.reach(x.shape), x.shape[-2:]
        strips = self._padded(x).unfold(3, width, 1).permute(0, 3, 1, 2, 4).contiguous()
        windows = sliding_window_view(strips.flatten(3).numpy(), height * width, axis=3)
        items, planes = np.arange(len(x)), out.flatten(3).numpy()
        for view, params in enumerate(parameters):
            rows, columns = params.long().numpy().T
            planes[:, view] = windows[items, right - columns, :, (down - rows) * width]
        return True

    def _count(self, shape: Shape) -> int:
        return math.prod(2 * reach + 1 for reach in self.reach(shape))

    def at_size(self, analysed: int, size: int) -> "Crop":
        if self.strength < 1:
            return Crop(whole_pixels(self.strength, size), self.fill)
        if size != analysed and self.strength >= analysed:
            raise Error(
                f"Cannot rescale {self.spec!r} to size {size}: it counts pixels of a side of "
                f"{analysed}, and shifts that out of sight. Give a share, as in crop:0.125."
            )
        return Crop(max(1, round(self.strength * size / analysed)), self.fill)

    def to_torchvision(self, code: Destination) -> list[Call]:
        if not code.is_square:
            code.helper(TORCHVISION_PAD)
            mode = "edge" if self.fill == "edge" else "constant"
            return [code.helper(_TORCHVISION_PAD_CROP, pixels=self.strength, padding_mode=mode)]
        is_edge = self.fill == "edge" and not code.targets.has_places
        fill = {"padding_mode": "edge"} if is_edge else torchvision_fill(code, self.fill)
        return [Call("v2.RandomCrop", code.size, padding=self.strength, **fill)]

    def to_kornia(self, code: Destination) -> list[Call]:
        if not code.is_square:
            return [code.helper(_KORNIA_PAD_CROP, pixels=self.strength, padding_mode=self.mode)]
        size = code.size, code.size
        return [Call("K.RandomCrop", size, padding=self.strength, padding_mode=self.mode)]

    def to_albumentations(self, code: Destination) -> list[Call]:
        interp = "bilinear" if code.is_complete else "nearest"  # alike, for whole pixels
        shift: Options = {"translate_px": {"x": self.span, "y": self.span}}
        return [albumentations_affine(code, interp, self.fill, shift)]

    def to_ultralytics(self, size: int, is_classifier: bool) -> Options | None:
        return None if is_classifier else {"translate": self.strength / size}

    def stand_ins(self, size: int) -> list[str]:
        return [crop_that_keeps(1 - self.strength / size)]


class ResizedCrop(Exportable):
    """A box, enlarged to the image's size. The parameters are its top, left, height and width.

    As in torchvision, it is the first of ten tries that fits, or else the middle of the image.
    """

    kind = "image"
    keeps_range = sets_size = True
    randoms = 2 * _TRIES + 2

    def __init__(self, strength: float) -> None:
        self.strength, self.span = strength, (strength, 1.0)

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        height, width = shape[-2:]
        whole = uniform.new_tensor([height, width])
        shares, ratios, place = uniform.split([_TRIES, _TRIES, 2], dim=1)
        area = height * width * (self.strength + (1 - self.strength) * shares)
        aspect = _WIDEST ** (2 * ratios - 1)
        tries = torch.stack((area / aspect, area * aspect), dim=2).sqrt().round()
        fits = ((tries > 0) & (tries <= whole)).all(2)
        size = tries[torch.arange(len(tries)), fits.byte().argmax(1)]
        fitted = torch.cat(((place * (whole - size + 1)).floor(), size), dim=1)
        largest = torch.minimum(whole, (whole.flip(0) * _WIDEST).round())
        middle = torch.cat(((whole - largest) // 2, largest))
        return torch.where(fits.any(1, keepdim=True), fitted, middle)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        exact = x if x.dtype == torch.float64 else x.float()
        top, left, height, width = params[:, :, None].unbind(1)
        down = _sources(top, height, x.shape[-2]).to(exact)[:, :, None]
        across = _sources(left, width, x.shape[-1]).to(exact)[:, None]
        places = torch.stack(torch.broadcast_tensors(across, down), dim=-1)
        return resample(exact, places, "bilinear", "edge").to(x.dtype)

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        top, left, height, width = params.T
        down, across = shape[-2] / height, shape[-1] / width
        return [affine(across, 0, -left * across, 0, down, -top * down)]

    def to_torchvision(self, code: Destination) -> list[Call]:
        if code.is_square:
            return [Call("v2.RandomResizedCrop", code.size, scale=self.span)]
        return [code.helper(_TORCHVISION_RESIZED, scale=self.span)]

    def to_kornia(self, code: Destination) -> list[Call]:
        if code.is_square:
            return [Call("K.RandomResizedCrop", (code.size,) * 2, scale=self.span, p=1.0)]
        return [code.helper(_KORNIA_RESIZED, scale=self.span)]

    def to_albumentations(self, code: Destination) -> list[Call]:
        if code.is_square:
            size, area = (code.size,) * 2, Name("cv2.INTER_AREA")
            return [Call("A.RandomResizedCrop", size, self.span, interpolation=area, p=1.0)]
        return [code.helper(_ALBUMENTATIONS_RESIZED, scale=self.span, p=1.0)]

    def to_timm(self, chance: float) -> Options | None:
        return {"scale": self.span, "ratio": (0.75, 1.3333)} if chance == 1 else None

    def to_ultralytics(self, size: int, is_classifier: bool) -> Options | None:
        return {"scale": 1 - self.strength} if is_classifier else None

    def stand_ins(self, size: int) -> list[str]:
        return [f"scale:{min(self.strength**-0.5 - 1, 0.9):.2g}"]


def _sources(start: Tensor, length: Tensor, side: int) -> Tensor:
    """Where each pixel comes from, from −1 to 1. Nothing outside the box is blended in."""
    centres = (torch.arange(side).to(start) + 0.5) * length / side
    return (start + torch.minimum(centres.clamp(min=0.5), length - 0.5)) * (2 / side) - 1


def _of_the_side(*shares: float) -> Strengths:
    return lambda data: [max(1, round(share * min(data.form.shape[1:]))) for share in shares]


CROP = Family(
    "crop",
    Crop,
    lambda step: f"shifts of up to {length_in_words(step.strength, 'pixel', 'side')}",
    Stage.CROP,
    Strength("a whole number of pixels", 4, 100_000, whole_from_one=True),
    FILL,
    candidates=_of_the_side(1 / 8),
    sweep=_of_the_side(1 / 16, 1 / 8, 1 / 4),
    extent=lambda step, shape: max(step.reach(shape)),
    as_share={},
    habit=Habit.ALWAYS,
    aliases=("translate",),
)
RESIZED_CROP = Family(
    "resized-crop",
    ResizedCrop,
    lambda step: f"crops that keep at least {per_cent(step.strength)} of the area",
    Stage.CROP,
    Strength("the least share of the area", 0.35, 1),
    sweep=(0.7, 0.35, 0.08),
    extent=lambda step, shape: 1 - step.strength,
)
