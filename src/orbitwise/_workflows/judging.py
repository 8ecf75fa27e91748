"""Scoring transformations on one sample, each against the same baseline."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import torch

from orbitwise._core.copies import independent_groups
from orbitwise._core.dataset import Dataset
from orbitwise._core.form import Form
from orbitwise._core.orbit import Orbit
from orbitwise._core.transformation import Transformation, require_applicable
from orbitwise._probe import effects
from orbitwise._probe.probe import Probe
from orbitwise.transforms import product

DRAWN_VIEWS = 12
_MOST_WHOLE_GROUP = 256
_MOST_WHOLE_VIEWS = 64


def reason_not_to_judge(data: Dataset) -> str | None:
    if data.y is None:
        return (
            "Without labels, orbitwise cannot judge whether a transformation keeps classes apart. "
            "These are covering numbers only; add --labels for advice."
        )
    labels, groups = data.y.numpy(), independent_groups(data)
    groups_per_class = np.bincount(np.unique(np.stack((labels, groups)), axis=1)[0])
    if np.count_nonzero(groups_per_class) < 2:
        return "The items are all of one class, so there are no labels to judge by. Add a class."
    if np.count_nonzero(groups_per_class > 1) < 2:
        return (
            "Cannot judge the labels: that takes two classes with at least two unrelated items "
            "each. Raise --samples, or add data."
        )
    return None


class Judge:
    def __init__(
        self, data: Dataset, baseline: Orbit, most: int | None, seed: int, device: torch.device
    ) -> None:
        assert data.y is not None
        self.data, self.labels, self.most, self.seed = data, data.y.numpy(), most, seed
        self.groups = independent_groups(data)
        self.outcome = functools.cache(Probe(data, self.groups, seed, device).judge)
        self.baseline = self.outcome(baseline)
        self.seen = [self.baseline]

    @staticmethod
    def plan(transformation: Transformation, form: Form, most: int | None, seed: int) -> Orbit:
        if most is None:
            family = require_applicable(transformation, form)
            count = family._count(form.shape) or np.inf
            whole = _MOST_WHOLE_VIEWS if family._takes_views else DRAWN_VIEWS
            most = None if count <= (_MOST_WHOLE_GROUP if family.is_group else whole) else whole
        return Orbit.plan(transformation, form, most=most, drawn=DRAWN_VIEWS, seed=seed)

    def effect(self, orbit: Orbit) -> effects.Estimate:
        self.seen.append(self.outcome(orbit))
        return effects.estimate(self.outcome(orbit).merit - self.baseline.merit, self.groups)

    def confusions(self, orbit: Orbit) -> tuple[tuple[str, str], ...]:
        pairs = effects.confused_pairs(self.outcome(orbit), self.baseline, self.labels)
        return tuple((self.data.classes[a], self.data.classes[b]) for a, b in pairs)

    def learns_anything(self) -> bool:
        """Whether any model so far beat chance. If none did, their differences mean nothing."""
        return any(effects.beats_chance(seen, self.labels, self.groups) for seen in self.seen)

    def combine(self, helping: Sequence[Transformation]) -> str:
        """Add each transformation in turn, and keep it if the whole then scores higher."""
        steps: list[Transformation] = []
        best = 0.0
        for step in helping:
            whole = self.plan(product(*steps, step), self.data.form, self.most, self.seed)
            if (score := self.effect(whole).mean) > best:
                steps, best = [*steps, step], score
        return product(*steps).spec
