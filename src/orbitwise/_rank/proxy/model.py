"""Kernel ridge regression on examples and their views, with leave-one-out predictions."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from orbitwise._core.batches import joined
from orbitwise._rank.proxy import ridge
from orbitwise._rank.proxy.kernel import Codes, FeatureKernel
from orbitwise._rank.proxy.rows import ViewRows
from orbitwise._rank.settings import SETTINGS

EXACT_ITEMS = 2500
"""Above this, models are confined to the span of ``BASIS_ITEMS`` examples' rows."""
BASIS_ITEMS = 1024
ITEMS_AT_ONCE = 512

_UNSEEN = 1e-4  # the views that a row stands for if it is only there to be predicted

Mix = tuple[float, ...]
"""The weight of each of an example's rows, in a sum of them. Further rows get none."""

CLEAN: Mix = (1,)


class TrainingRow(NamedTuple):
    """One training row for each example."""

    mix: Mix
    views: float
    """How many it stands for. It has that share of the ridge."""
    targets: Tensor


class KernelModel:
    """What all fits on one set of clean examples share."""

    def __init__(self, kernel: FeatureKernel, clean: Codes, weights: Tensor, groups: Tensor):
        self.kernel, self.clean, self.weights, self.groups = kernel, clean, weights, groups
        self.is_exact = len(groups) <= EXACT_ITEMS
        self.basis = slice(None if self.is_exact else BASIS_ITEMS)
        self.among_clean = kernel(clean[self.basis], clean[self.basis])

    def gram(self, rows: ViewRows | None = None) -> Gram:
        """Of those rows, or of the clean examples alone."""
        ones = self.among_clean.new_ones(len(self.groups))
        return Gram(self, rows or ViewRows([[self.clean]], ones[:, None, None], ones))

    def ridge(self, views: float) -> Tensor:
        return (SETTINGS.ridge / (views * self.weights)).to(self.among_clean)

    @functools.cached_property
    def clean_inverse(self) -> Tensor:
        """Every augmented model starts from it."""
        inverse = ridge.inverse_of(self.among_clean.double(), self.ridge(1)[self.basis].double())
        return inverse.float()


class Gram:
    """The kernel among one candidate's rows, and the models that can be fitted on them."""

    def __init__(self, model: KernelModel, rows: ViewRows) -> None:
        self.model, self.rows = model, rows
        self._blocks = {(0, 0): model.among_clean}

    def between(self, left: Mix, right: Mix) -> Tensor:
        """Among the basis examples, which in a small sample are all."""
        terms = [(a * b, i, j) for i, a in enumerate(left) for j, b in enumerate(right) if a * b]
        (weight, *first), *others = terms
        if weight == 1 and not others:
            return self._block(*first)
        total = weight * self._block(*first)
        for weight, i, j in others:
            total.add_(self._block(i, j), alpha=weight)
        return total

    def predict(self, fitted: Sequence[TrainingRow], at: Mix | None = None) -> Tensor:
        """Scores, examples×outputs, each from a model that saw no row of the example's group.

        They are for the first of the fitted rows, or else for the row ``at``.
        """
        model, mixes = self.model, [row.mix for row in fitted]
        at = None if at == mixes[0] else at
        if not model.is_exact:
            unseen = [] if at is None else [TrainingRow(at, _UNSEEN, fitted[0].targets)]
            return self._predict_in_span([*unseen, *fitted]).cpu()
        targets = torch.cat([row.targets for row in fitted]).to(model.groups.device)
        ridges, is_clean = [model.ridge(row.views) for row in fitted], fitted[0][:2] == (CLEAN, 1)
        if is_clean and len(fitted) == 2 and at is None:
            between, among = (self.between(mix, mixes[1]) for mix in mixes)
            known = model.clean_inverse, between, among, ridges[1]
            if (found := ridge.held_out_beside(*known, targets, model.groups)) is not None:
                return found.cpu()
        if is_clean and len(fitted) == 1:
            inverse = model.clean_inverse
        else:
            inverse = ridge.inverse_of(self._among(mixes, mixes), torch.cat(ridges))
        elsewhere = None if at is None else self._among([at], mixes)
        return ridge.held_out(inverse, targets, model.groups, elsewhere).cpu()

    def predict_cleanly(self, targets: Tensor, at: Mix | None = None) -> Tensor:
        """For the basis examples alone, from a model of their clean rows."""
        model, elsewhere = self.model, None if at is None else self.between(at, CLEAN)
        known = targets[model.basis].to(model.groups.device)
        return ridge.held_out(
            model.clean_inverse, known, model.groups[model.basis], elsewhere
        ).cpu()

    def _among(self, left: Sequence[Mix], right: Sequence[Mix]) -> Tensor:
        blocks = [[self.between(a, b) for b in right] for a in left]
        is_single = len(left) == len(right) == 1
        return blocks[0][0] if is_single else torch.cat([torch.cat(row, 1) for row in blocks])

    def _block(self, i: int, j: int) -> Tensor:
        if (i, j) not in self._blocks:
            basis = self.model.basis
            if i > j:
                block = self._block(j, i).T.contiguous()
            else:
                block = self._sum(i, basis, j) if i < j else self._symmetric_sum(i)
            if i == j:  # centres understate a row's own kernel most, and that is known exactly
                block.diagonal().copy_(block.diagonal().maximum(self.rows.own[basis, i, i]))
            self._blocks[i, j] = block
        return self._blocks[i, j]

    def _sum(self, i: int, examples: slice | Tensor, j: int) -> Tensor:
        left = [codes[examples] for codes in self.rows.centres[i]]
        right = [codes[self.model.basis] for codes in self.rows.centres[j]]
        return functools.reduce(Tensor.add_, (self.model.kernel(a, b) for a in left for b in right))

    def _symmetric_sum(self, i: int) -> Tensor:
        centres = [codes[self.model.basis] for codes in self.rows.centres[i]]
        half = torch.zeros_like(self.model.among_clean)
        for number, a in enumerate(centres):
            for b in centres[: number + 1]:
                half.add_(self.model.kernel(a, b), alpha=0.5 if a is b else 1)
        return half + half.T

    def _predict_in_span(self, fitted: Sequence[TrainingRow]) -> Tensor:
        model, mixes, own = self.model, [row.mix for row in fitted], self.rows.own
        used = [i for i in range(own.shape[1]) if any(any(m[i : i + 1]) for m in mixes)]
        mix = torch.tensor([[(*m, *[0] * own.shape[1])[i] for i in used] for m in mixes]).to(own)
        own = mix @ own[:, used][:, :, used] @ mix.T
        ridges = torch.stack([model.ridge(row.views) for row in fitted], 1)
        targets = torch.stack([row.targets for row in fitted]).to(own.device)
        parts = _runs_of_whole_groups(model.groups)

        def runs() -> Iterator[ridge.GroupBatch]:
            for part in parts:
                blocks = [torch.stack([self._sum(i, part, j) for j in used], 1) for i in used]
                design = (mix @ torch.tensordot(mix, torch.stack(blocks), 1)).flatten(2)
                groups = model.groups[part].unique(return_inverse=True)[1]
                yield ridge.GroupBatch(design, own[part], ridges[part], targets[:, part], groups)

        found = joined(ridge.held_out_in_span(runs, self._among(mixes, mixes)), len(model.groups))
        return found[torch.cat(parts).argsort()]


def _runs_of_whole_groups(groups: Tensor) -> tuple[Tensor, ...]:
    ordered, order = groups.sort(stable=True)
    cuts = torch.searchsorted(ordered, ordered[::ITEMS_AT_ONCE].contiguous()).unique()
    return order.tensor_split(cuts[1:].tolist())
