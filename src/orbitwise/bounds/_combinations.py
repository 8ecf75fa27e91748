"""Choosing among all combinations of a pool of groups (Proposition 3.5 of Zhu et al. 2021)."""

import copy
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orbitwise._core.dataset import Dataset, keys_of, subset
from orbitwise._core.errors import Error
from orbitwise._core.form import to_float
from orbitwise._core.orbit import Orbit
from orbitwise._core.result import Record
from orbitwise._core.transformation import Transformation
from orbitwise._io import DataLike, load
from orbitwise.bounds._bound import Bound
from orbitwise.bounds._checks import positive
from orbitwise.bounds._covers import direct_bound
from orbitwise.bounds._rademacher import generalisation
from orbitwise.transforms._grammar import Spec, product

MAX_POOL = 10

_BATCH = 256

Loss = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True, kw_only=True)
class Combination(Record):
    transform: str
    views: int
    worst_case_loss: float
    """The mean over items of the largest loss on an item's orbit."""
    rademacher: float
    bound: Bound


def combinations(pool: Iterable[Spec]) -> list[Transformation]:
    """The group that each subset of the pool generates, starting with the empty one.

    >>> [group.spec for group in combinations(["hflip", "rot90"])]
    ['none', 'hflip', 'rot90', 'hflip+rot90']
    """
    listed = [pool] if isinstance(pool, str) else list(pool)
    if len(listed) > MAX_POOL:
        raise Error(f"pool has {len(listed)} members; the limit is {MAX_POOL}. Join or drop some.")
    subsets = (itertools.combinations(listed, size) for size in range(len(listed) + 1))
    groups = [product(*members) for members in itertools.chain.from_iterable(subsets)]
    if loose := [group.spec for group in groups if not group.is_group]:
        raise Error(
            f"pool holds {loose[0]}, which is no group, so the worst loss over its views is not "
            "invariant. Use groups such as hflip, rot90 or invert."
        )
    if len({group.spec for group in groups}) < len(groups):
        raise Error("pool holds none, or two members with one name. Name each group once.")
    return groups


def best_combination(
    model: nn.Module,
    data: DataLike,
    labels: Any = None,
    *,
    pool: Iterable[Spec],
    complexity: Any,
    lipschitz: float | None = None,
    loss: Loss | None = None,
    loss_bound: float = 1.0,
    delta: float = 0.05,
) -> tuple[Combination, ...]:
    """Risk bounds for all combinations, least first. All hold at once, so pick the first.

    The model need not be invariant: its loss is replaced by the worst on each orbit.

    Args:
        model: Returns logits.
        pool: Groups, fixed before the data were seen.
        complexity: What :func:`orbitwise.cover` gives for these items and ``combinations(pool)``;
            or a mapping from each combination's spec to a bound on the Rademacher complexity of
            its class of worst-case losses.
        lipschitz: Of the worst-case loss in the input, for the whole class. Without it, only
            covers of radius 0 count.
        loss: From outputs and labels to a loss for each item, in [0, ``loss_bound``]. By default,
            1 minus the probability of the true class.
    """
    groups, top = combinations(pool), positive("loss_bound", loss_bound)
    sample = load(data, labels)
    sample = subset(sample, np.argsort(sample.rows))
    if sample.y is None or not isinstance(model, nn.Module):
        raise Error("best_combination needs a torch.nn.Module and labelled data. Pass both.")
    frozen, found = copy.deepcopy(model).eval(), []
    for group in groups:
        orbit = Orbit.plan(group, sample.form, most=None, drawn=1, seed=0)
        rademacher = _complexity(complexity, group.spec, sample, lipschitz, top)
        worst = _worst_losses(frozen, sample, orbit, loss or _missed_probability, top)
        bound = generalisation(
            worst,
            rademacher=rademacher,
            n=len(sample),
            loss_bound=top,
            delta=delta,
            choices=len(groups),
        )
        found.append(
            Combination(
                transform=group.spec,
                views=orbit.size,
                worst_case_loss=worst,
                rademacher=float(rademacher),
                bound=bound,
            )
        )
    return tuple(sorted(found, key=lambda combination: combination.bound.value))


def _missed_probability(logits: Tensor, labels: Tensor) -> Tensor:
    return 1 - logits.flatten(1).softmax(1).gather(1, labels[:, None])[:, 0]


@torch.no_grad()
def _worst_losses(model: nn.Module, data: Dataset, orbit: Orbit, loss: Loss, top: float) -> float:
    assert data.y is not None
    like, total = next(model.parameters(), torch.empty(0)), 0.0
    for start in range(0, len(data), _BATCH):
        rows = slice(start, start + _BATCH)
        y = data.y[rows].to(like.device)
        views = orbit.views(data.x[rows], keys_of(data)[rows], like.dtype)
        losses = torch.stack([loss(model(to_float(v, like.dtype).to(like)), y) for v in views])
        if losses.shape != (orbit.size, len(y)) or not ((losses >= 0) & (losses <= top)).all():
            raise Error(
                f"loss must give one number from 0 to loss_bound = {top:g} for each item. "
                "Clip it, or raise loss_bound."
            )
        total += float(losses.amax(0).double().sum())
    return total / len(data)


def _complexity(
    source: Any, spec: str, data: Dataset, lipschitz: float | None, top: float
) -> float | Bound:
    assert data.y is not None
    try:
        entry = source[spec]
    except (KeyError, TypeError):
        raise Error(
            f"complexity has no entry for {spec}. Pass "
            "cover(data, transforms=combinations(pool)), or a mapping with every combination."
        ) from None
    if isinstance(source, Mapping):
        return entry
    if source.data.shape != data.form.shape or not np.array_equal(source.data.rows, data.rows):
        raise Error(
            "complexity covers other items, or another size, than data holds. "
            "Call cover with samples='all' and size='native'."
        )
    # A loss depends on the label, so each cell splits by label. Losses lie within ±B/2 of B/2.
    bounds = [
        direct_bound(
            np.unique([cover.assignments, data.y.numpy()], axis=1, return_counts=True)[1],
            cover.distances,
            lipschitz=lipschitz or 0,
            output_bound=top / 2,
        )
        for cover in entry.covers
        if lipschitz is not None or not cover.distances.any()
    ]
    if not bounds:
        raise Error("Without lipschitz, only a cover of radius 0 counts. Add epsilon=0 to cover.")
    return min(bounds, key=float)
