"""Scoring transformations on one sample, each against the same baseline."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from orbitwise._core.dataset import Dataset
from orbitwise._core.executor import Executor, run_tasks
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.threads import on_all_cores
from orbitwise._core.transformation import Transformation
from orbitwise._rank import effects
from orbitwise._rank.effects import Estimate, Outcome
from orbitwise._rank.proxy.api import Outcomes, Proxy
from orbitwise._rank.proxy.kernel import Features
from orbitwise._rank.proxy.model import EXACT_ITEMS
from orbitwise._rank.settings import SETTINGS
from orbitwise._samples.copies import independent_groups
from orbitwise.transforms._grammar import parse, spec_of

_USUAL_PIXELS = 32 * 32
_SIDE_BY_SIDE = 8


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


class Scorer:
    def __init__(
        self,
        data: Dataset,
        seed: int,
        device: torch.device,
        *,
        most: int | None = None,
        features: Features | None = None,
    ) -> None:
        assert data.y is not None
        self.data, self.labels, self.seed, self.most = data, data.y.numpy(), seed, most
        weight = max(1, math.prod(data.form.shape[1:]) / _USUAL_PIXELS)
        affordable = (
            SETTINGS.fewest_views if features else int(SETTINGS.view_budget / (len(data) * weight))
        )
        self.views = most or min(max(affordable, SETTINGS.fewest_views), SETTINGS.most_views)
        self.has_backbone = features is not None
        self.groups = independent_groups(data)
        self.proxy = Proxy(data, self.groups, seed, device, features)
        self.known: dict[tuple[object, int], Outcomes] = {}

    def orbit(self, transformation: Transformation, views: int | None = None) -> Orbit:
        most = views or self.views
        orbit = Orbit.plan(transformation, self.data.form, most=most, drawn=most, seed=self.seed)
        return orbit.evenly_spread()

    def outcome(self, transformation: Transformation) -> Outcome:
        return self.outcomes(transformation).decisive

    def outcomes(self, transformation: Transformation, views: int | None = None) -> Outcomes:
        key = self._key(transformation, views)
        if key not in self.known:
            self.known[key] = self.proxy.outcomes(self.orbit(transformation, views))
        return self.known[key]

    def score_all(self, steps: Sequence[Transformation], executor: Executor = None) -> None:
        """Work out these outcomes side by side: on the executor, or else on the local cores."""
        if executor is None:
            # Large samples and backbones keep all cores busy by themselves, and need the memory.
            most = 1 if self.has_backbone or len(self.data) > EXACT_ITEMS else _SIDE_BY_SIDE
            found = on_all_cores(lambda step: (step, self.outcomes(step)), steps, most)
        else:
            found = run_tasks(executor, Scorer.outcomes, self, steps)
        with progress("Scoring", len(steps)) as advance:
            for step, outcome in found:
                self.known[self._key(step)] = outcome
                advance(1)

    def _key(self, step: Transformation, views: int | None = None) -> tuple[object, int]:
        return spec_of(step) or step, self.orbit(step, views).size

    def effect(self, transformation: Transformation, confidence: float = 0.95) -> Estimate:
        return effects.estimate(self.outcome(transformation).gains, self.groups, confidence)

    def confidence_among(self, steps: Sequence[Transformation]) -> float:
        """For each interval in a table of these steps, of which the first is the baseline."""
        return effects.allowing_for_many([self.outcome(s).gains for s in steps[1:]], self.groups)

    def plain_hits(self) -> np.ndarray:
        """Which held-out items the proxy model gets right without any transformation."""
        return np.asarray(
            self.outcome(parse("none")).probabilities.argmax(1) == self.labels, np.float64
        )

    def learns_anything(self) -> bool:
        """Whether any model so far beat chance. If none did, differences mean nothing."""
        return any(
            effects.beats_chance(
                outcome.decisive.probabilities, self.labels, self.groups, len(self.known)
            )
            for outcome in self.known.values()
        )
