"""The audit of a classifier: accuracy, and the invariance metrics of Zhu, An and Huang (2021)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orbitwise._audit import checks, model_outputs
from orbitwise._audit.model_inputs import Preprocessing
from orbitwise._audit.result import Audited, ClassInvariance
from orbitwise._audit.runner import ModelRunner, could_be_probability
from orbitwise._audit.tally import AuditSetup, AuditTally, output_names
from orbitwise._core.dataset import Dataset
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._models.files.loaded import LoadedModel


class ClassTally(AuditTally):
    def __init__(self, orbit: Orbit, runner: ModelRunner, names: Sequence[str]) -> None:
        super().__init__(orbit, runner, names)
        self.scores: list[OrbitScores] = []
        self.labels: list[np.ndarray] = []

    def add(self, data: Dataset) -> None:
        self.scores.append(scores := score_orbits(self.runner, data, self.orbit))
        self.labels += [] if data.y is None else [data.y.numpy()]

        def predicted(i: int) -> np.ndarray:
            found, counts = np.unique(scores.predictions[i], return_counts=True)
            return found[np.argsort(-counts, kind="stable")]

        self.keep_worst(data, scores.divergence, ~scores.consistent, predicted)

    def finish(self) -> tuple[Audited, float | None, np.ndarray | None]:
        scores = OrbitScores.join(self.scores)
        labels, consistent = np.concatenate(self.labels) if self.labels else None, scores.consistent

        def measures(rows: np.ndarray) -> dict[str, Any]:
            accuracies: list[float | None] = [None] * 3
            if labels is not None:
                right = scores.predictions[rows] == labels[rows, None]
                averaged = scores.averaged[rows] == labels[rows]
                accuracies = [float(hits.mean()) for hits in (right, right.all(1), averaged)]
            return self.measures(consistent[rows], scores.divergence[rows], accuracies)

        classes = [
            ClassInvariance(name=self.names[c], **measures(np.flatnonzero(labels == c)))
            for c in (() if labels is None else np.unique(labels))
        ]
        audited = self.audited(classes, measures(np.arange(len(consistent))))
        if labels is None:
            return audited, None, None
        hits = (scores.predictions[:, 0] == labels).astype(np.float64)
        return audited, float(hits.mean()), (scores.averaged == labels) - hits


def for_classes(
    runner: ModelRunner,
    feed: Preprocessing,
    loaded: LoadedModel,
    data: Dataset,
    given: Sequence[str] | None,
    *,
    may_be_probability: bool,
    tries_normalising: bool,
) -> AuditSetup:
    scores = runner.clean_scores(data)
    is_probability = may_be_probability and could_be_probability(scores)
    runner = replace(runner, gives_probability=is_probability)
    clean = runner.interpret(scores)

    def match(run: Dataset) -> model_outputs.MatchedClasses:
        if given is not None:
            return model_outputs.by_given_names(run, given)
        return model_outputs.by_what_is_known(run, loaded.classes, clean, data.y)

    items = (matched := match(data)).data
    warnings, doubt = checks.check_accuracy(items, clean, is_guess=matched.is_guess)
    if tries_normalising:
        warnings += checks.better_normalisation(runner, feed, items, clean)
    names, facts = output_names(items.classes, clean.shape[1]), []
    if scores.shape[1] == 1:
        meaning = "probability" if is_probability else "logit"
        facts.append(f"one output, read as the {meaning} of {names[1]!r}")
    facts += [matched.how] if matched.how and items.y is not None else []
    warnings += filter(None, [matched.warning])
    return AuditSetup(
        lambda o: ClassTally(o, runner, names),
        lambda run: match(run).data,
        facts,
        warnings,
        doubt,
    )


@dataclass(frozen=True)
class OrbitScores:
    """One value per item."""

    divergence: np.ndarray
    """The mean KL over ordered pairs of distinct views."""
    predictions: np.ndarray
    """items×views."""
    averaged: np.ndarray
    """The prediction with test-time augmentation."""

    @classmethod
    def join(cls, parts: Iterable["OrbitScores"]) -> "OrbitScores":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def consistent(self) -> np.ndarray:
        return (self.predictions == self.predictions[:, :1]).all(1)


def score_orbits(runner: ModelRunner, data: Dataset, orbit: Orbit) -> OrbitScores:
    parts = []
    with progress(f"Views under {orbit.transformation.spec}", len(data)) as advance:
        for batch in runner.batches(data):
            views = runner.views(data, batch, orbit)
            parts.append(summarise_views(map(runner, views)))
            advance(len(parts[-1].averaged))
    return OrbitScores.join(parts)


def summarise_views(log_probabilities: Iterable[Tensor]) -> OrbitScores:
    """One pass, since Σₐ Σᵦ KL(a ‖ b) = V Σₐ pₐ·ln pₐ − (Σₐ pₐ)·(Σᵦ ln pᵦ)."""
    own, mass, logs = (torch.zeros((), dtype=torch.float64) for _ in range(3))
    predictions = []
    for view in log_probabilities:
        view = view.clamp(min=-1e4)  # an impossible class must not swamp the sums
        own, mass, logs = own + (view.exp() * view).sum(1), mass + view.exp(), logs + view
        predictions.append(view.argmax(1))
    count = len(predictions)
    total = (count * own - (mass * logs).sum(1)).clamp(min=0)
    return OrbitScores(
        divergence=(total / max(1, count * (count - 1))).numpy(),
        predictions=torch.stack(predictions, dim=1).numpy(),
        averaged=mass.argmax(1).numpy(),
    )
