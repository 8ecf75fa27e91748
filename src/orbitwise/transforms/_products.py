"""Transformations made of others: one after another, or one for only some of the items."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.errors import Error
from orbitwise._core.form import Form, Shape
from orbitwise._core.targets.motion import only_where
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._families.base import index_grid
from orbitwise.transforms._families.symmetries import Identity

MAX_GROUP_ORDER = 20_000

_BATCH_VALUES = 2**22


def compose(factors: Sequence[Transformation]) -> Transformation:
    """The factors applied from left to right. Neighbouring groups become the group they generate.

    The set of products of two groups need not be a group (a mirror and a transpose give 4
    products, yet generate 8 maps), and only a group has the cheap distance and exact averaging.
    A step with a relabelling stays apart: two ways to one image may lead to different labels.
    """
    flat = [leaf for factor in factors for leaf in leaves(factor)]
    flat = [leaf for leaf in flat if not isinstance(leaf, Identity)] or flat[:1] or [Identity()]
    if sum(leaf._takes_views for leaf in flat) > 1:
        raise Error("A product can pick a pre-rendered view only once. Name views a single time.")
    flat.sort(key=lambda leaf: not leaf._takes_views)  # a view is picked before it is changed
    steps: list[Transformation] = []
    for is_group, neighbours in itertools.groupby(flat, key=_may_merge):
        run = list(neighbours)
        steps += [GeneratedGroup(run)] if is_group and len(run) > 1 else run
    return steps[0] if len(steps) == 1 else Chain(steps)


def _may_merge(step: Transformation) -> bool:
    return step.is_group and not step._needs_labels


def leaves(transformation: Transformation) -> list[Transformation]:
    if isinstance(transformation, Product):
        return [leaf for factor in transformation.factors for leaf in leaves(factor)]
    return [transformation]


class Occasional(Transformation):
    """A step that only some items get. A row holds 1 or 0, for whether, and then the step's."""

    shared_draws: Sequence[object] = ()
    """Names for its first uniform numbers. Steps of a chain that give one name get one number."""

    def __init__(self, step: Transformation, chance: float) -> None:
        self.step, self.chance = step, chance
        self._spec, self._step, self._degrees = step._spec, step._step, step._degrees
        self.randoms = 1 + step.randoms
        self.kind, self.keeps_range = step.kind, step.keeps_range
        self.is_isometry, self._takes_bytes = step.is_isometry, step._takes_bytes

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        is_applied = (uniform[:, :1] < self.chance).double()
        return torch.cat((is_applied, self.step.draw(uniform[:, 1:], shape)), dim=1)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        rows = params[:, 0].nonzero()[:, 0]
        if not len(rows):
            return x.clone()
        chosen = rows.to(x.device)
        return x.index_copy(0, chosen, self.step.apply(x[chosen], params[rows, 1:]))

    def obstacle(self, form: Form) -> str | None:
        return self.step.obstacle(form)

    def _apply_row(self, x: Tensor, row: Sequence[float]) -> Tensor:
        return self.step._apply_row(x, row[1:]) if row[0] else x

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor] | None:
        moves = self.step._moves(params[:, 1:], shape)
        return moves and [only_where(params[:, 0] != 0, move) for move in moves]


def always(step: Transformation) -> Transformation:
    """The step without its ``p=``."""
    return step.step if isinstance(step, Occasional) else step


class Product(Transformation):
    def __init__(self, factors: Sequence[Transformation]) -> None:
        self.factors = tuple(factors)
        self.is_isometry = all(factor.is_isometry for factor in factors)
        self.keeps_range = all(factor.keeps_range for factor in factors)
        self.kind = next((factor.kind for factor in factors if factor.kind), None)
        self._takes_bytes = all(factor._takes_bytes for factor in factors)
        self._takes_views = factors[0]._takes_views
        self._spec = "+".join(factor.spec for factor in factors)

    def obstacle(self, form: Form) -> str | None:
        for factor in self.factors:
            if found := factor.obstacle(form):
                return f"holds {factor.spec}, which {found}"
        return None

    def _batch_axes(self, x: Tensor) -> int:
        if self.kind or self._takes_views:
            return super()._batch_axes(x)
        return self.factors[0]._batch_axes(x)

    @property
    def _needs_labels(self) -> bool:
        return any(factor._needs_labels for factor in self.factors)

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor] | None:
        each = [step._moves(rows, shape) for step, rows in self._stages(params, shape)]
        return None if None in each else [move for moves in each for move in moves or ()]


class Chain(Product):
    """A parameter row holds, for each factor in turn, the width of its row and then that row."""

    def __init__(self, factors: Sequence[Transformation]) -> None:
        super().__init__(factors)
        self.randoms = sum(factor.randoms for factor in factors)

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        shares = uniform.clone().split([factor.randoms for factor in self.factors], dim=1)
        drawn: dict[object, Tensor] = {}
        for factor, share in zip(self.factors, shares, strict=True):
            for column, name in enumerate(getattr(factor, "shared_draws", ())):
                share[:, column] = drawn.setdefault(name, share[:, column])
        return _pack([f.draw(share, shape) for f, share in zip(self.factors, shares, strict=True)])

    def grid(self, shape: Shape) -> Tensor | None:
        if self._count(shape) is None:
            return None
        grids = [grid for factor in self.factors if (grid := factor.grid(shape)) is not None]
        picks = torch.cartesian_prod(*(torch.arange(len(grid)) for grid in grids))
        return _pack([grid[pick] for grid, pick in zip(grids, picks.T, strict=True)])

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        for factor, rows in self._unpack(params):
            x = factor.apply(x, rows)
        return x

    def _stages(self, params: Tensor, shape: Shape) -> list[tuple[Transformation, Tensor]]:
        return [stage for f, rows in self._unpack(params) for stage in f._stages(rows, shape)]

    def _unpack(self, params: Tensor) -> Iterator[tuple[Transformation, Tensor]]:
        for factor in self.factors:
            end = 1 + int(params[0, 0])
            yield factor, params[:, 1:end]
            params = params[:, end:]

    def _apply_row(self, x: Tensor, row: Sequence[float]) -> Tensor:
        for factor in self.factors:
            end = 1 + int(row[0])
            x, row = factor._apply_row(x, row[1:end]), row[end:]
        return x

    def _count(self, shape: Shape) -> int | None:
        counts = [factor._count(shape) for factor in self.factors]
        return None if None in counts else math.prod(filter(None, counts))

    def _bind(self, form: Form) -> Transformation:
        bound = Chain([factor._bind(form) for factor in self.factors])
        bound._spec = self._spec
        return bound


def _pack(rows: Sequence[Tensor]) -> Tensor:
    widths = [torch.full((len(row), 1), row.shape[1], dtype=torch.float64) for row in rows]
    return torch.cat([part for pair in zip(widths, rows, strict=True) for part in pair], dim=1)


class GeneratedGroup(Product):
    """The least group that holds every factor. The parameter numbers its elements.

    An element is a word: one parameter row for each factor in turn, round after round.
    """

    is_group = True

    def __init__(self, factors: Sequence[Transformation]) -> None:
        super().__init__(factors)
        self._words: dict[Shape, list[np.ndarray]] = {}

    def grid(self, shape: Shape) -> Tensor:
        return index_grid(len(self._words_for(shape)[0]))

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        return self._spell(x, [letter for _, letter in self._stages(params, x.shape[1:])])

    def _stages(self, params: Tensor, shape: Shape) -> list[tuple[Transformation, Tensor]]:
        elements = params[:, 0].long().cpu()
        letters = (torch.from_numpy(letter)[elements] for letter in self._words_for(shape))
        return list(zip(itertools.cycle(self.factors), letters))

    def _apply_row(self, x: Tensor, row: Sequence[float]) -> Tensor:
        for factor, letter in zip(itertools.cycle(self.factors), self._words_for(x.shape[1:])):
            x = factor._apply_row(x, letter[int(row[0])].tolist())
        return x

    def _spell(self, x: Tensor, letters: Sequence[Tensor]) -> Tensor:
        for factor, letter in zip(itertools.cycle(self.factors), letters):
            x = factor.apply(x, letter)
        return x

    def _words_for(self, shape: Shape) -> list[np.ndarray]:
        shape = tuple(shape)
        if shape not in self._words:
            self._words[shape] = [letter.numpy() for letter in self._generate(shape)]
        return self._words[shape]

    def _generate(self, shape: Shape) -> list[Tensor]:
        """Multiply by each factor in turn, until a whole round finds nothing new."""
        probe = Probe(shape)
        letters: list[Tensor] = []
        known, idle = probe.signatures(probe.item), 0
        for factor in itertools.cycle(self.factors):
            grid = factor.grid(shape)
            if grid is None:
                raise Error(f"{factor.spec} claims to be a group and lists no grid. Define grid().")
            count, closed = len(known), len(letters) >= len(self.factors)
            if closed:  # its generators are enough to show that the factor adds nothing
                tried = self._extend(probe, letters, factor, _generators(factor, grid, probe))
                closed = len(first_distinct(torch.cat((known, tried)))) == count
            if closed:
                letters.append(grid[:1].expand(count, -1))
            else:
                products = self._extend(probe, letters, factor, grid)
                kept = first_distinct(products)
                letters = [*(letter[kept % count] for letter in letters), grid[kept // count]]
                known = products[kept]
            if len(known) > MAX_GROUP_ORDER:
                raise too_large(self.spec)
            idle = idle + 1 if len(known) == count else 1
            if idle == len(self.factors):
                break
        return letters[: max(len(letters) - idle + 1, 1)]

    def _extend(
        self, probe: Probe, letters: Sequence[Tensor], factor: Transformation, rows: Tensor
    ) -> Tensor:
        """Signatures of every word followed by each of the rows, with words varying fastest."""
        count = len(letters[0]) if letters else 1
        if count * len(rows) > 50 * MAX_GROUP_ORDER:
            raise too_large(self.spec)
        signatures = []
        for pairs in torch.arange(count * len(rows)).split(probe.batch):
            word = [*(letter[pairs % count] for letter in letters), rows[pairs // count]]
            signatures.append(probe.signatures(self._spell(probe.copies(len(pairs)), word)))
        return torch.cat(signatures)


def _generators(group: Transformation, grid: Tensor, probe: Probe) -> Tensor:
    """Rows that generate the group: one if the second row's powers fill it, or else all."""
    if len(grid) < 16:
        return grid
    x, powers = probe.item, []
    for _ in grid:
        x = group.apply(x, grid[1:2])
        powers.append(probe.signatures(x))
    return grid[1:2] if len(first_distinct(torch.cat(powers))) == len(grid) else grid


class Probe:
    """A random item. Two maps count as one if they send it to the same place."""

    def __init__(self, shape: Shape) -> None:
        generator = torch.Generator().manual_seed(0)
        size = math.prod(shape)
        self.item = torch.rand(1, *shape, dtype=torch.float64, generator=generator)
        self.axes = torch.randn(size, 6, dtype=torch.float64, generator=generator) / size**0.5
        self.batch = max(1, _BATCH_VALUES // size)

    def copies(self, count: int) -> Tensor:
        return self.item.repeat_interleave(count, dim=0)

    def signatures(self, images: Tensor) -> Tensor:
        return images.flatten(1) @ self.axes


def first_distinct(signatures: Tensor) -> Tensor:
    """The rows that repeat no earlier row, allowing for matrices typed to float32 precision."""
    from scipy.spatial import KDTree

    points = signatures.numpy()
    # Exact repeats go first, or a heap of them would make quadratically many pairs.
    rows = np.sort(np.unique(points.round(9), axis=0, return_index=True)[1])
    repeats = KDTree(points[rows]).query_pairs(1e-5, output_type="ndarray")[:, 1]
    return torch.from_numpy(np.delete(rows, repeats))


def too_large(name: str) -> Error:
    return Error(
        f"{name} generates more than {MAX_GROUP_ORDER:,} maps, and perhaps endlessly many. "
        "Use fewer generators, or give matrices to more digits."
    )
