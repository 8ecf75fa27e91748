"""Scoring transformations on one sample, each against the same baseline."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from orbitwise._core.dataset import Dataset
from orbitwise._core.executor import Executor, run_tasks
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.threads import on_all_cores
from orbitwise._core.transformation import Transformation
from orbitwise._rank import effects
from orbitwise._rank.effects import Confusion, Estimate
from orbitwise._rank.proxy.api import Proxy
from orbitwise._rank.proxy.backbone import NetworkFeatures
from orbitwise._rank.proxy.features import shrunk_patch_features
from orbitwise._rank.proxy.kernel import Features
from orbitwise._rank.proxy.model import EXACT_ITEMS
from orbitwise._rank.settings import SETTINGS
from orbitwise._rank.terms import Terms, damped, variety
from orbitwise._samples.near_copies import related_groups
from orbitwise.transforms._grammar import spec_of
from orbitwise.transforms._occasional import Occasional
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import family_of

_USUAL_PIXELS = 32 * 32
_SIDE_BY_SIDE = 8


def reason_not_to_judge(data: Dataset) -> str | None:
    if data.y is None:
        return (
            "Without labels, orbitwise cannot judge whether a transformation keeps classes apart. "
            "These are covering numbers only; add --labels for advice."
        )
    labels, groups = data.y.numpy(), related_groups(data)
    groups_per_class = np.bincount(np.unique(np.stack((labels, groups)), axis=1)[0])
    if np.count_nonzero(groups_per_class) < 2:
        return "The items are all of one class, so there are no labels to judge by. Add a class."
    if np.count_nonzero(groups_per_class > 1) < 2:
        return (
            "Cannot judge the labels: that takes two classes with at least two unrelated items "
            "each. Raise --samples, or add data."
        )
    return None


class Scorer:
    """With a ``network``, it scores for fine-tuning that; without, for training from scratch."""

    def __init__(
        self,
        data: Dataset,
        seed: int,
        device: torch.device,
        *,
        most: int | None = None,
        network: Any = None,
        balance: bool = True,
    ) -> None:
        assert data.y is not None
        self.data, self.labels, self.seed, self.most = data, data.y.numpy(), seed, most
        self.groups = related_groups(data)
        self.item_weights = effects.class_weights(self.labels) if balance else np.ones(len(data))
        self.features = None if network is None else NetworkFeatures(network, data, device)
        self.weights = SETTINGS.from_scratch if network is None else SETTINGS.fine_tuning
        pixels = math.prod(data.form.shape[1:])
        affordable = int(SETTINGS.view_budget / (len(data) * max(1, pixels / _USUAL_PIXELS)))
        self.views = most or min(max(affordable, SETTINGS.fewest_views), SETTINGS.most_views)
        # A product's orbit is far larger, and with few views each further step looks harmful.
        more = min(SETTINGS.view_budget // len(data), SETTINGS.most_product_views)
        self.product_views = most or max(self.views, more, SETTINGS.fewest_product_views)

        def proxy(features: Features | None) -> Proxy:
            return Proxy(data, self.groups, seed, device, features, self.item_weights)

        self.patches = proxy(None if network is None else shrunk_patch_features(data, seed, device))
        self.proxy = self.patches if self.features is None else proxy(self.features)
        self.hits = (self.proxy.plain.probabilities.argmax(1) == self.labels).astype(np.float64)
        """Which left-out items the proxy model gets right without any transformation."""
        self.accuracy = float(np.average(self.hits, weights=self.item_weights))
        self.chance = float(np.bincount(self.labels, self.item_weights).max() / len(data))
        self.known: dict[object, Terms] = {}

    def orbit(self, transformation: Transformation, views: int | None = None) -> Orbit:
        most = views or (self.product_views if _is_product(transformation) else self.views)
        orbit = Orbit.plan(transformation, self.data.form, most=most, drawn=most, seed=self.seed)
        return orbit.evenly_spread()

    def terms(self, step: Transformation, *, as_whole: bool = False) -> Terms:
        """``as_whole`` gives a single step as many views as the products that it is set beside."""
        key: object = spec_of(step) or step
        if as_whole := as_whole and not (_is_product(step) or step.is_group):
            key = key, "as a whole"
        if key not in self.known:
            self.known[key] = self._measure(step, as_whole or _is_product(step))
        return self.known[key]

    def score_all(self, steps: Sequence[Transformation], executor: Executor = None) -> None:
        """Work out their terms side by side: on the executor, or else on the local cores."""
        if executor is None:
            # Large samples and backbones keep all cores busy by themselves, and need the memory.
            most = 1 if self.features or len(self.data) > EXACT_ITEMS else _SIDE_BY_SIDE
            found = on_all_cores(lambda step: (step, self.terms(step)), steps, most)
        else:
            found = run_tasks(executor, Scorer.terms, self, steps)
        with progress("Scoring", len(steps)) as advance:
            for step, terms in found:
                self.known[spec_of(step) or step] = terms
                advance(1)

    def gains(self, transformation: Transformation) -> np.ndarray:
        """Per item. Their mean is the score."""
        return self.terms(transformation).gains(self.weights)

    def score(self, step: Transformation, *, as_whole: bool = False) -> float:
        return float(self.terms(step, as_whole=as_whole).gains(self.weights).mean())

    def effect(self, transformation: Transformation, confidence: float = 0.95) -> Estimate:
        return self.terms(transformation).effect(self.weights, self.groups, confidence)

    def lead(
        self,
        step: Transformation,
        other: Transformation,
        confidence: float,
        *,
        as_whole: bool = False,
    ) -> Estimate:
        """In what is measured: the credit for variety would favour any further step."""
        measured = self.weights._replace(variety=0)
        mine, theirs = (self.terms(s, as_whole=as_whole).gains(measured) for s in (step, other))
        return effects.estimate(mine - theirs, self.groups, confidence)

    def merged(self, transformation: Transformation) -> list[Confusion]:
        return effects.confusions(self.terms(transformation).outcome, self.labels, self.groups)

    def harmed(self, step: Transformation, other: Transformation | None = None) -> list[int]:
        """The classes that clearly lose by it, or by it in place of ``other``."""
        gains = self.gains(step) - (0 if other is None else self.gains(other))
        return effects.harmed_classes(gains, self.labels, self.groups)

    def confidence_among(self, steps: Sequence[Transformation]) -> float:
        """For each interval in a table of these steps, of which the first is the baseline."""
        return effects.allowing_for_many([self.gains(step) for step in steps[1:]], self.groups)

    def learns_anything(self) -> bool:
        """Whether any model so far beat chance. If none did, differences mean nothing."""
        found = (terms.outcome.probabilities for terms in self.known.values())
        return any(
            effects.beats_chance(p, self.labels, self.groups, len(self.known)) for p in found
        )

    def _measure(self, step: Transformation, as_whole: bool) -> Terms:
        orbit = self.orbit(step, self.product_views if as_whole else None)
        nothing = np.zeros(len(self.data))
        if orbit.size == 1:
            return Terms(nothing, nothing, nothing, 0.0, self.proxy.plain)
        with_shift = self.features is None and not _is_product(step) and _may_shift(step)
        augmented, outcome, shift, spread = self.patches.outcomes(orbit, with_shift=with_shift)
        patches = (augmented.gains + outcome.gains) / 2
        if self.features is None:
            backbone, shift = nothing, damped(shift) if shift.mean() < 0 else nothing
            if _is_product(step):  # so that a translation stays free within a product
                shift = sum((self.terms(s).shift for s in leaves(step) if _may_shift(s)), nothing)
            measured, patches = patches + shift / 2, damped(patches)
        else:
            if self.most is None and not (orbit.whole and orbit.size <= SETTINGS.fewest_views):
                orbit = self.orbit(step, SETTINGS.backbone_views * (1 + as_whole))
            outcome = self.proxy.trained_on_views(orbit, self.features.after(orbit))
            backbone, measured = outcome.gains, (patches + outcome.gains) / 2
        credit = variety(spread, self.accuracy, float(measured.mean()))
        return Terms(patches, shift, backbone, credit, outcome)


def _is_product(step: Transformation) -> bool:
    return len(leaves(step)) > 1


def _may_shift(step: Transformation) -> bool:
    """Not if half of the items stay clean. Nor for a translation, which convolutions ignore."""
    family = family_of(step)
    is_rare = isinstance(step, Occasional) and step.chance <= SETTINGS.chance
    return not is_rare and not (family and family.translates)
