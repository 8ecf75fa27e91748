"""For each kind of target: the examples that the proxy model learns from, and its objective."""

from dataclasses import dataclass
from functools import singledispatch

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.dataset import Dataset, targets_of
from orbitwise._core.targets import IGNORE, Boxes, Classes, Masks, Numbers, Tags, Targets
from orbitwise._rank.proxy.examples import Items, Places, Points
from orbitwise._rank.proxy.objectives import ManyTags, Objective, OneClass, Quantities
from orbitwise._rank.settings import SETTINGS, Weights

_NEAR_MISS = (0.3, 0.6)  # from a box's centre, in its own sides
_AT_THE_CENTRE = 0.25


@dataclass(frozen=True)
class Task:
    examples: Items
    objective: Objective
    metric: str
    """What a trained network is judged by."""
    weights: Weights = SETTINGS.from_scratch
    """Of the score's terms, for training from scratch."""
    gain: tuple[float, float] = SETTINGS.gain_from_scratch

    @property
    def is_dense(self) -> bool:
        return isinstance(self.examples, Points)


def task_of(data: Dataset, seed: int, balance: bool) -> Task:
    targets = targets_of(data)
    assert targets is not None
    return _task(targets, data, np.random.default_rng(seed), balance)


@singledispatch
def _task(targets: Targets, data: Dataset, luck: np.random.Generator, balance: bool) -> Task:
    raise NotImplementedError(type(targets))


@_task.register
def _(targets: Classes, data: Dataset, luck: np.random.Generator, balance: bool) -> Task:
    return Task(Items(data), OneClass(targets, len(data.classes), balance), "accuracy")


@_task.register
def _(targets: Tags, data: Dataset, luck: np.random.Generator, balance: bool) -> Task:
    return Task(Items(data), ManyTags(targets, balance), "mean AP")


@_task.register
def _(targets: Numbers, data: Dataset, luck: np.random.Generator, balance: bool) -> Task:
    return Task(Items(data), Quantities(targets), "R²", SETTINGS.dense, SETTINGS.gain_dense)


@_task.register
def _(targets: Masks, data: Dataset, luck: np.random.Generator, balance: bool) -> Task:
    """Pixels, as many of a small class as of a large one."""
    masks = targets.values[: SETTINGS.dense_items].numpy()
    flat, (height, width) = masks.ravel(), masks.shape[1:]
    known = np.flatnonzero(flat != IGNORE)
    chosen = known[_draw(flat[known], luck, balance)]
    owners, rows, columns = np.unravel_index(chosen, masks.shape)
    shares = np.c_[(columns + 0.5) / width, (rows + 0.5) / height]
    examples, objective = _at_points(data, owners, shares, flat[chosen], len(data.classes), balance)
    return Task(examples, objective, "mean IoU", SETTINGS.dense, SETTINGS.gain_dense)


@_task.register
def _(targets: Boxes, data: Dataset, luck: np.random.Generator, balance: bool) -> Task:
    """The centres of boxes, against a further class: near misses, and places at random."""
    sides, nothing = np.array(data.form.shape[:0:-1]), len(data.classes)
    found = []
    for owner, boxes in enumerate(map(Tensor.numpy, targets.values[: SETTINGS.dense_items])):
        boxes = boxes[np.lexsort(boxes[:, :4].round(2).T)]  # formats list them in any order
        centres, sizes = (boxes[:, :2] + boxes[:, 2:4]) / 2, boxes[:, 2:4] - boxes[:, :2]
        angles = luck.uniform(0, 2 * np.pi, len(boxes))
        offsets = np.c_[np.cos(angles), np.sin(angles)] * luck.uniform(*_NEAR_MISS, (len(boxes), 1))
        anywhere = luck.random((max(1, len(boxes)), 2)) * sides
        misses = np.r_[centres + offsets * sizes, anywhere].clip(0.5, sides - 0.5)
        misses = misses[(np.abs(misses[:, None] - centres) > _AT_THE_CENTRE * sizes).any(2).all(1)]
        labels = np.r_[boxes[:, 4], np.full(len(misses), nothing)]
        found.append(np.c_[np.full(len(labels), owner), np.r_[centres, misses] / sides, labels])
    table = np.concatenate(found)
    table = table[_draw(table[:, 3], luck, balance)]
    examples, objective = _at_points(
        data, table[:, 0], table[:, 1:3], table[:, 3], nothing + 1, balance
    )
    return Task(examples, objective, "AP", SETTINGS.dense, SETTINGS.gain_dense)


def _draw(labels: np.ndarray, luck: np.random.Generator, balance: bool) -> np.ndarray:
    """Ascending places in ``labels``. A small class gives all that it has."""
    left, chosen = SETTINGS.points, [np.zeros(0, np.int64)]
    pools = [np.flatnonzero(labels == c) for c in np.unique(labels)]
    pools = (
        sorted(pools, key=lambda pool: (len(pool), pool[0]))
        if balance
        else [np.arange(len(labels))]
    )
    for done, pool in enumerate(pools):
        chosen.append(luck.choice(pool, min(len(pool), left // (len(pools) - done)), replace=False))
        left -= len(chosen[-1])
    return np.sort(np.concatenate(chosen))


def _at_points(
    data: Dataset,
    owners: np.ndarray,
    shares: np.ndarray,
    labels: np.ndarray,
    classes: int,
    balance: bool,
) -> tuple[Points, Objective]:
    places = Places(torch.tensor(owners).long(), torch.tensor(shares).float())
    return Points(data, places), OneClass(Classes(torch.tensor(labels).long()), classes, balance)
