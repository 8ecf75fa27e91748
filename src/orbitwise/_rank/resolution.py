"""The size at which ``rank`` looks at large images, and whether that hides anything."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, in_content_order, subset
from orbitwise._core.targets.classes import ClassProxy
from orbitwise._io import DataLike, read
from orbitwise._models.backbones import Backbone
from orbitwise._rank.budget import affordable_items, affordable_side
from orbitwise._rank.effects import estimate
from orbitwise._rank.meter import Meter

_PIXEL_BUDGET = 1000 * 32 * 32
_SIDES = (48, 64)
_MOST_CHECKED_ITEMS, _MOST_CHECKED_SIDE = 2500, 128


def read_for_analysis(
    data: DataLike, labels: Any, *, size: Any, **options: Any
) -> tuple[Dataset, Callable[[], Dataset] | None]:
    """The sample in content order, and a way to read it larger if it was shrunk."""
    sample = read(data, labels, size=size, **options)
    if sample.form.kind != "image":
        return in_content_order(sample), None
    native, side = native_side(data, sample), min(sample.form.shape[1:])
    affordable = math.sqrt(_PIXEL_BUDGET / (len(sample) * max(1, sample.form.views)))
    has_places = sample.targets is not None and sample.targets.has_places
    if has_places:  # small objects need the pixels, and only some of the images are used
        affordable = _SIDES[-1]
    if size is None and (better := [s for s in _SIDES if side < s <= min(native, affordable)]):
        side = better[-1]
        sample = read(data, labels, size=side, **options)
    larger = min(2 * side, native, _MOST_CHECKED_SIDE)
    if sample.y is None or larger < 1.5 * side or len(sample) > _MOST_CHECKED_ITEMS:
        return in_content_order(sample), None
    return in_content_order(sample), lambda: read(data, labels, size=larger, **options)


def read_for_backbone(
    data: DataLike,
    labels: Any,
    backbone: Backbone,
    candidates: int,
    *,
    size: Any,
    samples: Any,
    may_shrink: bool,
    **options: Any,
) -> tuple[Dataset, list[str]]:
    """The sample in content order, and notes on whatever was given up for time."""
    sample = read(data, labels, size=size, samples=samples, **options)
    notes: list[str] = []
    if sample.form.kind != "image":
        return in_content_order(sample), notes
    side, count = min(sample.form.shape[1:]), len(sample)
    if size is None:
        native = native_side(data, sample)
        best = affordable_side(backbone, native, count, candidates)
        if best < min(native, backbone.size):
            notes.append(
                f"To finish in minutes, the backbone saw {best} pixels and not its own "
                f"{backbone.size}. Pass the --size that you will fine-tune at."
            )
        size, side = (None if best == side else best), best
    if may_shrink and (most := affordable_items(backbone, side, candidates)) < count:
        samples = most
        notes.append(f"To finish in minutes, {most} items were used. --samples N takes more.")
    if notes or side != min(sample.form.shape[1:]):
        sample = read(data, labels, size=size, samples=samples, **options)
    return in_content_order(sample), notes


def native_side(data: DataLike, sample: Dataset) -> int:
    """The shorter side of the typical image, as stored."""
    if isinstance(data, Dataset):
        return min(data.form.shape[1:])
    return (sample.stored and sample.stored.side) or min(sample.form.shape[1:])


def detail_warning(
    meter: Meter, larger: Dataset, meter_for: Callable[[Dataset], Meter]
) -> list[str]:
    """A warning if the same items are clearly easier to tell apart at a larger size."""
    objective, data = meter.task.objective, meter.data
    if not isinstance(objective, ClassProxy) or not np.array_equal(larger.rows, np.sort(data.rows)):
        return []
    larger = subset(larger, np.searchsorted(larger.rows, data.rows))
    found = (m.proxy.plain.probabilities for m in (meter, meter_for(larger)))
    small, large = (objective.hits(torch.from_numpy(probabilities)) for probabilities in found)
    if estimate(large - small, meter.groups).low <= 0:
        return []
    side, better = data.form.shape[1], larger.form.shape[1]
    return [
        f"Shrinking to {side} pixels hides detail that matters: the proxy model gets "
        f"{small.mean():.0%} right there, and {large.mean():.0%} at {better}. Try --size {better}."
    ]
