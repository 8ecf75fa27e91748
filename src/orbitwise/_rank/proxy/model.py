"""The two proxy models: one trained on augmented data, and one that is wholly invariant.

Each item gives two training rows: itself, and the kernel mean of its other views. The augmented
model fits both, and is judged on the item itself. The invariant one (Lyle's averaging, applied to
the kernel) sees only the mean of all views. Either way the ridge is shared out over the views.
"""

import functools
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

_ITEMS_AT_ONCE = 2048


@dataclass(frozen=True)
class Predictions:
    """Held-out scores, items×classes."""

    augmented: Tensor
    invariant: Tensor


class KernelModel:
    def __init__(
        self, kernel: FeatureKernel, still: Orbit, targets: Tensor, groups: Tensor
    ) -> None:
        self.kernel, self.targets, self.groups = kernel, targets, groups
        self.n = len(targets)
        self.basis = self.n if self.n <= EXACT_ITEMS else BASIS_ITEMS
        (self.clean,) = kernel.encode_views(still, range(self.n))
        self.clean_basis = self.clean.part(range(self.basis))
        self.clean_kernel = torch.cat(
            [kernel(self.clean.part(r), self.clean_basis) for r in self._runs()]
        )
        self._baselines: dict[int, Tensor] = {}

    def predict(self, orbit: Orbit) -> Predictions:
        others = orbit.size - 1
        if not others:
            return Predictions(self.baseline(1), self.baseline(1))
        blocks, own = self._blocks(orbit)
        mean = torch.tensor([1, others]).to(own) / orbit.size
        ridge = torch.tensor([SETTINGS.ridge, SETTINGS.ridge / others]).repeat_interleave(self.n)
        return Predictions(
            augmented=self._solve(blocks.flatten(0, 1).flatten(1), ridge, own),
            invariant=self._solve(
                _orbit_mean(blocks, orbit.size),
                self._shared_ridge(orbit.size),
                (own @ mean @ mean).view(-1, 1, 1),
            ),
        )

    def invariant_kernel(self, orbit: Orbit) -> Tensor:
        """The kernel averaged over both items' views, among the basis items."""
        whole = (
            self.clean_kernel
            if orbit.size == 1
            else _orbit_mean(self._blocks(orbit)[0], orbit.size)
        )
        return whole[: self.basis]

    def baseline(self, views: int) -> Tensor:
        """What either model predicts if this many views all equal the item."""
        if views not in self._baselines:
            self._baselines[views] = self._solve(
                self.clean_kernel,
                self._shared_ridge(views),
                self.clean_kernel.new_ones(self.n, 1, 1),
            )
        return self._baselines[views]

    def _shared_ridge(self, views: int) -> Tensor:
        return torch.full((self.n,), SETTINGS.ridge / views)

    def _solve(self, design: Tensor, ridge: Tensor, own: Tensor) -> Tensor:
        ridge = ridge.to(design)
        if self.basis == self.n:
            return held_out(design, ridge, self.targets, self.groups).cpu()
        among_basis = design.unflatten(0, (-1, self.n))[:, : self.basis].flatten(0, 1)
        return held_out_in_span(design, among_basis, own, ridge, self.targets, self.groups).cpu()

    def _runs(self) -> list[range]:
        step = self.n if self.basis == self.n else _ITEMS_AT_ONCE
        return [range(at, min(at + step, self.n)) for at in range(0, self.n, step)]

    def _blocks(self, orbit: Orbit) -> tuple[Tensor, Tensor]:
        """The kernel as 2×items×2×basis items, and among each item's own rows as items×2×2.

        Index 0 is the item, and 1 the mean of its other views.
        """
        blocks = self.clean_kernel.new_empty(2, self.n, 2, self.basis)
        blocks[0, :, 0] = self.clean_kernel
        moved_basis = self.kernel.encode_views(orbit, range(self.basis), first=1)
        if self.basis == self.n:
            blocks[0, :, 1] = self._mean([self.clean], moved_basis)
            blocks[1, :, 0] = blocks[0, :, 1].T
            blocks[1, :, 1] = self._symmetric_mean(moved_basis)
            return blocks, blocks.diagonal(dim1=1, dim2=3).movedim(2, 0)
        own, rows_of = (
            [],
            torch.block_diag(torch.ones(1), torch.ones(len(moved_basis)) / len(moved_basis)).to(
                blocks
            ),
        )
        for run in self._runs():
            moved, rows = self.kernel.encode_views(orbit, run, first=1), slice(run.start, run.stop)
            blocks[0, rows, 1] = self._mean([self.clean.part(run)], moved_basis)
            blocks[1, rows, 0] = self._mean(moved, [self.clean_basis])
            blocks[1, rows, 1] = self._mean(moved, moved_basis)
            own.append(
                rows_of @ self.kernel.within_items([self.clean.part(run), *moved]) @ rows_of.T
            )
        return blocks, torch.cat(own)

    def _mean(self, left: list[Codes], right: list[Codes]) -> Tensor:
        terms = (self.kernel(a, b) for a in left for b in right)
        return functools.reduce(Tensor.add_, terms) / (len(left) * len(right))

    def _symmetric_mean(self, views: list[Codes]) -> Tensor:
        half = self.clean_kernel.new_zeros(self.n, self.n)
        for i, a in enumerate(views):
            for j, b in enumerate(views[: i + 1]):
                half.add_(self.kernel(a, b), alpha=0.5 if i == j else 1)
        return (half + half.T) / len(views) ** 2


def _orbit_mean(blocks: Tensor, views: int) -> Tensor:
    own, rest = 1 / views, 1 - 1 / views
    mixed = (blocks[0, :, 1] + blocks[1, :, 0]).mul_(own * rest)
    return mixed.add_(blocks[0, :, 0], alpha=own**2).add_(blocks[1, :, 1], alpha=rest**2)
