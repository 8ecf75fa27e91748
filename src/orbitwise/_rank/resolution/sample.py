"""How many items ``rank`` looks at, and at which size."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from orbitwise._core.dataset import Dataset, in_content_order, subset
from orbitwise._core.targets import KINDS
from orbitwise._io import Source
from orbitwise._models.backbones import Backbone
from orbitwise._rank.budget import affordable_items, affordable_side
from orbitwise._rank.settings import SETTINGS

_MOST_CHECKED_ITEMS, _MOST_CHECKED_SIDE = 2500, 128
_PROBED_ITEMS = 8


class Sample(NamedTuple):
    data: Dataset
    """In content order, so that the order of the rows changes nothing."""
    native_side: int
    """The shorter side of the typical image, as stored."""
    notes: tuple[str, ...] = ()
    """On whatever was given up for time."""
    read_larger: Callable[[], Dataset] | None = None
    """The same items in the same order at up to twice the size, if they were shrunk."""


def sample_for_patches(source: Source, samples: Any, seed: int, size: Any) -> Sample:
    if size is None and KINDS[source.task].has_places:  # spare large images a decoding at 32 pixels
        side, few = SETTINGS.larger_sides[-1], source.sample(samples, seed)[:_PROBED_ITEMS]
        if np.median([*map(min, source.sizes(few))] or 0) >= 2 * side:
            data = source.read(samples, seed, side)
            if (native := source.side(data)) >= side:
                return Sample(in_content_order(data), native)
    data = source.read(samples, seed, size)
    side = min(data.form.shape[1:])
    if data.form.kind != "image":
        return Sample(in_content_order(data), side)
    native = source.side(data)
    affordable = math.sqrt(SETTINGS.pixel_budget / (len(data) * max(1, data.form.views)))
    if data.targets is not None and data.targets.has_places:
        affordable = math.inf  # small objects need the pixels, and only some images are used
    better = [s for s in SETTINGS.larger_sides if side < s <= min(native, affordable)]
    if size is None and better:
        side = better[-1]
        data = source.read(samples, seed, side)
    data, larger = in_content_order(data), min(2 * side, native, _MOST_CHECKED_SIDE)
    if data.y is None or larger < 1.5 * side or len(data) > _MOST_CHECKED_ITEMS:
        return Sample(data, native)
    rows, places = np.unique(source.rows_of(data), return_inverse=True)
    return Sample(data, native, (), lambda: subset(source.decode(rows, larger), places))


def sample_for_backbone(
    source: Source,
    samples: Any,
    seed: int,
    size: Any,
    backbone: Backbone,
    candidates: int,
    *,
    may_shrink: bool,
) -> Sample:
    """With ``may_shrink``, there are fewer than ``samples`` items if so many would take long."""
    data, notes = source.read(samples, seed, size), []
    side = min(data.form.shape[1:])
    if data.form.kind != "image":
        return Sample(in_content_order(data), side)
    native = source.side(data)
    best = side if size else affordable_side(backbone, native, len(data), candidates)
    if size is None and best < min(native, backbone.size):
        notes.append(
            f"To finish in minutes, the backbone saw {best} pixels and not its own "
            f"{backbone.size}. Pass the --size that you will fine-tune at."
        )
    if may_shrink and (most := affordable_items(backbone, best, candidates)) < len(data):
        samples = most
        notes.append(f"To finish in minutes, {most} items were used. --samples N takes more.")
    if notes or best != side:
        data = source.read(samples, seed, size if best == side else best)
    return Sample(in_content_order(data), native, tuple(notes))
