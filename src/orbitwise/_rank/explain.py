"""Why a candidate scored as it did: by class, by pairs of classes, and in the user's own items."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.dataset import Dataset, classes_or_one, first_views, keys_of, subset
from orbitwise._core.form import to_float
from orbitwise._core.orbit import Orbit
from orbitwise._core.result import NOT_IN_JSON, Record
from orbitwise._core.targets import as_arrays
from orbitwise._core.transformation import Transformation, move, require_applicable
from orbitwise._rank.effects import Confusion
from orbitwise._rank.proxy.kernel import Codes
from orbitwise._rank.scorer import Scorer
from orbitwise.transforms._moving import swapped_by

_EXAMPLES, _PAIRS, _COLLIDING_CONFUSIONS, _ITEMS_PER_CLASS = 6, 3, 3, 60
_DRAWS = 5


@dataclass(frozen=True, eq=False, kw_only=True)
class Collision(Record):
    """Two items of different classes that look alike once the first is transformed."""

    classes: tuple[str, str]
    rows: tuple[int, int]
    files: tuple[str, str] | None
    pictures: np.ndarray = field(metadata=NOT_IN_JSON)
    """The first item, its colliding view, and the second item."""


def class_gains(scorer: Scorer, step: Transformation) -> tuple[float, ...]:
    """The score within each class or tag; 0 for one with no example in the sample."""
    terms, objective = scorer.terms(step), scorer.objective
    shared = scorer.weights.variety * terms.variety - terms.looseness
    own = (scorer.gains(step) - shared) / objective.weights.numpy() + shared
    members = zip(objective.numbers.tolist(), objective.members, strict=False)
    gains = {number: float(own[mine].mean()) for number, mine in members if mine.any()}
    count = len(scorer.data.classes) if len(objective.members) else 0  # numbers have no members
    return tuple(gains.get(number, 0.0) for number in range(count))


def mixed_effect(
    gains: Sequence[float], found: Sequence[Confusion], names: Sequence[str]
) -> str | None:
    """A remark for a transformation that helps most classes and merges some."""
    helped = sum(gain > 0 for gain in gains)
    if not found or 2 * helped <= np.count_nonzero(gains):
        return None
    pairs = ", and ".join(f"{names[c.first]} with {names[c.second]}" for c in found)
    return f"helps {helped} of {np.count_nonzero(gains)} classes, but merges {pairs}"


def flip_idx(
    scorer: Scorer, step: Transformation, offer: Transformation | None
) -> tuple[int, ...] | None:
    """Of the pairs that the targets show, unless the flip harms even so."""
    swaps = swapped_by(step, scorer.meter.sample)
    if swaps is None or (swaps.swaps and offer is None and step._relabelling != swaps):
        return None
    is_sound = scorer.effect(offer or step).verdict != "harms"
    return tuple(swaps.order(len(scorer.data.classes))) if is_sound else None


def relabel_of(step: Transformation, names: Sequence[str]) -> tuple[tuple[str, str], ...] | str:
    """A result's ``relabel``, for a step that carries one."""
    assert step._relabelling is not None
    return tuple((names[a], names[b]) for a, b in step._relabelling.swaps) or "negate"


def example_items(data: Dataset) -> Dataset:
    """A few items, of as many classes as possible."""
    firsts = np.unique(classes_or_one(data), return_index=True)[1]
    others = np.setdiff1d(np.arange(min(len(data), 2 * _EXAMPLES)), firsts)
    return subset(data, np.concatenate([firsts, others])[:_EXAMPLES])


def example_views(items: Dataset, orbit: Orbit) -> np.ndarray:
    """One view of each item, walking through the orbit."""
    views = list(orbit.views(items.x, keys_of(items), torch.float32))
    moved = views[1:] or views
    return _pictures([moved[i % len(moved)][i] for i in range(len(items))])


def policy_pictures(data: Dataset, policy: Transformation, seed: int) -> dict[str, Any]:
    """A result's ``policy_examples``, with their masks or boxes."""
    items = example_items(data)
    orbit = Orbit(require_applicable(policy, data.form), data.form, 1 + _DRAWS, None, seed, True)
    views = orbit.views(items.x, keys_of(items), torch.float32)
    draws = [items.targets]
    if items.targets is not None and items.targets.has_places:
        for params in orbit.parameters(keys_of(items)):
            draws.append(move(orbit.transformation, items.targets, params, data.form.shape))
    return {"policy_examples": _pictures(list(views)).swapaxes(0, 1).copy(), **as_arrays(draws)}


def collisions(scorer: Scorer, orbit: Orbit, found: Sequence[Confusion]) -> tuple[Collision, ...]:
    """Of whole items; there are none for masks or boxes, or where detail tells classes apart."""
    can_show = scorer.data.y is not None and not scorer.meter.has_windows
    found = found[:_COLLIDING_CONFUSIONS] if can_show else ()
    return tuple(hit for confusion in found for hit in _collide(scorer, orbit, confusion))


def _collide(scorer: Scorer, orbit: Orbit, confusion: Confusion) -> list[Collision]:
    """The most alike pairs among those that the transformation brought nearer."""
    proxy, classes = scorer.meter.patches, (confusion.first, confusion.second)
    rows = [np.flatnonzero(classes_or_one(scorer.data) == c)[:_ITEMS_PER_CLASS] for c in classes]
    first, second = (subset(scorer.data, part) for part in rows)
    views, others = list(orbit.views(first.x, keys_of(first), torch.float32)), first_views(second)
    targets, *codes = (Codes.of(proxy.kernel.rounded(proxy.features(x))) for x in (others, *views))
    likeness, view = torch.stack([proxy.kernel(each, targets) for each in codes]).cpu().max(0)
    likeness[view == 0] = 0
    chosen: list[Collision] = []
    while len(chosen) < _PAIRS and likeness.max() > 0:
        i, j = divmod(int(likeness.argmax()), len(second))
        likeness[i], likeness[:, j] = 0, 0
        chosen.append(
            Collision(
                classes=(first.classes[classes[0]], first.classes[classes[1]]),
                rows=(int(first.rows[i]), int(second.rows[j])),
                files=(first.files[i], second.files[j]) if first.files and second.files else None,
                pictures=_pictures([views[0][i], views[int(view[i, j])][i], others[j]]),
            )
        )
    return chosen


def _pictures(items: Sequence[Tensor]) -> np.ndarray:
    are_bytes = all(item.dtype == torch.uint8 for item in items)
    return torch.stack([item if are_bytes else to_float(item).float() for item in items]).numpy()
