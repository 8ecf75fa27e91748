"""Erasing a part of the image."""

import math

import torch
from torch import Tensor

from orbitwise._core.form import Shape
from orbitwise.transforms._code import Call, Destination
from orbitwise.transforms._families.base import Photometric
from orbitwise.transforms._family import Family, Habit, Stage, Strength, per_cent

_TORCHVISION = '''
class Cutout(torch.nn.Module):
    """One square with this share of the area. RandomErasing skips one that is too big."""

    def forward(self, image, *targets):
        height, width = image.shape[-2:]
        side = max(1, min(round((self.area * height * width) ** 0.5), height, width))
        top, left = (int(torch.randint(n - side + 1, ())) for n in (height, width))
        image = image.clone()
        image[..., top : top + side, left : left + side] = self.value
        return (image, *targets) if targets else image
'''

_KORNIA = '''
class Cutout(torch.nn.Module):
    """One square with this share of the area, wholly inside each image."""

    def forward(self, images):
        count, _, height, width = images.shape
        side = max(1, min(round((self.area * height * width) ** 0.5), height, width))

        def band(length):
            start = torch.randint(length - side + 1, (count, 1), device=images.device)
            offset = torch.arange(length, device=images.device) - start
            return (offset >= 0) & (offset < side)

        inside = band(height)[:, None, :, None] & band(width)[:, None, None, :]
        return images.masked_fill(inside, self.value)
'''

_ALBUMENTATIONS = '''
class Cutout(A.ImageOnlyTransform):
    """One mid-grey square with this share of the area, in uint8 and float images alike."""

    def get_params_dependent_on_data(self, params, data):
        height, width = params["shape"][:2]
        side = max(1, min(round((self.area * height * width) ** 0.5), height, width))
        top, left = (self.py_random.randint(0, n - side) for n in (height, width))
        return {"top": top, "left": left, "side": side}

    def apply(self, img, top, left, side, **params):
        img = img.copy()
        img[top : top + side, left : left + side] = 128 if img.dtype == "uint8" else 0.5
        return img
'''


class Cutout(Photometric):
    """A grey square wholly inside the image. The parameters are its top row and left column."""

    needs_unit_range = False
    _takes_bytes = needs_floats = True
    randoms = 2

    def side(self, shape: Shape) -> int:
        height, width = shape[-2:]
        return max(1, min(round(math.sqrt(self.strength * height * width)), height, width))

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return (uniform * (torch.tensor(shape[-2:]) - self.side(shape) + 1)).floor()

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        side = self.side(x.shape)
        top, left = params.long().to(x.device)[:, :, None, None, None].unbind(1)
        down = torch.arange(x.shape[2], device=x.device)[:, None] - top
        across = torch.arange(x.shape[3], device=x.device) - left
        inside = ((down >= 0) & (down < side)) & ((across >= 0) & (across < side))
        return x.masked_fill(inside, 128 if x.dtype == torch.uint8 else 0.5)

    def to_torchvision(self, code: Destination) -> list[Call]:
        if code.is_complete:
            area = self.strength, self.strength
            return [Call("v2.RandomErasing", p=1.0, scale=area, ratio=(1, 1), value=0.5)]
        return [code.helper(_TORCHVISION, area=self.strength, value=0.5)]

    def to_kornia(self, code: Destination) -> list[Call]:
        if code.is_complete:
            return [Call("K.RandomErasing", (self.strength,) * 2, (1.0, 1.0), value=0.5, p=1.0)]
        return [code.helper(_KORNIA, area=self.strength, value=0.5)]

    def to_albumentations(self, code: Destination) -> list[Call]:
        if code.is_complete:
            side = (max(1, round(code.size * math.sqrt(self.strength))),) * 2
            return [Call("A.CoarseDropout", (1, 1), side, side, fill=128, p=1.0)]
        return [code.helper(_ALBUMENTATIONS, area=self.strength, p=1.0)]


CUTOUT = Family(
    "cutout",
    Cutout,
    lambda step: f"grey patches over {per_cent(step.strength)} of the area",
    Stage.ERASE,
    Strength("a share of the area", 0.05, 1),
    sweep=(0.05, 0.2),
    habit=Habit.OCCASIONAL,
    aliases=("erasing",),
)
