"""What the proxy model predicts a target for: whole items, or points within images.

A point's views follow it to wherever a step moves it. Averaging over them is the equivariant form
of the averaging of Lyle, Kwiatkowska and Gal (2019).
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Self

from orbitwise._core.dataset import Dataset, first_views, keys_of, targets_of
from orbitwise._core.orbit import Orbit
from orbitwise._core.targets import Boxes
from orbitwise._core.targets.objectives import ExampleSampler, Places, ProxyObjective
from orbitwise._core.transformation import move
from orbitwise._rank.settings import SETTINGS, Weights

_VALUES_AT_ONCE, _FEWEST_ITEMS = 2**18, 32


Features = Callable[..., Tensor]
"""Of a batch, a row for each item. Given ``Places`` too, a row for each of those."""


class Examples(Protocol):
    """What the proxy model predicts targets for."""

    @property
    def data(self) -> Dataset:
        """The images that hold the targets."""

    @property
    def owners(self) -> Tensor:
        """The item of each example, ascending."""

    def shuffled(self) -> Self:
        """Each example with another item's pixels."""

    def clean(self, features: Features) -> Iterator[Tensor]:
        """Batch by batch."""

    def views(self, features: Features, orbit: Orbit, run: range) -> Iterator[Tensor]:
        """Batch by batch, examples×views×features. The example itself is not among them."""


@dataclass(frozen=True, eq=False)
class WholeItems:
    data: Dataset

    @property
    def owners(self) -> Tensor:
        return torch.arange(len(self.data))

    def shuffled(self) -> Self:
        return replace(self, data=replace(self.data, x=self.data.x.roll(len(self.data) // 2, 0)))

    def clean(self, features: Features) -> Iterator[Tensor]:
        return map(features, first_views(self.data).split(self._batch))

    def views(self, features: Features, orbit: Orbit, run: range) -> Iterator[Tensor]:
        for items in _slices(run, self._batch):
            views = orbit.views(self.data.x[items], keys_of(self.data)[items], torch.float32)
            next(views)
            yield torch.stack([features(view) for view in views], 1)

    @property
    def _batch(self) -> int:
        return max(_FEWEST_ITEMS, _VALUES_AT_ONCE // math.prod(self.data.form.shape))


@dataclass(frozen=True, eq=False)
class Points(WholeItems):
    places: Places

    @property
    def owners(self) -> Tensor:
        return self.places.owners

    def clean(self, features: Features) -> Iterator[Tensor]:
        for items, places in self._batches(range(len(self.owners))):
            yield features(self.data.x[items], places)

    def views(self, features: Features, orbit: Orbit, run: range) -> Iterator[Tensor]:
        """Where a point has left the frame, the next view that shows it stands in."""
        for items, places in self._batches(run):
            keys = keys_of(self.data)[items.numpy()]
            views = orbit.views(self.data.x[items], keys, torch.float32)
            clean, found, seen = next(views), [], []
            for view, params in zip(views, orbit.parameters(keys), strict=True):
                moved, stayed = _follow(places, orbit, params)
                found.append(features(view, moved))
                seen.append(stayed)
            table, visible = torch.stack(found, 1), torch.stack(seen, 1)
            if not visible.all():
                steps = torch.arange(len(found))
                waits = (steps - steps[:, None]) % len(found) + len(found) * ~visible[:, None]
                table = table.take_along_dim(waits.argmin(2)[..., None].to(table.device), 1)
            if (lost := ~visible.any(1)).any():
                table[lost] = features(clean, Places(*(part[lost] for part in places)))[:, None]
            yield table

    def _batches(self, run: range) -> Iterator[tuple[Tensor, Places]]:
        owners, shares = (part[run.start : run.stop] for part in self.places)
        for items in owners.unique().split(self._batch):
            mine = torch.isin(owners, items)
            yield items, Places(torch.searchsorted(items, owners[mine]), shares[mine])


@dataclass(frozen=True)
class ProxyTask:
    examples: Examples
    objective: ProxyObjective
    metric: str
    """What a trained network is judged by."""
    weights: Weights
    """Of the score's terms, for training from scratch."""
    gain: tuple[float, float]

    @property
    def is_dense(self) -> bool:
        return self.objective.places is not None

    def looseness(self, orbit: Orbit) -> float:
        """See :meth:`Targets.looseness`."""
        data, step = self.examples.data, orbit.transformation
        views = (step._moves(params, data.form.shape) for params in orbit.parameters(keys_of(data)))
        return 0.0 if data.targets is None or step._needs_labels else data.targets.looseness(views)


def sampler_for(
    data: Dataset, rng: np.random.Generator, balance: bool, points: int | None = None
) -> ExampleSampler:
    return ExampleSampler(
        classes=len(data.classes),
        sides=np.array(data.form.shape[:0:-1]),
        rng=rng,
        balance=balance,
        most_points=points or SETTINGS.points,
        most_items=SETTINGS.dense_items,
    )


def task_of(data: Dataset, seed: int, balance: bool) -> ProxyTask:
    targets = targets_of(data)
    assert targets is not None
    objective = targets.for_proxy(sampler_for(data, np.random.default_rng(seed), balance))
    examples = WholeItems(data) if objective.places is None else Points(data, objective.places)
    if targets.gains_from_variety:
        weights, gain = SETTINGS.from_scratch, SETTINGS.gain_from_scratch
    else:
        weights, gain = SETTINGS.dense, SETTINGS.gain_dense
    return ProxyTask(examples, objective, targets.metric, weights, gain)


def _slices(run: range, size: int) -> Iterator[slice]:
    return (slice(at, min(at + size, run.stop)) for at in run[::size])


def _follow(places: Places, orbit: Orbit, params: Tensor) -> tuple[Places, Tensor]:
    """Each point travels as a box of one pixel, with its number for a class."""
    sides = torch.tensor(orbit.form.shape[:0:-1])
    centres, numbers = places.shares * sides, torch.arange(len(places.owners))
    specks = torch.cat((centres - 0.5, centres + 0.5, numbers[:, None]), 1)
    each = Boxes(specks.split(places.owners.bincount(minlength=len(params)).tolist()))
    moved = torch.cat(
        move(orbit.transformation, each, params, orbit.form.shape, relabel=False).values
    )
    shares, stayed = places.shares.clone(), moved[:, 4].long()
    shares[stayed] = (moved[:, :2] + moved[:, 2:4]) / (2 * sides)
    return Places(places.owners, shares), torch.isin(numbers, stayed)
