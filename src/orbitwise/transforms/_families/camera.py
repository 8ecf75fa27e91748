"""What a lens and a sensor do to an image."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import Error
from orbitwise._core.form import Shape, to_float
from orbitwise.transforms._code import Call, Destination, for_kornia
from orbitwise.transforms._families.base import Assumption, Photometric, per_item
from orbitwise.transforms._families.warps import TORCHVISION_PAD
from orbitwise.transforms._family import Family, Option, Stage, Strength, per_cent

_LARGE_SIDE = 192  # from here on, pipelines blur by several pixels
_LEAST_SIGMA = 0.001  # libraries refuse 0, and this leaves every pixel as it is

UNIT = {"unit": Option(("pixel", "side"), tied=True)}

_ALBUMENTATIONS_BLUR = '''
class EdgeBlur(A.ImageOnlyTransform):
    """Gaussian blur that repeats the border, where GaussianBlur mirrors it."""

    def get_params_dependent_on_data(self, params, data):
        sigma = self.py_random.uniform(*self.sigma_range)
        return {"sigma": sigma}

    def apply(self, img, sigma, **params):
        kernel = (self.kernel_size, self.kernel_size)
        blurred = cv2.GaussianBlur(img, kernel, sigma, borderType=cv2.BORDER_REPLICATE)
        return blurred.reshape(img.shape)
'''


class Smear(Photometric):
    """A blur whose strength is a length: in pixels, or a share of the shorter side."""

    needs_unit_range, assumes = False, Assumption.SIDE
    noun: str

    def __init__(self, strength: float, unit: str = "pixel") -> None:
        super().__init__(strength)
        self.unit, self.span = unit, (min(_LEAST_SIGMA, strength), strength)

    def widest(self, shape: Shape) -> float:
        """The strength, in pixels."""
        return min(self.strength, 1) * min(shape[-2:]) if self.unit == "side" else self.strength

    def in_words(self) -> str:
        if self.unit == "side":
            return f"{self.noun} of up to {per_cent(self.strength)} of the side"
        return f"{self.noun} of up to {self.strength:.3g} pixel{'s' * (self.strength != 1)}"

    def at_size(self, analysed: int, size: int) -> "Smear":
        zoom = 1 if self.unit == "side" else size / analysed
        return type(self)(self.widest((size, size)) * zoom)


class Blur(Smear):
    """Gaussian blur, with edge values beyond the border. The parameter is σ in pixels."""

    noun = "blur"

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return uniform * self.widest(shape)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        radius = math.ceil(3 * self.widest(x.shape))
        offsets = torch.arange(-radius, radius + 1, dtype=torch.float64)
        kernels = torch.softmax(-0.5 * (offsets / params.clamp(min=1e-6)) ** 2, dim=1)
        weights = per_item(kernels, x)
        blurred = functional.pad(x, (radius,) * 4, mode="replicate")
        for axis in (2, 3):
            padded, length = blurred, x.shape[axis]
            blurred = weights[0] * padded.narrow(axis, 0, length)
            for tap in range(1, len(weights)):
                blurred += weights[tap] * padded.narrow(axis, tap, length)
        return blurred

    @property
    def _kernel_size(self) -> int:
        return 2 * math.ceil(3 * self.strength) + 1

    def to_torchvision(self, code: Destination) -> list[Call]:
        if code.is_complete:
            code.differs("blur mirrors the border")
            return [Call("v2.GaussianBlur", self._kernel_size, sigma=self.span)]
        return [
            code.helper(TORCHVISION_PAD, padding=self._kernel_size // 2, padding_mode="edge"),
            Call("v2.GaussianBlur", kernel_size=self._kernel_size, sigma=self.span),
            Call("v2.Pad", padding=-(self._kernel_size // 2), padding_mode="constant"),
        ]

    def to_kornia(self, code: Destination) -> list[Call]:
        blur = partial(for_kornia, "RandomGaussianBlur", kernel_size=(self._kernel_size,) * 2)
        return [blur(sigma=self.span, border_type="replicate", separable=True)]

    def to_albumentations(self, code: Destination) -> list[Call]:
        kernel = {"sigma_range": self.span, "kernel_size": self._kernel_size}
        return [code.helper(_ALBUMENTATIONS_BLUR, **kernel, p=1.0)]


class Noise(Photometric):
    """Gaussian noise with the strength as its σ. The parameter seeds the item's noise.

    An image within [0, 1] is clipped to stay there; signals and other images never are.
    """

    kind, needs_unit_range, needs_floats = None, False, True

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return (uniform * 2**52).floor()

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        return self._add(x, params[:, 0].long().tolist())

    def _apply_row(self, x: Tensor, row: Sequence[float]) -> Tensor:
        return self._add(x, [int(row[0])])

    def _add(self, x: Tensor, seeds: Sequence[int]) -> Tensor:
        noise = np.empty((len(seeds), *x.shape[1:]), np.float32)
        for field, seed in zip(noise, seeds, strict=True):
            np.random.default_rng(seed).standard_normal(dtype=np.float32, out=field)
        noisy = x + self.strength * torch.from_numpy(noise).to(x)
        if x.ndim < 4:
            return noisy
        # The slack forgives the rounding of an earlier step in a product.
        within = (x - 0.5).abs().amax((1, 2, 3), keepdim=True) <= 0.5 + 1e-5
        return torch.where(within, noisy.clamp(0, 1), noisy)

    def to_torchvision(self, code: Destination) -> list[Call]:
        return [Call("v2.GaussianNoise", mean=0.0, sigma=self.strength, clip=True)]

    def to_kornia(self, code: Destination) -> list[Call]:
        clip = Call("torch.nn.Hardtanh", min_val=0.0, max_val=1.0)
        return [for_kornia("RandomGaussianNoise", mean=0.0, std=self.strength), clip]

    def to_albumentations(self, code: Destination) -> list[Call]:
        if self.strength > 1:
            raise Error(
                "its noise has a deviation of at most 1. Use noise:1 at most, or export to kornia."
            )
        spans = {"std_range": (self.strength,) * 2, "mean_range": (0.0, 0.0)}
        grain = {"noise_scale_factor": 1.0} if code.target == "albumentations" else {}
        return [Call("A.GaussNoise", **spans, per_channel=True, **grain, p=1.0)]


def _noise_levels(data: Dataset, levels: Sequence[float]) -> list[float]:
    """Images span 0 to 1. A signal has no set range, so two deviations serve as one."""
    span = 1 if data.form.kind == "image" else 2 * float(to_float(data.x).std(correction=0))
    return [float(f"{level * span:.2g}") for level in levels if span]


BLUR = Family(
    "blur",
    Blur,
    Blur.in_words,
    Stage.BLUR,
    Strength("a deviation in pixels", 1, 100),
    UNIT,
    candidates=lambda data: [1, 3] if min(data.form.shape[1:]) >= _LARGE_SIDE else [1],
    sweep=(0.5, 1, 2),
    extent=Blur.widest,
    as_share={"unit": "side"},
)
NOISE = Family(
    "noise",
    Noise,
    lambda step: f"random noise (σ = {step.strength:.3g})",
    Stage.NOISE,
    Strength("a standard deviation", 0.05, 1e12),
    candidates=lambda data: _noise_levels(data, [0.05]),
    sweep=lambda data: _noise_levels(data, [0.02, 0.05, 0.15]),
    averages_out=True,
)
