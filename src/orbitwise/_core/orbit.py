"""Which views of an item are used, and making them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.errors import Error
from orbitwise._core.form import Form, to_float
from orbitwise._core.randomness import Keys, uniforms
from orbitwise._core.transformation import Transformation, render, require_applicable

MAX_WHOLE_ORBIT = 10_000
"""The longest grid that is used whole without being asked for by a number of views."""

_SMALL_GROUP = 1024
_SHUFFLE_STREAM = -3


@dataclass(frozen=True, eq=False)
class Orbit:
    """A fixed set of views for every item. View 0 is the item itself."""

    transformation: Transformation
    form: Form
    size: int
    grid: Tensor | None
    seed: int
    even: bool = False

    @classmethod
    def plan(
        cls, transformation: Transformation, form: Form, *, most: int | None, drawn: int, seed: int
    ) -> Orbit:
        """At most ``most`` views; if that is None, a whole grid or else ``drawn`` views."""
        transformation = require_applicable(transformation, form)
        count = transformation._count(form.shape)
        if count is None:
            return cls(transformation, form, most or drawn, None, seed)
        if most is None and count > MAX_WHOLE_ORBIT:
            raise Error(
                f"{transformation.spec} has {count:,} views per item; the limit for a whole orbit "
                f"is {MAX_WHOLE_ORBIT:,}. Set --views, such as --views {drawn}."
            )
        size = min(most or count, count)
        listed = count <= max(MAX_WHOLE_ORBIT, size)
        grid = transformation.grid(form.shape) if listed else None
        return cls(transformation, form, size, grid, seed)

    @classmethod
    def plan_small(
        cls,
        transformation: Transformation,
        form: Form,
        *,
        most: int | None,
        listed: int,
        drawn: int,
        seed: int,
    ) -> Orbit:
        """For work that runs a model on every view: a long grid is drawn from, not used whole.

        Long means over ``listed`` rows; a group, being exact only when whole, gets more room.
        """
        if most is None:
            count = require_applicable(transformation, form)._count(form.shape)
            room = max(listed, _SMALL_GROUP) if transformation.is_group else listed
            most = None if count is not None and count <= room else drawn
        return cls.plan(transformation, form, most=most, drawn=drawn, seed=seed)

    @property
    def whole(self) -> bool:
        """Whether every map of the family is used."""
        return self.grid is not None and self.size == len(self.grid)

    @property
    def is_isometric_group(self) -> bool:
        """Whether one side of a pair may stay still, and distances need no closure."""
        family = self.transformation
        return self.size == 1 or (self.whole and family.is_group and family.is_isometry)

    def evenly_spread(self) -> Orbit:
        """Draws that avoid each other, so that a few of them give a better mean over the orbit."""
        return replace(self, even=True)

    def keeps_bytes(self, x: Tensor) -> bool:
        return x.dtype == torch.uint8 and self.transformation.keeps_range

    def views(self, x: Tensor, keys: Keys, float_type: torch.dtype) -> Iterator[Tensor]:
        """Each view of the batch ``x`` in turn: bytes where possible, or else floats."""
        family = self.transformation
        if not self.keeps_bytes(x):
            x = to_float(x, float_type).to(float_type)
        first = x[:, 0] if self.form.views else x
        yield first
        for params in self.parameters(keys):
            view = render(family, x if family._takes_views else first, params)
            if view.is_floating_point() and not view.isfinite().all():
                raise Error(f"{family.spec} produced NaN or infinity. Check its parameters.")
            yield view

    def fill(self, out: Tensor, x: Tensor, keys: Keys) -> None:
        """Write every view of the batch ``x`` into ``out``, which is N×views×…"""
        family = self.transformation
        if self.size > 1 and x.dtype == out.dtype and not self.form.views:
            out[:, 0] = x
            if family._fill(out[:, 1:], x, self.parameters(keys)):
                return
        for number, view in enumerate(self.views(x, keys, torch.float64)):
            out[:, number] = view

    def parameters(self, keys: Keys) -> Iterator[Tensor]:
        """A row per item, for each view but the first."""
        family, grid = self.transformation, self.grid
        if self.even and not self.whole:
            start = uniforms(keys, self.seed, 0, family.randoms)
            for view in range(1, self.size):
                uniform = (start + view * _irrational_steps(family.randoms)) % 1
                yield family.draw(torch.from_numpy(uniform), self.form.shape)
        elif grid is None:
            for view in range(1, self.size):
                uniform = uniforms(keys, self.seed, view, family.randoms)
                yield family.draw(torch.from_numpy(uniform), self.form.shape)
        elif self.whole:
            for row in grid[1:]:
                yield row.expand(len(keys), -1)
        else:  # each item walks the grid in an order of its own, so no view repeats
            luck = uniforms(keys, self.seed, _SHUFFLE_STREAM, len(grid) - 1)
            order = torch.from_numpy(np.argsort(luck, axis=1)[:, : self.size - 1] + 1)
            for column in order.T:
                yield grid[column]


def _irrational_steps(axes: int) -> np.ndarray:
    """Strides of the R sequence (Roberts 2018): powers of the root of xᵈ⁺¹ = x + 1."""
    root = 1.0
    for _ in range(40):
        root = (1 + root) ** (1 / (axes + 1))
    return root ** -np.arange(1.0, axes + 1)
