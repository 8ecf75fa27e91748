"""A Gaussian kernel on features, computed from bytes by exact integer products."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from orbitwise._core.dataset import Dataset, first_views, keys_of
from orbitwise._core.integer_product import NARROW, choose_narrow_kernel
from orbitwise._core.orbit import Orbit
from orbitwise._rank.settings import SETTINGS

Features = Callable[[Tensor], Tensor]

_STEPS_PER_DEVIATION = 8
_VALUES_AT_ONCE = 2**18
_FITTING_ITEMS = 2000


@dataclass(frozen=True)
class Codes:
    """Features rounded to int8, with their squared lengths."""

    values: Tensor
    norms: Tensor

    def part(self, rows: range) -> Codes:
        return Codes(self.values[rows.start : rows.stop], self.norms[rows.start : rows.stop])

    @classmethod
    def join(cls, parts: list[Codes]) -> Codes:
        return cls(torch.cat([p.values for p in parts]), torch.cat([p.norms for p in parts]))


class FeatureKernel:
    """Its centre and width come from the untransformed items, and serve every candidate."""

    def __init__(self, features: Features, data: Dataset) -> None:
        self.features, self.data = features, data
        self.batch = max(8, _VALUES_AT_ONCE // math.prod(data.form.shape))
        x = first_views(data)[:_FITTING_ITEMS]
        clean = torch.cat([features(part) for part in x.split(self.batch)])
        variance, self.centre = torch.var_mean(clean, dim=0, correction=0)
        self.scale = _STEPS_PER_DEVIATION / max(float(variance.mean().sqrt()), 1e-6)
        self.rate = SETTINGS.sharpness / (len(variance) * _STEPS_PER_DEVIATION**2)

    def encode(self, x: Tensor) -> Codes:
        steps = (self.features(x) - self.centre).mul_(self.scale).round_().clamp_(-NARROW, NARROW)
        return Codes(steps.to(torch.int8), steps.square_().sum(1))

    def encode_items(self) -> Codes:
        return Codes.join([self.encode(x) for x in first_views(self.data).split(self.batch)])

    def encode_views(self, orbit: Orbit, rows: range, first: int = 0) -> list[Codes]:
        """One entry per view of these items, from view ``first`` on."""
        parts = [list(self._views(orbit, batch, first)) for batch in self._batches(rows)]
        return [Codes.join(list(view)) for view in zip(*parts, strict=True)]

    def __call__(self, a: Codes, b: Codes) -> Tensor:
        gram = choose_narrow_kernel(a.values.device)(a.values, b.values).float()
        rate = self.rate / math.log(2)  # exp2 is several times quicker than exp
        exponent = torch.add(-rate * a.norms[:, None], gram, alpha=2 * rate, out=gram)
        return (
            exponent.sub_(rate * b.norms).clamp_(-40, 0).exp2_()
        )  # the floor keeps slow subnormals out

    def within_items(self, views: list[Codes]) -> Tensor:
        """items×views×views: the kernel among each item's own views."""
        own = torch.stack([view.values for view in views], dim=1)
        squares = torch.cat(
            [torch.cdist(part, part).square() for part in map(Tensor.float, own.split(64))]
        )
        return (-self.rate * squares).exp()

    def _batches(self, rows: range) -> Iterator[slice]:
        return (slice(at, min(at + self.batch, rows.stop)) for at in rows[:: self.batch])

    def _views(self, orbit: Orbit, batch: slice, first: int) -> Iterator[Codes]:
        views = orbit.views(self.data.x[batch], keys_of(self.data)[batch], torch.float32)
        return (self.encode(view) for number, view in enumerate(views) if number >= first)
