"""A Gaussian kernel on features, computed from bytes by exact integer products."""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from orbitwise._core.integer_product import NARROW, choose_narrow_kernel
from orbitwise._rank.settings import SETTINGS

_STEPS_PER_DEVIATION = 8


@dataclass(frozen=True)
class Codes:
    """Features rounded to int8, with their squared lengths.

    A longer length than the true one scales a code's kernel values down, and so weights it.
    """

    values: Tensor
    norms: Tensor

    def __getitem__(self, rows: slice | Tensor) -> Codes:
        return Codes(self.values[rows], self.norms[rows])

    @classmethod
    def of(cls, values: Tensor) -> Codes:
        return cls(values, values.float().square_().sum(-1))

    def __setitem__(self, rows: slice, codes: Codes) -> None:
        self.values[rows], self.norms[rows] = codes.values, codes.norms

    def room_for(self, count: int) -> Codes:
        """Empty codes like these. Filling them takes half the memory of joining parts."""
        return Codes(
            self.values.new_empty(count, self.values.shape[1]), self.norms.new_empty(count)
        )


class FeatureKernel:
    """Its centre and width come from untransformed examples, and serve every candidate."""

    def __init__(self, clean: Tensor) -> None:
        variance, self.centre = torch.var_mean(clean, dim=0, correction=0)
        self.scale = _STEPS_PER_DEVIATION / max(float(variance.mean().sqrt()), 1e-6)
        self.rate = SETTINGS.sharpness / (len(variance) * _STEPS_PER_DEVIATION**2)

    def rounded(self, features: Tensor) -> Tensor:
        steps = (features - self.centre).mul_(self.scale).round_()
        return steps.clamp_(-NARROW, NARROW).to(torch.int8)

    def __call__(self, a: Codes, b: Codes) -> Tensor:
        gram = choose_narrow_kernel(a.values.device)(a.values, b.values).float()
        rate = self.rate / math.log(2)  # exp2 is several times quicker than exp
        exponent = torch.add(-rate * a.norms[:, None], gram, alpha=2 * rate, out=gram)
        # The floor keeps slow subnormals out. A ceiling of 0 would spoil positive definiteness,
        # since rounding can make a weighted code's stated length a little short.
        return exponent.sub_(rate * b.norms).clamp_(min=-40).exp2_()
