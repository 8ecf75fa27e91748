"""Fine detail that a camera adds or loses: by sharpening, by moving, or by having few pixels."""

import math
from abc import abstractmethod

import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.form import Shape
from orbitwise.transforms._families.base import Photometric, per_item
from orbitwise.transforms._families.camera import UNIT, Blur, Smear
from orbitwise.transforms._families.formulas import Formula, Ranges
from orbitwise.transforms._family import Family, Stage, Strength, per_cent

_SHARPEN_IN_TORCH = '''
class RandomUnsharpMask(Drawn):
    """Add a multiple of what a Gaussian blur of one pixel takes away."""

    def change(self, x, amount):
        bell = torch.softmax(-0.5 * torch.arange(-3, 4).to(x) ** 2, 0)
        kernel = bell.outer(bell).expand(x.shape[1], 1, 7, 7)
        padded = torch.nn.functional.pad(x, (3,) * 4, mode="replicate")
        return x + amount * (x - torch.conv2d(padded, kernel, groups=x.shape[1]))
'''

_SHARPEN_IN_NUMPY = '''
class RandomUnsharpMask(Drawn):
    """Add a multiple of what a Gaussian blur of one pixel takes away."""

    def change(self, x, amount):
        blurred = cv2.GaussianBlur(x, (7, 7), 1, borderType=cv2.BORDER_REPLICATE)
        return x + amount * (x - blurred.reshape(x.shape))
'''

_MOTION_IN_TORCH = '''
class RandomMotionBlur(Drawn):
    """Average along a line of this length and angle."""

    def change(self, x, length, angle):
        radius = int(self.ranges[0][1] / 2) + 1
        along = length * (torch.arange(4 * radius).to(x) + 0.5 - 2 * radius) / (4 * radius)
        pixels = torch.arange(-radius, radius + 1).to(x)[:, None]
        down = (1 - (pixels + along * angle.deg2rad().sin()).abs()).relu()
        across = (1 - (pixels - along * angle.deg2rad().cos()).abs()).relu()
        padded = torch.nn.functional.pad(x, (radius,) * 4, mode="replicate").transpose(0, 1)
        return torch.conv2d(padded, down @ across.mT / (4 * radius), groups=len(x)).transpose(0, 1)
'''

_MOTION_IN_NUMPY = '''
class RandomMotionBlur(Drawn):
    """Average along a line of this length and angle."""

    def change(self, x, length, angle):
        radius = int(self.ranges[0][1] / 2) + 1
        along = length * (np.arange(4 * radius) + 0.5 - 2 * radius) / (4 * radius)
        pixels = np.arange(-radius, radius + 1)[:, None]
        down = (1 - abs(pixels + along * np.sin(np.radians(angle)))).clip(min=0)
        across = (1 - abs(pixels - along * np.cos(np.radians(angle)))).clip(min=0)
        return cv2.filter2D(x, -1, down @ across.T / (4 * radius), borderType=cv2.BORDER_REPLICATE)
'''

_LOW_RESOLUTION_IN_TORCH = '''
class RandomLowResolution(Drawn):
    """Shrink by a factor, averaging over each new pixel, and enlarge again."""

    def change(self, x, factors):
        pairs, size = zip(x, factors.flatten().tolist()), x.shape[2:]
        small = (self.means(x, 2, f) @ image @ self.means(x, 3, f).T for image, f in pairs)
        enlarge = torch.nn.functional.interpolate
        return torch.cat([enlarge(image[None], size, mode="bilinear") for image in small])

    def means(self, x, axis, factor):
        side = x.shape[axis]
        edges = torch.linspace(0, side, max(1, round(side / factor)) + 1).to(x)
        return (edges[:, None] - torch.arange(side).to(x)).clamp(0, 1).diff(dim=0) / edges[1]
'''

_LOW_RESOLUTION_IN_NUMPY = '''
class RandomLowResolution(Drawn):
    """Shrink by a factor, averaging over each new pixel, and enlarge again."""

    def change(self, x, factor):
        size = x.shape[1::-1]
        small = [max(1, round(side / factor)) for side in size]
        return cv2.resize(cv2.resize(x, small, interpolation=cv2.INTER_AREA), size)
'''


class OnPixels(Photometric):
    """It acts on single pixels of the size that training uses, whatever that is."""

    fading = 2
    """In an image that is then shrunk, what it does is divided by this power of the zoom."""
    weight = 1.0
    """How much of it is applied. Below 1 it stands in for the step in such an image."""

    @abstractmethod
    def in_full(self, x: Tensor, params: Tensor) -> Tensor: ...

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        changed = self.in_full(x, params)
        return changed if self.weight == 1 else x.lerp(changed, self.weight)


class Sharpen(OnPixels, Formula):
    """An unsharp mask with a σ of one pixel. The parameter is its amount."""

    in_torch, in_numpy = _SHARPEN_IN_TORCH, _SHARPEN_IN_NUMPY

    def __init__(self, strength: float) -> None:
        super().__init__(strength, "up")

    def in_full(self, x: Tensor, params: Tensor) -> Tensor:
        (amount,) = per_item(params, x)
        return x.lerp(Blur(1).apply(x, params.new_ones(1, 1)), -amount).clamp_(0, 1)


class LowResolution(OnPixels, Formula):
    """The parameter is the factor by which each side shrinks, to the nearest whole pixel."""

    needs_unit_range = False
    in_torch, in_numpy = _LOW_RESOLUTION_IN_TORCH, _LOW_RESOLUTION_IN_NUMPY

    def __init__(self, strength: float) -> None:
        super().__init__(strength)
        self.span = 1.0, strength

    def in_full(self, x: Tensor, params: Tensor) -> Tensor:
        height, width = size = x.shape[-2:]
        sizes = (params.new_tensor(size) / params).round().clamp(min=1).long()
        present, which = sizes.unique(dim=0, return_inverse=True)
        result = torch.empty_like(x)
        for number, (rows, columns) in enumerate(present.tolist()):
            items = (which == number).nonzero()[:, 0].to(x.device)
            small = _means(height, rows).to(x) @ (x[items] @ _means(width, columns).to(x).T)
            result[items] = functional.interpolate(small, size, mode="bilinear")
        return result


def _means(side: int, fewer: int) -> Tensor:
    """fewer×side: the share that each pixel has in each of the larger ones."""
    edges = torch.linspace(0, side, fewer + 1, dtype=torch.float64)
    return (edges[:, None] - torch.arange(side)).clamp(0, 1).diff(dim=0) * (fewer / side)


class MotionBlur(Formula, Smear):
    """The mean along a line through each pixel, with edge values beyond the border.

    The parameters are the line's length in pixels, and its counter-clockwise angle in degrees.
    """

    randoms, noun = 2, "motion blur"
    in_torch, in_numpy = _MOTION_IN_TORCH, _MOTION_IN_NUMPY

    def ranges(self, shape: Shape) -> Ranges:
        return (0.0, self.widest(shape)), (0.0, 180.0)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        radius = math.floor(self.widest(x.shape) / 2) + 1
        points = 4 * radius  # at least two for each pixel of the line
        length, angle = params[:, :, None, None, None].unbind(1)
        along = length * (torch.arange(points).to(params) + 0.5 - points / 2) / points
        pixels = torch.arange(-radius, radius + 1)[:, None]
        down = (1 - (pixels + along * angle.deg2rad().sin()).abs()).relu()
        across = (1 - (pixels - along * angle.deg2rad().cos()).abs()).relu()
        # By Fourier transform, so that a long line costs no more than a short one.
        exact = x if x.dtype == torch.float64 else x.float()
        padded = functional.pad(exact, (radius,) * 4, mode="replicate")
        size = [-(-side // 8) * 8 for side in padded.shape[-2:]]
        kernel = torch.fft.rfft2((down @ across.mT / points).to(exact), size)
        blurred: Tensor = torch.fft.irfft2(torch.fft.rfft2(padded, size) * kernel, size)
        return blurred.narrow(2, 2 * radius, x.shape[2]).narrow(3, 2 * radius, x.shape[3]).to(x)


SHARPEN = Family(
    "sharpen",
    Sharpen,
    lambda step: f"sharpening by up to {per_cent(step.strength)}",
    Stage.BLUR,
    Strength("the amount of an unsharp mask", 1, 9),
    candidates=(),
    sweep=(0.4, 0.64, 1, 1.6, 2.5, 4),
    aliases=("unsharpmask", "adjustsharpness"),
)
MOTION_BLUR = Family(
    "motion-blur",
    MotionBlur,
    MotionBlur.in_words,
    Stage.BLUR,
    Strength("a length in pixels", 5, 200),
    UNIT,
    candidates=(),
    sweep=(1.5, 2.4, 3.75, 6, 9, 14),
    extent=MotionBlur.widest,
    as_share={"unit": "side"},
)
LOW_RESOLUTION = Family(
    "low-resolution",
    LowResolution,
    lambda step: f"resolution up to {step.strength:.3g} times lower",
    Stage.BLUR,
    Strength("a factor", 2, 64, above=1),
    candidates=(),
    sweep=(1.25, 1.6, 2, 3, 4, 6),
    aliases=("downscale",),
)
