"""Finding bursts, video frames, and files that were saved again with noise or another exposure.

Items are compared as patterns: smoothed, aligned, and with their mean and contrast taken out. Flat
images are then far from everything. No distance means "copy" in every dataset, so an item's near
copies are the neighbours that a clear gap sets apart from its other neighbours.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.batches import joined
from orbitwise._core.dataset import Dataset, Rows, first_views, keys_of
from orbitwise._samples.copies import components, independent_groups

# Among unrelated items that vary in d ways, the nearest is this much nearer than the next with a
# chance of 0.4 ** d: 1% for as few as five.
_GAP = 0.4
# Distances are in units of an item's own contrast; unrelated patterns are 1.41 apart.
_FARTHEST = 0.5
_ROUNDING = 0.01  # a gap between distances below this means nothing
_MOST_CONTRAST_RATIO = 1.5
_LONGEST_BURST = 32
# A larger set that is also this much of a class is what the class looks like.
_FEW, _MOST_SHARE_OF_CLASS = 4, 1 / 3
_SIDE, _LENGTH, _MOST_SHIFT = 32, 256, 2
_VALUES_AT_ONCE = 2**21
_MOST_SEARCHED_WHOLE = 2048
_MOST_IN_A_CELL = 512
_TREES = 3


def related_groups(data: Dataset) -> Rows:
    """Numbers from 0 that join :func:`independent_groups` and near copies."""
    if "_related_groups" not in vars(data):
        groups = independent_groups(data)
        merged = components(int(groups.max()) + 1, groups[near_pairs(data)])
        vars(data)["_related_groups"] = merged[groups]
    related: Rows = vars(data)["_related_groups"]
    return related


def count_near_copies(data: Dataset) -> int:
    """The items that :func:`related_groups` puts in a larger group than they had without it."""
    before, after = independent_groups(data), related_groups(data)
    return int((np.bincount(after)[after] > np.bincount(before)[before]).sum())


def near_pairs(data: Dataset) -> Rows:
    """Pairs of rows. Of identical items, the first stands for all."""
    _, first, which = np.unique(keys_of(data), return_index=True, return_inverse=True)
    if len(first) < 3:
        return np.zeros((0, 2), np.int64)
    pairs = _set_apart(_smoothed(first_views(data), first))
    labels = np.zeros(len(data), np.int64) if data.y is None else data.y.numpy()
    family = components(len(first), pairs)
    item, label = np.unique(np.stack([which, labels]), axis=1)
    (whose, label_of), held = np.unique(np.stack([family[item], label]), axis=1, return_counts=True)
    is_class = held > np.maximum(_FEW, _MOST_SHARE_OF_CLASS * np.bincount(label)[label_of])
    found: Rows = first[pairs[~np.isin(family[pairs[:, 0]], whose[is_class])]]
    return found


def patterns(data: Dataset) -> Tensor:
    """A unit vector for each item."""
    return _pattern(_smoothed(first_views(data), np.arange(len(data))).flatten(1))


def _smoothed(x: Tensor, rows: Rows) -> Tensor:
    """N×H×W: small grey images, or signals with a row for each channel."""
    size = min(x.shape[-2], _SIDE), min(x.shape[-1], _SIDE if x.ndim == 4 else _LENGTH)
    small, at_once = torch.empty(len(rows), *size), max(1, _VALUES_AT_ONCE // x[0].numel())
    for room, part in zip(small.split(at_once), torch.from_numpy(rows).split(at_once), strict=True):
        items = x[part].float().mean(1) if x.ndim == 4 else x[part].float()
        room[:] = items if items.shape[1:] == size else functional.adaptive_avg_pool2d(items, size)
    small /= max(float(small.max()), -float(small.min()), torch.finfo().tiny)
    if x.ndim == 3:  # channels have offsets of their own, and are no axis to shift along
        return (small - small.mean(2, keepdim=True)).flatten(1)[:, None]
    return small


def _set_apart(items: Tensor) -> Rows:
    """Pairs in which each is on the near side of the other's gap."""
    count = len(items)
    coarse, spectra = (torch.cat(p) for p in zip(*map(_summaries, items.split(2048)), strict=True))
    searches = (likely_neighbours(s, _LONGEST_BURST + 1) for s in (coarse, spectra))
    others = torch.cat(list(searches), 1).sort().values
    distance = _aligned_distances(items, others)
    distance[:, 1:][others[:, 1:] == others[:, :-1]] = torch.inf
    distance[others == torch.arange(count)[:, None]] = torch.inf
    distance, order = distance.sort(stable=True)
    others = others.gather(1, order)[:, :-1]
    inner, outer = distance[:, :-1], distance[:, 1:]
    is_gap = (inner < _FARTHEST) & (inner < _GAP * outer) & outer.isfinite()
    is_near = is_gap.flip(1).cummax(1).values.flip(1)
    one, other = is_near.nonzero()[:, 0], others[is_near]
    contrast = items.flatten(1).std(1, correction=0)
    keep = torch.isin(one * count + other, other * count + one)
    low, high = torch.stack([contrast[one], contrast[other]]).aminmax(dim=0)
    keep &= (one < other) & (high < _MOST_CONTRAST_RATIO * low)
    return torch.stack([one, other], 1)[keep].numpy()


def _summaries(items: Tensor) -> tuple[Tensor, Tensor]:
    """Two short vectors to search by: one that noise hardly moves, and one that shifts do not."""
    height, width = items.shape[1:]
    size = (min(height, 8), min(width, 64 // min(height, 8)))
    coarse = functional.adaptive_avg_pool2d(items, size)
    spectrum = torch.fft.rfft2(items - items.mean((1, 2), keepdim=True)).abs()
    low = spectrum.roll(size[0] // 2, 1)[:, : size[0], : size[1]]
    return _pattern(coarse.flatten(1)), _pattern(low.flatten(1).sqrt())


def _aligned_distances(items: Tensor, others: Tensor) -> Tensor:
    """From each item to each of its ``others``, at the best of a few shifts."""
    down, across = (min(_MOST_SHIFT, side // 12) for side in items.shape[1:])
    step = (2 if down else 1, 2 if across else 1)

    def shifted(part: Tensor) -> Tensor:
        part = functional.avg_pool2d(part, step, 1)  # halves the noise
        windows = part.unfold(1, part.shape[1] - 2 * down, 1).unfold(
            2, part.shape[2] - 2 * across, 1
        )
        return windows[..., :: step[0], :: step[1]]

    at_once = max(1, _VALUES_AT_ONCE // (items[0].numel() * 16))
    parts = items.split(at_once)
    centred = joined((_pattern(shifted(p)[:, down, across].flatten(1)) for p in parts), len(items))
    likeness = (
        (_pattern(shifted(part).flatten(3).flatten(1, 2)) @ centred[near].mT).amax(1)
        for part, near in zip(parts, others.split(at_once), strict=True)
    )
    return (2 - 2 * joined(likeness, len(items))).clamp(min=_ROUNDING**2).sqrt()


def _pattern(values: Tensor) -> Tensor:
    # Below eps lies rounding, and a constant item must resemble nothing.
    return functional.normalize(values - values.mean(-1, keepdim=True), dim=-1, eps=1e-4)


def likely_neighbours(points: Tensor, count: int) -> Tensor:
    """For each point the rows of ``count`` near ones, itself among them.

    A large set is halved again and again, in several ways, and searched within the cells.
    """
    rows = torch.arange(len(points))
    count = min(count, len(points))
    if len(points) <= _MOST_SEARCHED_WHOLE:
        return torch.cat([(part @ points.T).topk(count).indices for part in points.split(512)])
    rng = np.random.default_rng(0)
    found = torch.empty(len(points), _TREES, count, dtype=torch.int64)
    likeness = torch.empty(found.shape)
    for tree in range(_TREES):
        for cell in _cells(points, rows, rng):
            best = (points[cell] @ points[cell].T).topk(count, sorted=False)
            found[cell, tree], likeness[cell, tree] = cell[best.indices], best.values
    return joined(map(_best_distinct, found.split(2048), likeness.split(2048)), len(points))


def _best_distinct(found: Tensor, likeness: Tensor) -> Tensor:
    """From points×trees×count, the best ``count`` of each point."""
    rows, order = found.flatten(1).sort(stable=True)
    likeness = likeness.flatten(1).gather(1, order)
    likeness[:, 1:][rows[:, 1:] == rows[:, :-1]] = -torch.inf
    return rows.gather(1, likeness.topk(found.shape[2]).indices)


def _cells(points: Tensor, rows: Tensor, rng: np.random.Generator) -> Iterator[Tensor]:
    if len(rows) <= _MOST_IN_A_CELL:
        yield rows
        return
    # The line between two of the points follows the data's spread, and hardly its noise.
    one, other = points[rows[torch.from_numpy(rng.choice(len(rows), 2, replace=False))]]
    for half in rows[(points[rows] @ (one - other)).argsort(stable=True)].chunk(2):
        yield from _cells(points, half, rng)
