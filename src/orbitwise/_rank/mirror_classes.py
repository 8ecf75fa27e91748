"""Classes that are each other's mirror image, such as signs that point left and right.

In photos, light and background can hide a small arrow from the proxy model. The directions of
edges ignore the light (Dalal and Triggs, 2005), and a class's mean ignores the background.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.targets.objectives import ProxyObjective
from orbitwise._rank.effects import Outcome, estimate
from orbitwise._rank.settings import SETTINGS
from orbitwise._samples.intervals import for_each_of

Pairs = list[tuple[int, int]]

_SIDE, _CELL, _DIRECTIONS, _MOST_IMAGES = 32, 4, 8, 2500


def mirror_classes(images: Tensor, labels: np.ndarray, groups: np.ndarray) -> Pairs:
    """The pairs of labels that ``hflip`` swaps.

    Edges are too coarse for other flips: they take a warning sign for "give way" upside down.
    """
    images, labels, groups = images[:_MOST_IMAGES], labels[:_MOST_IMAGES], groups[:_MOST_IMAGES]
    grey = torch.cat([part.float().mean(1, keepdim=True) for part in images.split(64)])
    grey = functional.interpolate(grey, _SIDE, mode="bilinear", antialias=True)
    names, labels = np.unique(labels, return_inverse=True)
    edges, mirrored = (torch.cat([*map(_edges, x.split(256))]) for x in (grey, grey.flip(-1)))
    found = _pairs(edges, mirrored, labels, groups)
    return [(int(names[a]), int(names[b])) for a, b in found]


def as_a_toss(outcome: Outcome, pairs: Pairs, objective: ProxyObjective) -> Outcome:
    """A model that ignores the flip can only guess between the classes of a pair."""
    shared = outcome.probabilities.copy()
    for pair in pairs:
        shared[:, pair] = shared[:, pair].mean(1, keepdims=True)
    before, after = (objective.losses(torch.from_numpy(p)) for p in (outcome.probabilities, shared))
    return replace(outcome, gains=outcome.gains + (before - after).numpy(), probabilities=shared)


def _edges(grey: Tensor) -> Tensor:
    """For each image a unit vector: how strong each direction of edge is in each cell."""
    down, across = torch.gradient(grey, dim=(2, 3))
    angles = torch.arange(_DIRECTIONS)[:, None, None] * (2 * math.pi / _DIRECTIONS)
    along = across * angles.cos() + down * angles.sin()
    nearest = (along - math.cos(2 * math.pi / _DIRECTIONS) * across.hypot(down)).relu_()
    return functional.normalize(functional.avg_pool2d(nearest, _CELL).sqrt_().flatten(1))


def _pairs(edges: Tensor, mirrored: Tensor, labels: np.ndarray, groups: np.ndarray) -> Pairs:
    """A flip keeps the even part of the edges and negates the odd one. So the classes of a pair
    have one even part, and opposite odd parts."""
    members = functional.one_hot(torch.from_numpy(labels)).float()
    apart = torch.from_numpy(groups[:, None] != groups)  # an image's own noise must not count
    counts = apart.float() @ members
    even, odd = (edges + mirrored) / 2, (edges - mirrored) / 2
    evens, odds = ((part @ part.T * apart) @ members for part in (even - even.mean(0), odd))
    same, leaning = (members.T @ sums / (members.T @ counts) for sums in (evens, odds))
    sizes = leaning.diagonal() + leaning.diagonal()[:, None]
    distances = same.diagonal() + same.diagonal()[:, None] - 2 * same + sizes + 2 * leaning
    nearest = distances.nan_to_num(math.inf).argmin(1).tolist()
    confidence = for_each_of(len(nearest) ** 2, SETTINGS.merger)

    def leans_away(label: int, other: int) -> bool:
        """Image by image: a rare class may have only two or three signs."""
        towards = (odds[:, other] / counts[:, other]).numpy()[labels == label]
        return estimate(towards, np.arange(len(towards)), confidence).high < 0

    return [
        (a, b)
        for a, b in enumerate(nearest)
        if a < b
        and nearest[b] == a
        and -2 * leaning[a, b] > SETTINGS.least_opposition * sizes[a, b]
        and leans_away(a, b)
        and leans_away(b, a)
    ]
