"""Measuring one transformation on one sample. A meter keeps no results, so it can be sent away."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, first_views, keys_of
from orbitwise._core.form import Shape
from orbitwise._core.orbit import Orbit
from orbitwise._core.targets import Relabelling
from orbitwise._core.transformation import Transformation
from orbitwise._rank.effects import Outcome
from orbitwise._rank.mirror_classes import Pairs, as_a_toss, mirror_classes
from orbitwise._rank.proxy.api import Proxy, centres_for
from orbitwise._rank.proxy.backbone import NetworkFeatures
from orbitwise._rank.proxy.features import patch_features
from orbitwise._rank.proxy.model import Gram
from orbitwise._rank.proxy.tasks import Features, ProxyTask
from orbitwise._rank.proxy.two_scales import TwoScales, acts_on_detail, when_shrunk
from orbitwise._rank.relabelling import find_relabelling
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._families.symmetries import poses
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._moving import can_relabel, swapped_by
from orbitwise.transforms._products import Occasional, always, leaves

_USUAL_PIXELS = 32 * 32
_FEW_ITEMS = 8
_MOST_ROWS = 3000  # the solve is cubic in them


class Trial(NamedTuple):
    step: Transformation
    as_whole: bool = False
    """With as many views as a product gets."""


@dataclass(frozen=True)
class Measurement:
    """The arrays hold a value for each example. See :class:`Terms` for the first three."""

    patches: np.ndarray
    shift: np.ndarray
    backbone: np.ndarray
    outcome: Outcome
    views: int = 1
    spread: float = 0.0
    looseness: float = 0.0
    strangeness: np.ndarray | None = None
    relabelling: Relabelling | None = None
    """What the step seems to do to the labels."""


class Meter:
    """With a ``network``, it measures for fine-tuning that; without, for training from scratch."""

    def __init__(
        self,
        task: ProxyTask,
        groups: np.ndarray,
        seed: int,
        device: torch.device,
        *,
        sample: Dataset,
        most: int | None = None,
        network: Any = None,
        patches: Features | None = None,
        trained: Shape | None = None,
        zoom: float = 1,
    ) -> None:
        """Strengths in pixels are for items of the ``trained`` shape, by default the data's own.
        Training sees them ``zoom`` times as large as they are here. The ``sample`` has the items
        before any window was cut from them."""
        data = task.examples.data
        self.trained, self.zoom = trained or data.form.shape, zoom
        self.task, self.groups, self.seed, self.most = task, groups, seed, most
        self.sample, self._mirror_classes = sample, Pairs()
        if task.objective.labels is not None and not task.is_dense and data.form.kind == "image":
            self._mirror_classes = mirror_classes(first_views(data), task.objective.labels, groups)
        self.features = None if network is None else NetworkFeatures(network, data, device)
        size = len(task.examples.owners.unique())
        size *= max(1, math.prod(data.form.shape[1:]) // _USUAL_PIXELS)
        affordable = SETTINGS.view_budget // max(size, len(groups))
        self.views = most or min(max(affordable, SETTINGS.fewest_views), SETTINGS.most_views)
        # A product's orbit is far larger, and with few views each further step looks harmful.
        self.product_views = most or max(self.views, SETTINGS.fewest_product_views)
        kind = {"local": task.is_dense, "may_shrink": network is not None}
        self.patches = Proxy(task, groups, patches or patch_features(data, seed, device, **kind))
        self.proxy = self.patches if self.features is None else Proxy(task, groups, self.features)

    @property
    def data(self) -> Dataset:
        return self.task.examples.data

    @property
    def has_windows(self) -> bool:
        return isinstance(self.task.examples, TwoScales)

    def as_analysed(self, step: Transformation) -> Transformation:
        return step if self.zoom == 1 else when_shrunk(step, self.trained, self.zoom)

    def orbit(self, step: Transformation, views: int | None = None) -> Orbit:
        most = views or (self.product_views if is_product(step) else self.views)
        orbit = Orbit.plan(
            self.as_analysed(step), self.data.form, most=most, drawn=most, seed=self.seed
        )
        return orbit.evenly_spread()

    def measure(self, trial: Trial) -> Measurement:
        step, nothing = trial.step, np.zeros(len(self.groups))
        orbit = self.orbit(step, self.product_views if trial.as_whole else None)
        if orbit.size == 1:
            return Measurement(nothing, nothing, nothing, self.proxy.plain)
        change = step._relabelling
        mirrored = None if change is None else self.task.objective.relabelled(change)
        patches, (drawn, gram) = self.patches, self._patch_gram(orbit)
        augmented = patches.augmented(gram, orbit.size, mirrored)
        averaged = self._as_invariant(step, patches.averaged(gram, orbit.size, mirrored))
        found = Measurement(
            patches=(augmented.gains + averaged.gains) / 2,
            shift=self._shift(orbit, gram, augmented),
            backbone=nothing,
            outcome=averaged,
            views=drawn.size,
            spread=patches.spread(gram.rows, drawn),
            looseness=self.task.looseness(drawn),
            strangeness=patches.strangeness(gram) if step.is_group else None,
            relabelling=self._relabelling(step, patches, gram),
        )
        return found if self.features is None else self._with_backbone(found, trial, orbit)

    def resizes(self, step: Transformation) -> bool:
        """Whether it can halve or double a box's area: a box of the old size is then a miss."""
        if self.data.targets is None or not self.data.targets.has_sizes:
            return False
        orbit = self.orbit(step)
        for params in orbit.parameters(keys_of(self.data)[:_FEW_ITEMS]):
            moves = orbit.transformation._moves(params, orbit.form.shape) or ()
            areas = math.prod((move[:, :2, :2].det().abs() for move in moves), start=torch.ones(1))
            if areas.log2().abs().max() > 1:
                return True
        return False

    def gain_over_shuffled(self) -> np.ndarray:
        """Per example, how much better its own image predicts its target than another's does.

        Both know where targets usually lie, such as sky at the top, so that cancels.
        """
        task, mine = self.task, self.patches
        task = replace(task, examples=task.examples.shuffled())
        found = (p.plain.probabilities for p in (Proxy(task, self.groups, mine.features), mine))
        wrong, right = (task.objective.losses(torch.from_numpy(each)) for each in found)
        return (wrong - right).numpy()

    def _patch_gram(self, orbit: Orbit) -> tuple[Orbit, Gram]:
        """Views that hardly differ are not worth many draws, nor many centres."""
        if orbit.whole and orbit.size <= SETTINGS.fewest_views:
            return orbit, self.patches.gram(orbit)
        few = replace(orbit, size=min(orbit.size, SETTINGS.fewest_views))
        spread = self.patches.pilot_spread(few)
        is_mild = spread < SETTINGS.mild_spread and not _is_sometimes(orbit.transformation)
        if is_mild and self.most is None and not orbit.whole:
            orbit = replace(orbit, size=orbit.size // 2)
        return orbit, self.patches.gram(orbit, centres=centres_for(len(self.groups), spread))

    def _shift(self, orbit: Orbit, gram: Gram, augmented: Outcome) -> np.ndarray:
        """A network under a continuous step meets the views alone. This is what it loses."""
        step, own = orbit.transformation, 1 / orbit.size if orbit.whole else 0
        # With half of its rows unchanged, a network is as well off as the augmented model.
        unseen = 1 - 2 * (own + (1 - own) * float(gram.rows.unchanged.mean()))
        if unseen <= 0 or self.features or is_product(step) or not may_shift(step):
            return np.zeros(len(self.groups))
        if self.has_windows and acts_on_detail(step):
            # Means over views keep a fine pattern that most views have lost, and a kernel on a
            # few texture measures takes any noise for another texture. So ask what survives.
            return unseen * self.patches.on_one_view(orbit).gains
        return unseen * (self.patches.on_views_alone(gram, orbit.size, own).gains - augmented.gains)

    def _with_backbone(self, found: Measurement, trial: Trial, orbit: Orbit) -> Measurement:
        assert self.features is not None
        step = trial.step
        if self.most is None and not (orbit.whole and orbit.size <= SETTINGS.fewest_views):
            orbit = self.orbit(step, SETTINGS.backbone_views * (1 + trial.as_whole))
        proxy = self.proxy.with_features(self.features.after(orbit))
        parts = max(1, min(orbit.size - 1, _MOST_ROWS // len(self.groups) - 1))
        gram = proxy.gram(orbit, parts=parts)
        if step._relabelling is None:
            outcome = self._as_invariant(step, proxy.on_each_view(gram, orbit))
        else:
            outcome = proxy.augmented(gram, 2, self.task.objective.relabelled(step._relabelling))
        relabelling = found.relabelling or self._relabelling(step, proxy, gram)
        return replace(found, backbone=outcome.gains, outcome=outcome, relabelling=relabelling)

    def _relabelling(self, step: Transformation, proxy: Proxy, gram: Gram) -> Relabelling | None:
        if not can_relabel(step) or step._relabelling is not None:
            return None
        if (swapped := swapped_by(step, self.sample)) is not None:
            return swapped if swapped.swaps else None
        objective, scores = self.task.objective, proxy.unaugmented(gram)
        found = find_relabelling(objective, *scores, self.groups, len(self.data.classes))
        swaps = [tuple(objective.numbers[[a, b]].tolist()) for a, b in self._swapped_by(step)]
        return (
            Relabelling(tuple(swaps)) if len(swaps) > len(found.swaps if found else ()) else found
        )

    def _swapped_by(self, step: Transformation) -> Pairs:
        """The mirror classes, if the step can mirror an image and leave its label."""
        made = poses([leaf for leaf in leaves(step) if not leaf._needs_labels])
        return self._mirror_classes if poses([parse("hflip")]) <= made else []

    def _as_invariant(self, step: Transformation, outcome: Outcome) -> Outcome:
        """Related items, such as frames of one sign, let the proxy model tell mirror classes by
        their backgrounds. On new items it could not."""
        pairs = self._swapped_by(step)
        return as_a_toss(outcome, pairs, self.task.objective) if pairs else outcome


def is_product(step: Transformation) -> bool:
    return len(leaves(step)) > 1


def may_shift(step: Transformation) -> bool:
    """Not if half of the items stay clean. Nor for a translation, which convolutions ignore."""
    is_rare = isinstance(step, Occasional) and step.chance <= SETTINGS.chance
    return not is_rare and not getattr(always(step), "translates", False)


def _is_sometimes(step: Transformation) -> bool:
    """Its few changed views may be far from the item, though most are near."""
    return any(isinstance(leaf, Occasional) for leaf in leaves(step))
