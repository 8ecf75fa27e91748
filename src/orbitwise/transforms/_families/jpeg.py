"""What saving as a JPEG file loses, for a whole batch at once."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.form import Shape
from orbitwise.transforms._code import TORCHVISION_TO_FLOAT, Call, Destination
from orbitwise.transforms._families.detail import OnPixels
from orbitwise.transforms._family import Family, Stage, Strength

# The quantisation tables of ITU-T T.81, annex K, and the colours of JFIF.
_LUMA_TABLE = (
    16, 11, 10, 16, 24, 40, 51, 61,         12, 12, 14, 19, 26, 58, 60, 55,
    14, 13, 16, 24, 40, 57, 69, 56,         14, 17, 22, 29, 51, 87, 80, 62,
    18, 22, 37, 56, 68, 109, 103, 77,       24, 35, 55, 64, 81, 104, 113, 92,
    49, 64, 78, 87, 103, 121, 120, 101,     72, 92, 95, 98, 112, 100, 103, 99,
)  # fmt: skip
_CHROMA_TABLE = (
    17, 18, 24, 47, 99, 99, 99, 99,         18, 21, 26, 66, 99, 99, 99, 99,
    24, 26, 56, 99, 99, 99, 99, 99,         47, 66, 99, 99, 99, 99, 99, 99,
    *[99] * 32,
)  # fmt: skip
_TO_YCBCR = torch.tensor(
    [[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]]
)
_TIE = 1e-4  # so that the rounding errors of a batch never decide which way a half goes

_KORNIA_JPEG = '''
class RandomJPEG(K.RandomJPEG):
    """RandomJPEG that takes grey images too."""

    def apply_transform(self, x, *args, **options):
        return super().apply_transform(x.expand(-1, 3, -1, -1), *args, **options)[:, : x.shape[1]]
'''


class Jpeg(OnPixels):
    """The parameter is the quality. Colours get half the resolution, as is libjpeg's default."""

    channels, needs_floats, fading = (1, 3), True, 1

    def __init__(self, strength: float) -> None:
        super().__init__(strength)
        self.span = int(strength), 100

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return (100 - (uniform * (101 - self.strength)).floor()).clamp(min=self.strength)

    def in_full(self, x: Tensor, params: Tensor) -> Tensor:
        levels = (255 * x.float()).round_().sub_(128)
        if x.shape[1] == 1:
            levels = _quantised(levels, _LUMA_TABLE, params)
        else:
            height, width = x.shape[-2:]
            luma, chroma = _mixed(_TO_YCBCR, levels).split([1, 2], 1)
            chroma = functional.avg_pool2d(chroma, 2, ceil_mode=True)
            chroma = _quantised(chroma, _CHROMA_TABLE, params)
            chroma = functional.interpolate(chroma, scale_factor=2, mode="bilinear")
            planes = _quantised(luma, _LUMA_TABLE, params), chroma[..., :height, :width]
            levels = _mixed(_TO_YCBCR.inverse(), torch.cat(planes, 1))
        return (levels + (128 + _TIE)).round_().clamp_(0, 255).to(x.dtype).div_(255)

    def to_torchvision(self, code: Destination) -> list[Call]:
        # Through Pillow, as torchvision has deprecated its own codec.
        return [Call("v2.ToPILImage"), Call("v2.JPEG", quality=self.span), *TORCHVISION_TO_FLOAT]

    def to_kornia(self, code: Destination) -> list[Call]:
        quality = tuple(map(float, self.span))
        return [code.helper(_KORNIA_JPEG, jpeg_quality=quality, same_on_batch=False, p=1.0)]

    def to_albumentations(self, code: Destination) -> list[Call]:
        return [Call("A.ImageCompression", compression_type="jpeg", quality_range=self.span, p=1.0)]


def _coarseness(quality: float) -> int:
    """The percentage by which libjpeg scales the tables."""
    return int(5000 // quality if quality < 50 else 200 - 2 * quality)


def _mixed(matrix: Tensor, x: Tensor) -> Tensor:
    return torch.bmm(matrix.to(x).expand(len(x), 3, 3), x.flatten(2)).view(x.shape)


def _quantised(planes: Tensor, table: tuple[int, ...], quality: Tensor) -> Tensor:
    """Each block of 8×8, with its cosine coefficients rounded to multiples of the scaled table."""
    count, channels, height, width = planes.shape
    padded = functional.pad(planes, (0, -width % 8, 0, -height % 8), mode="replicate")
    blocks = padded.reshape(count, -1, 8, padded.shape[3] // 8, 8).transpose(2, 3)
    cosines = _cosines().to(planes)
    steps = _steps(table)[quality.long().clamp(1, 100) - 1].to(planes)
    coefficients = blocks.reshape(count, -1, 64) @ cosines.T
    decoded = coefficients.div_(steps).add_(_TIE).round_().mul_(steps) @ cosines
    whole = decoded.view(blocks.shape).transpose(2, 3).reshape(count, channels, -1, padded.shape[3])
    return whole[..., :height, :width].clamp(-128, 127)


@cache
def _steps(table: tuple[int, ...]) -> Tensor:
    """100×64: the table at each quality."""
    scales = torch.tensor([_coarseness(quality) for quality in range(1, 101)])
    return ((scales[:, None] * torch.tensor(table) + 50) // 100).clamp(1, 255)


@cache
def _cosines() -> Tensor:
    """64×64: the orthonormal cosine transform of a block."""
    places = torch.arange(8, dtype=torch.float64)
    one_axis = torch.cos(places[:, None] * (places + 0.5) * math.pi / 8) / 2
    one_axis[0] /= math.sqrt(2)
    return torch.kron(one_axis, one_axis)


JPEG = Family(
    "jpeg",
    Jpeg,
    lambda step: f"JPEG compression down to quality {step.strength:g}",
    Stage.NOISE,
    Strength("the lowest quality, a whole number", 50, 100, whole=True),
    candidates=(),
    sweep=(84, 75, 60, 40, 25, 16, 10),
    extent=lambda step, shape: _coarseness(step.strength) / 100,
    aliases=("jpg", "imagecompression"),
)
