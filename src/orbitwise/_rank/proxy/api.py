"""What a proxy model gains on left-out examples, once it is trained with a transformation."""

import copy
import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.batches import joined
from orbitwise._core.orbit import Orbit
from orbitwise._rank.effects import Outcome
from orbitwise._rank.proxy.kernel import Codes, FeatureKernel
from orbitwise._rank.proxy.model import CLEAN, ITEMS_AT_ONCE, Gram, KernelModel, TrainingRow
from orbitwise._rank.proxy.rows import ViewRows
from orbitwise._rank.proxy.tasks import Features, ProxyTask
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._families.symmetries import Dihedral, Pose

VIEWS = (0, 1)
"""The row that holds the mean of an example's other views."""

_FITTING_EXAMPLES, _PILOT_EXAMPLES = 2000, 32


class Proxy:
    """One set of features, and the models that are fitted on them."""

    def __init__(self, task: ProxyTask, groups: np.ndarray, features: Features) -> None:
        self.examples, self.objective, self.features = task.examples, task.objective, features
        batches, first = self.examples.clean(features), list[Tensor]()
        while (
            sum(map(len, first)) < _FITTING_EXAMPLES and (more := next(batches, None)) is not None
        ):
            first.append(more)
        self.kernel = FeatureKernel(torch.cat(first))
        self.groups = torch.from_numpy(groups).to(first[0].device)
        self._start(itertools.chain(first, batches))
        self._baselines: dict[int, Tensor] = {}
        self.plain = self._outcome(None, 1)
        self._unlikeness = max(1 - float(self.model.among_clean.mean()), 1e-6)

    def with_features(self, features: Features) -> "Proxy":
        """The same kernel and baselines, on features that training has changed."""
        if features is self.features:
            return self
        changed = copy.copy(self)
        changed.features = features
        changed._start(self.examples.clean(features))
        changed._plain_model = self._plain_model
        return changed

    def gram(self, orbit: Orbit, *, parts: int = 1, centres: int | None = None) -> Gram:
        """The other views are dealt out to ``parts`` rows. Without ``centres``, it is exact."""
        return self.model.gram(self._rows(orbit, len(self.groups), parts, centres or orbit.size))

    def pilot_spread(self, orbit: Orbit) -> float:
        """:meth:`spread`, from a few examples."""
        few = min(len(self.groups), _PILOT_EXAMPLES)
        return self.spread(self._rows(orbit, few, 1, 1), orbit)

    def spread(self, rows: ViewRows, orbit: Orbit) -> float:
        """How unlike each other an example's views are, where 1 is as unlike as two examples."""
        mean = torch.tensor(_mean_of(orbit.size)).to(rows.own)
        unbiased = 1 if orbit.whole else orbit.size / (orbit.size - 1)
        return min(1, unbiased * (1 - float((mean @ rows.own @ mean).mean())) / self._unlikeness)

    def augmented(self, gram: Gram, views: int, mirrored: Tensor | None = None) -> Outcome:
        """Fitted on the example and on the mean of its views, whose targets may be ``mirrored``."""
        targets = self.objective.targets
        others = TrainingRow(VIEWS, views - 1, targets if mirrored is None else mirrored)
        return self._outcome(gram.predict([TrainingRow(CLEAN, 1, targets), others]), views)

    def averaged(self, gram: Gram, views: int, mirrored: Tensor | None = None) -> Outcome:
        """Averaged over all views. What the mirroring changes is averaged with opposite signs."""
        targets = self.objective.targets
        if mirrored is None:
            return self._outcome(
                gram.predict([TrainingRow(_mean_of(views), views, targets)]), views
            )
        even, odd = (targets + mirrored) / 2, (targets - mirrored) / 2
        level = even.mean(0)
        scores = level + gram.predict([TrainingRow((0.5, 0.5), views, even - level)])
        return self._outcome(scores + gram.predict([TrainingRow((0.5, -0.5), views, odd)]), views)

    def on_views_alone(self, gram: Gram, views: int, own: float) -> Outcome:
        """Fitted on views, of which the example itself is the share ``own``. Tested on it clean."""
        row = TrainingRow((own, 1 - own), views, self.objective.targets)
        return self._outcome(gram.predict([row], at=CLEAN), views)

    def on_one_view(self, orbit: Orbit) -> Outcome:
        """Fitted and tested on one view of each example. It loses what the views have lost."""
        gram = self.gram(replace(orbit, size=2))
        return self._outcome(gram.predict([TrainingRow(VIEWS, 1, self.objective.targets)]), 1)

    def on_each_view(self, gram: Gram, orbit: Orbit) -> Outcome:
        """Fitted on just what a network would meet, with a row for each part of the views."""
        targets, others, parts = self.objective.targets, orbit.size - 1, len(gram.rows.centres) - 1
        rows = [TrainingRow(CLEAN, 1, targets)] * orbit.whole
        for part in range(parts):
            rows.append(
                TrainingRow((*[0] * (1 + part), 1), len(range(part, others, parts)), targets)
            )
        return self._outcome(gram.predict(rows, at=CLEAN), others + orbit.whole)

    def unaugmented(self, gram: Gram) -> tuple[Tensor, Tensor]:
        """A cleanly trained model's left-out scores: for the examples, and for their views."""
        targets = self.objective.targets
        return gram.predict_cleanly(targets), gram.predict_cleanly(targets, at=VIEWS)

    def strangeness(self, gram: Gram) -> np.ndarray:
        """Per example, how much less its views resemble the other examples than it does itself."""
        less = gram.between(CLEAN, CLEAN) - gram.between(VIEWS, CLEAN)
        return less.fill_diagonal_(0).mean(1).double().cpu().numpy()

    def invariant_kernel(self, orbit: Orbit) -> Tensor:
        """The kernel averaged over both examples' views: Lyle's averaging."""
        if orbit.size == 1:
            return self.model.among_clean
        return self.gram(orbit).between(_mean_of(orbit.size), _mean_of(orbit.size))

    def _start(self, clean: Iterator[Tensor]) -> None:
        values = joined(map(self.kernel.rounded, clean), len(self.groups))
        norms = (Codes.of(part).norms for part in values.split(ITEMS_AT_ONCE))
        codes = Codes(values, joined(norms, len(values)))
        self.model = KernelModel(self.kernel, codes, self.objective.weights, self.groups)
        self._plain_model = self.model
        self._poses: dict[Pose, Tensor] = {}

    def _rows(self, orbit: Orbit, count: int, parts: int, centres: int) -> ViewRows:
        """Of the first so many examples."""
        family = orbit.transformation
        is_kept = orbit.whole and self.model.is_exact and count == len(self.groups)
        if isinstance(family, Dihedral) and is_kept:
            views = iter([torch.cat([self._pose(orbit, pose) for pose in family.elements[1:]], 1)])
        else:
            views = self._encode(orbit, count)
        return ViewRows.of(self.model.clean[:count], views, self.kernel.rate, parts, centres)

    def _pose(self, orbit: Orbit, pose: Pose) -> Tensor:
        """Flips and quarter turns recur in several groups, and are encoded once."""
        if pose not in self._poses:
            single = Dihedral(((False, 0), pose))
            alone = replace(orbit, transformation=single, size=2, grid=single.grid(()))
            self._poses[pose] = torch.cat(list(self._encode(alone, len(self.groups))))
        return self._poses[pose]

    def _encode(self, orbit: Orbit, count: int) -> Iterator[Tensor]:
        def rounded(*batch: object) -> Tensor:
            return self.kernel.rounded(self.features(*batch))

        return self.examples.views(rounded, orbit, range(count))

    def _outcome(self, scores: Tensor | None, views: int) -> Outcome:
        """Against the same model with that many views all equal to the example."""
        objective = self.objective
        if views not in self._baselines:
            plain = self._plain_model.gram().predict([TrainingRow(CLEAN, views, objective.targets)])
            self._baselines[views] = objective.calibrated(plain)
        before = self._baselines[views]
        after = before if scores is None else objective.calibrated(scores)
        gains = objective.losses(before) - objective.losses(after)
        return Outcome(gains.numpy(), after.float().numpy(), before.float().numpy())


def centres_for(examples: int, spread: float) -> int:
    """As many as the budget allows for views that lie far apart, and fewer for others."""
    most = max(2, SETTINGS.centre_budget // examples)
    return max(1, math.ceil(most * min(1, spread / SETTINGS.wide_spread)))


def _mean_of(views: int) -> tuple[float, float]:
    return 1 / views, 1 - 1 / views
