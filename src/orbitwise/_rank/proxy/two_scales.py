"""Examples that are seen twice: in the shrunk image, and in windows at the scale of training.

A step acts on each as it would have at the training size. One kernel spans both.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from orbitwise._core.dataset import Dataset
from orbitwise._core.form import Shape
from orbitwise._core.orbit import Orbit
from orbitwise._core.transformation import Transformation
from orbitwise._rank.proxy.tasks import Examples, Features
from orbitwise.transforms._families.detail import OnPixels
from orbitwise.transforms._grammar import named, parse, product
from orbitwise.transforms._products import always, leaves
from orbitwise.transforms._steps import family_of, portable, step_of, strength_of

_EXAMPLES_AT_ONCE = 256
_LEAST_WIDTH = 0.25  # of the wider table. A narrower one would have to overflow its bytes


@dataclass(frozen=True, eq=False)
class TwoScales:
    whole: Examples
    whole_features: Features
    windows: Examples
    """The same examples, in images of the same shape. A whole item has several in a row."""
    window_features: Features
    zoom: float
    """How many pixels of a window make one of the whole view."""

    @property
    def data(self) -> Dataset:
        return (self.whole if self._each > 1 else self.windows).data

    @property
    def owners(self) -> Tensor:
        return self.whole.owners

    def shuffled(self) -> "TwoScales":
        return replace(self, whole=self.whole.shuffled(), windows=self.windows.shuffled())

    def blend(self, share: float) -> "Blend":
        """The features in which the windows have that share of the variance."""
        whole, windows = self._clean
        repeats = math.ceil(_LEAST_WIDTH * whole.shape[1] / windows.shape[1])
        coarse, fine = (float(table.var(0).sum()) + 1e-12 for table in self._clean)
        return Blend(math.sqrt((1 - share) / coarse), math.sqrt(share / repeats / fine), repeats)

    def clean(self, features: Features) -> Iterator[Tensor]:
        yield features(*self._clean)

    def views(self, features: Features, orbit: Orbit, run: range) -> Iterator[Tensor]:
        step = in_a_window(orbit.transformation, orbit.form.shape, self.zoom)
        enlarged = replace(orbit, transformation=step)
        for start in run[::_EXAMPLES_AT_ONCE]:
            part = range(start, min(start + _EXAMPLES_AT_ONCE, run.stop))
            whole = self.whole.views(self.whole_features, orbit, part)
            theirs = range(part.start * self._each, part.stop * self._each)
            windows = self.windows.views(self.window_features, enlarged, theirs)
            yield features(torch.cat(list(whole)), self._pooled(windows))

    @property
    def _each(self) -> int:
        return len(self.windows.owners) // len(self.whole.owners)

    @cached_property
    def _clean(self) -> tuple[Tensor, Tensor]:
        whole = torch.cat(list(self.whole.clean(self.whole_features)))
        return whole, self._pooled(self.windows.clean(self.window_features))

    def _pooled(self, batches: Iterator[Tensor]) -> Tensor:
        return torch.cat(list(batches)).unflatten(0, (-1, self._each)).mean(1)


@dataclass(frozen=True)
class Blend:
    whole: float
    windows: float
    repeats: int

    def __call__(self, whole: Tensor, windows: Tensor) -> Tensor:
        return torch.cat((self.whole * whole, *[self.windows * windows] * self.repeats), -1)


def acts_on_detail(step: Transformation) -> bool:
    """Whether what it does depends on the size of a pixel, as with blur and noise."""
    if (family := family_of(step)) is None:
        return getattr(always(step), "acts_on_detail", False)
    is_length = family.as_share is not None and not getattr(always(step), "translates", False)
    return is_length or family.averages_out or isinstance(always(step), OnPixels)


def when_shrunk(step: Transformation, shape: Shape, zoom: float) -> Transformation:
    """What a step for images of that shape comes to, once they are shrunk by ``zoom``."""

    def shrunk(leaf: Transformation) -> Transformation:
        if (parsed := step_of(leaf)) is None:
            return leaf
        if isinstance(faded := always(twin := parsed.build()), OnPixels):
            faded.weight = max(zoom, 1) ** -faded.fading
            return twin
        if parsed.family.averages_out:
            return parsed.at(strength_of(leaf, shape) / max(zoom, 1)).build()
        return leaf if parsed.family.as_share is None else parse(portable(leaf, shape))

    return _with_leaves(step, list(map(shrunk, leaves(step))))


def in_a_window(step: Transformation, shape: Shape, zoom: float) -> Transformation:
    """The way back. A shift keeps its share of the frame, and so what it pushes out of that."""

    def enlarged(leaf: Transformation) -> Transformation:
        if not acts_on_detail(leaf):
            return leaf
        if (parsed := step_of(leaf)) is None:  # one that check calls
            return leaf.in_a_window(zoom)  # type: ignore[attr-defined]
        if isinstance(always(leaf), OnPixels):
            return parsed.build()
        return parsed.at(strength_of(leaf, shape) * zoom).build()

    return _with_leaves(step, list(map(enlarged, leaves(step))))


def _with_leaves(step: Transformation, changed: list[Transformation]) -> Transformation:
    is_same = all(new is old for new, old in zip(changed, leaves(step), strict=True))
    return step if is_same else named(product(*changed), step.spec)
