"""Building the meter for a sample: on the shrunk images, or with windows beside them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, Rows, keys_of
from orbitwise._core.form import Shape
from orbitwise._rank.effects import Estimate, estimate
from orbitwise._rank.meter import Meter
from orbitwise._rank.notes import reason_not_to_judge
from orbitwise._rank.proxy.api import Proxy
from orbitwise._rank.proxy.features import LocalFeatures, PatchFeatures, TextureFeatures
from orbitwise._rank.proxy.tasks import Examples, Features, Points, ProxyTask, WholeItems, task_of
from orbitwise._rank.proxy.two_scales import TwoScales
from orbitwise._rank.resolution.scales import ModelInputs
from orbitwise._rank.settings import SETTINGS


class WindowTrial(NamedTuple):
    """How well the proxy model does with windows beside the whole view, at their best weight."""

    inputs: ModelInputs
    task: ProxyTask
    groups: Rows
    features: Features
    losses: np.ndarray
    without: np.ndarray
    """The losses with the whole view alone."""

    def lead(self, other: np.ndarray) -> Estimate:
        return estimate(other - self.losses, self.groups, SETTINGS.admission)

    @property
    def is_needed(self) -> bool:
        """Detail nearly always adds a little. Only much is a reason to assume a larger size."""
        gain = self.lead(self.without)
        return gain.low > SETTINGS.small and gain.mean > SETTINGS.detail_gain * self.without.mean()


def coarsest_good(trials: Sequence[WindowTrial]) -> WindowTrial:
    """The last that the best does not clearly beat: small images are cheap to train on."""
    best = min(trials, key=lambda trial: trial.losses.mean())
    close = (t for t in trials if t.is_needed and best.lead(t.losses).low <= SETTINGS.negligible)
    return [best, *close][-1]


@dataclass(frozen=True, kw_only=True)
class MeterFactory:
    """In its methods, ``groups`` has a number for each item of the sample."""

    sample: Dataset
    seed: int
    device: torch.device
    balance: bool
    most: int | None
    network: Any

    def plain(
        self, items: Dataset, groups: Rows, trained: Shape | None = None, zoom: float = 1
    ) -> Meter:
        task = task_of(items, self.seed, self.balance)
        return self._meter(task, groups[task.examples.owners.numpy()], trained=trained, zoom=zoom)

    def with_windows(self, trial: WindowTrial, trained: Shape | None, zoom: float) -> Meter:
        task, groups = trial.task, trial.groups
        return self._meter(task, groups, patches=trial.features, trained=trained, zoom=zoom)

    def try_windows(self, inputs: ModelInputs, groups: Rows) -> WindowTrial | None:
        """None where the targets allow no scores."""
        groups = groups[inputs.parents]
        if reason_not_to_judge(inputs.labelled, groups):
            return None
        task, examples = self._two_scales(inputs)
        groups = groups[examples.owners.numpy()]
        blends = [examples.blend(share) for share in (0, *SETTINGS.window_shares)]
        found = (Proxy(task, groups, blend).plain.probabilities for blend in blends)
        without, *losses = (task.objective.losses(torch.from_numpy(p)).numpy() for p in found)
        best = int(np.argmin([each.mean() for each in losses]))
        return WindowTrial(inputs, task, groups, blends[1 + best], losses[best], without)

    def _two_scales(self, inputs: ModelInputs) -> tuple[ProxyTask, TwoScales]:
        wholes, windows, options = inputs.wholes, inputs.windows, (self.seed, self.device)
        # With the same keys, an input and its windows get the same draws.
        vars(windows)["_keys"] = keys_of(wholes).repeat(len(windows) // len(wholes))
        zoom = inputs.scale.side / min(wholes.form.shape[1:])
        task = task_of(inputs.labelled, self.seed, self.balance)
        if (places := task.objective.places) is None:
            coarse: tuple[Examples, Features] = task.examples, PatchFeatures(wholes, *options)
            fine: tuple[Examples, Features] = (
                WholeItems(windows),
                TextureFeatures(windows, *options),
            )
        else:
            coarse = Points(wholes, inputs.in_wholes(places)), LocalFeatures(wholes, *options)
            fine = task.examples, LocalFeatures(windows, *options)
        examples = TwoScales(*coarse, *fine, zoom)
        return replace(task, examples=examples), examples

    def _meter(self, task: ProxyTask, groups: Rows, **options: Any) -> Meter:
        options |= {"sample": self.sample, "most": self.most, "network": self.network}
        return Meter(task, groups, self.seed, self.device, **options)
