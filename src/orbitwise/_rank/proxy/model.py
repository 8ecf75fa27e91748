"""Kernel ridge regression on items and their views, with leave-one-out predictions.

A training row is an item, one view, or the kernel mean of several views. A row that stands for k
views has a k-th of the ridge.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from orbitwise._core.orbit import Orbit
from orbitwise._rank.proxy.kernel import Codes, FeatureKernel
from orbitwise._rank.proxy.ridge import held_out, held_out_in_span
from orbitwise._rank.settings import SETTINGS

EXACT_ITEMS = 2500
"""Above this, models are confined to the span of ``BASIS_ITEMS`` items' rows."""
BASIS_ITEMS = 1024

UNSEEN = 1e-4
"""The views that a row stands for if it is only there to be predicted."""

_ITEMS_AT_ONCE = 2048


@dataclass(frozen=True)
class Gram:
    """The kernel among rows. Predictions are for each item's row 0."""

    blocks: Tensor
    """rows×items×rows×basis items."""
    own: Tensor
    """items×rows×rows: among the rows of one item."""
    unchanged: float = 1.0
    """The share of the views, row 0 aside, that equal their item."""

    def mixed(self, *rows: Sequence[float]) -> Gram:
        """The kernel among these weighted sums of the rows."""
        mix = torch.tensor(rows).to(self.own)
        half = torch.tensordot(mix, self.blocks, 1)
        return Gram(mix @ half, mix @ self.own @ mix.T)


class KernelModel:
    def __init__(
        self, kernel: FeatureKernel, targets: Tensor, weights: Tensor, groups: Tensor
    ) -> None:
        self.kernel, self.targets, self.weights, self.groups = kernel, targets, weights, groups
        self.n = len(targets)
        self.basis = self.n if self.n <= EXACT_ITEMS else BASIS_ITEMS
        self.clean = kernel.encode_items()
        basis = self.clean.part(range(self.basis))
        clean = torch.cat([kernel(self.clean.part(run), basis) for run in self._runs()])
        self.plain = Gram(clean[None, :, None], clean.new_ones(self.n, 1, 1))

    def gram(self, orbit: Orbit, parts: int = 1) -> Gram:
        """Row 0 is the item. Its other views are dealt out to ``parts`` rows, each their mean."""
        blocks = self.plain.own.new_empty(1 + parts, self.n, 1 + parts, self.basis)
        blocks[0, :, 0] = self.plain.blocks[0, :, 0]
        views = self.kernel.encode_views(orbit, range(self.basis), first=1)
        clean = self.clean.part(range(self.basis))
        unchanged = float(
            torch.stack([(v.values == clean.values).all(1) for v in views]).float().mean()
        )
        basis = _rows(clean, views, parts)
        if self.basis == self.n:
            for i in range(1, 1 + parts):
                blocks[i, :, i] = self._symmetric_mean(basis[i])
                for j in range(i):
                    blocks[j, :, i] = self._mean(basis[j], basis[i])
                    blocks[i, :, j] = blocks[j, :, i].T
            return Gram(blocks, blocks.diagonal(dim1=1, dim2=3).movedim(2, 0), unchanged)
        own = []
        means = torch.block_diag(*(torch.ones(len(row)) / len(row) for row in basis)).to(blocks)
        for run in self._runs():
            rows = _rows(self.clean.part(run), self.kernel.encode_views(orbit, run, first=1), parts)
            for i, j in [(i, j) for i in range(1 + parts) for j in range(1 + parts) if i or j]:
                blocks[i, run.start : run.stop, j] = self._mean(rows[i], basis[j])
            among = self.kernel.within_items([view for row in rows for view in row])
            own.append(means @ among @ means.T)
        return Gram(blocks, torch.cat(own), unchanged)

    def predict(self, gram: Gram, views: Sequence[float]) -> Tensor:
        """Scores, items×classes, each from a model that saw no row of the item's group.

        ``views`` says how many views each row stands for.
        """
        design = gram.blocks.flatten(0, 1).flatten(1)
        ridge = (SETTINGS.ridge / torch.outer(torch.tensor(views), self.weights)).flatten()
        ridge = ridge.to(design)
        if self.basis == self.n:
            return held_out(design, ridge, self.targets, self.groups).cpu()
        among_basis = gram.blocks[:, : self.basis].flatten(0, 1).flatten(1)
        return held_out_in_span(
            design, among_basis, gram.own, ridge, self.targets, self.groups
        ).cpu()

    def _runs(self) -> list[range]:
        step = self.n if self.basis == self.n else _ITEMS_AT_ONCE
        return [range(at, min(at + step, self.n)) for at in range(0, self.n, step)]

    def _mean(self, left: list[Codes], right: list[Codes]) -> Tensor:
        terms = (self.kernel(a, b) for a in left for b in right)
        return functools.reduce(Tensor.add_, terms) / (len(left) * len(right))

    def _symmetric_mean(self, views: list[Codes]) -> Tensor:
        half = self.plain.own.new_zeros(self.n, self.n)
        for i, a in enumerate(views):
            for j, b in enumerate(views[: i + 1]):
                half.add_(self.kernel(a, b), alpha=0.5 if i == j else 1)
        return (half + half.T) / len(views) ** 2


def _rows(items: Codes, views: list[Codes], parts: int) -> list[list[Codes]]:
    return [[items], *(views[part::parts] for part in range(parts))]
