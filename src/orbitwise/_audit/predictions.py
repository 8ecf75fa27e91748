"""The audit of tags, numbers and objects, whose kind of target says how to compare predictions.

Each view's prediction is set against the clean item's, moved as the targets would be.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orbitwise._audit import checks, model_outputs
from orbitwise._audit.result import Audited
from orbitwise._audit.runner import ModelRunner, could_be_probability
from orbitwise._audit.tally import AuditSetup, AuditTally, output_names
from orbitwise._core.dataset import Dataset, keys_of
from orbitwise._core.errors import Error
from orbitwise._core.form import Shape
from orbitwise._core.modules import output_tensor
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.targets import Numbers, Targets
from orbitwise._core.targets.detections import CONFIDENT
from orbitwise._core.targets.objectives import Move, Objective
from orbitwise._core.transformation import move
from orbitwise._io import share_classes

_MOST_NAMED = 3


def compare_views(
    runner: ModelRunner, objective: Objective, data: Dataset, batch: slice, orbit: Orbit
) -> Iterator[tuple[Tensor, Move, Tensor, Tensor]]:
    """For each view of a batch: the outputs, its move, and their divergence and agreement."""
    views, shape = map(runner.outputs, runner.views(data, batch, orbit)), data.form.shape
    clean = next(views)
    yield clean, lambda targets: targets, torch.zeros(len(clean)), torch.ones(len(clean))
    for outputs, params in zip(views, orbit.parameters(keys_of(data)[batch]), strict=True):
        follow = partial(move, orbit.transformation, params=params, shape=shape)
        divergence, agreement = objective.mismatch(clean, outputs, follow)
        yield outputs, follow, divergence.clamp(min=0), agreement.float()


def invariance_of(divergences: Sequence[Tensor], agreements: Sequence[Tensor]) -> np.ndarray:
    """2×items: the mean divergence of the other views, and the agreement in the worst."""
    mean = torch.stack(list(divergences)).sum(0) / max(1, len(divergences) - 1)
    return torch.stack((mean.float(), torch.stack(list(agreements)).amin(0))).double().numpy()


class PredictionTally(AuditTally):
    def __init__(
        self,
        orbit: Orbit,
        runner: ModelRunner,
        names: Sequence[str],
        kind: type[Targets],
        objective: Objective,
    ) -> None:
        super().__init__(orbit, runner, names)
        self.kind, self.objective, self.invariance = kind, objective, list[np.ndarray]()
        self.outputs: list[Tensor] = []
        """For each batch, views×items×…"""
        self.truth: list[list[Tensor]] = [[] for _ in range(orbit.size)]
        """For each view, each item's targets."""

    def add(self, data: Dataset) -> None:
        start = len(self.outputs)
        with progress(f"Views under {self.orbit.transformation.spec}", len(data)) as advance:
            for batch in self.runner.batches(data):
                advance(self._add_batch(data, batch))
        divergence, agreement = np.hstack(self.invariance[start:])
        each = [item for batch in self.outputs[start:] for item in batch.unbind(1)]

        def wavering(item: int) -> np.ndarray:
            found = self.objective.wavering(each[item])
            return found[found < len(self.names)][:_MOST_NAMED].numpy()

        self.keep_worst(data, divergence, agreement < 1, wavering)

    def _add_batch(self, data: Dataset, batch: slice) -> int:
        views = compare_views(self.runner, self.objective, data, batch, self.orbit)
        outputs, moves, *found = zip(*views, strict=True)
        self.invariance.append(invariance_of(*found))
        if not self.kind.has_places:
            # A relabelling undoes itself. So all views are judged by one spread of targets.
            outputs = tuple(m(Numbers(o)).values for m, o in zip(moves, outputs, strict=True))
        self.outputs.append(torch.stack(outputs))
        if data.targets is not None:
            targets = data.targets.take(torch.arange(len(data))[batch])
            for truth, follow in zip(self.truth, moves, strict=True):
                truth.extend((follow(targets) if self.kind.has_places else targets).values)
        return len(outputs[0])

    def finish(self) -> tuple[Audited, float | None, np.ndarray | None]:
        divergence, agreement = np.hstack(self.invariance)
        if not self.truth[0]:
            return self.audited((), self.measures(agreement, divergence, [None] * 3)), None, None
        outputs = torch.cat(self.outputs, 1)
        scores = np.stack(list(map(self._item_scores, outputs, self.truth)))
        views, items = scores.argmin(0), np.arange(len(divergence))
        truth = [self.truth[view][item] for view, item in zip(views, items, strict=True)]
        worst = min(self._item_scores(outputs[views, items], truth).mean(), scores.mean(1).min())
        averaged = None
        if not (self.kind.has_places or self.orbit.transformation._needs_labels):
            averaged = self._item_scores(outputs.mean(0), self.truth[0])
        mean = None if averaged is None else float(averaged.mean())
        measures = self.measures(agreement, divergence, [float(scores.mean()), float(worst), mean])
        gains = None if averaged is None else averaged - scores[0]
        return self.audited((), measures), float(scores[0].mean()), gains

    def _item_scores(self, outputs: Tensor, truth: list[Tensor]) -> np.ndarray:
        values = truth if self.kind.has_places else torch.stack(truth)
        return self.objective.item_scores([outputs], values)


def for_columns(
    kind: type[Targets], runner: ModelRunner, data: Dataset, given: Sequence[str] | None
) -> AuditSetup:
    """Tags and numbers. The outputs are put in the order of the data's columns."""
    clean = runner.clean_scores(data)
    count, names, facts = clean.shape[1], output_names(given or (), clean.shape[1]), []
    columns = list(range(count))
    if data.targets is not None:
        found = model_outputs.find_names(data.classes, names[:count] if given else ())
        if is_named := len(found) == len(data.classes):
            columns = [found[name] for name in data.classes]
        elif count != len(data.classes):
            raise Error(
                f"The model has {count} outputs, and {data.source} has {len(data.classes)} "
                f"{kind.nouns[1]}. Name the outputs with --classes, or check --task."
            )
        names, facts = (
            list(data.classes),
            [f"outputs matched {'by name' if is_named else 'in order'}"],
        )
    is_probability = kind.objective.takes_logits and could_be_probability(clean.reshape(-1, 1))
    facts += ["outputs read as probabilities"] * is_probability

    def read(output: Any, shape: Shape) -> Tensor:
        values = output_tensor(output).reshape(shape[0], -1)[:, columns].float()
        return values.logit(1e-7) if is_probability else values

    clean = read(clean, clean.shape)
    objective = kind.objective(clean if data.targets is None else data.targets.values, len(names))
    doubt = checks.CONSTANT_OUTPUT if len(data) > 1 and (clean == clean[0]).all() else None
    return _setup(kind, replace(runner, read=read), objective, data, clean, names, facts, doubt)


def for_objects(
    kind: type[Targets], runner: ModelRunner, data: Dataset, given: Sequence[str] | None
) -> AuditSetup:
    """The detections' classes are renumbered as the data's are. Those that it lacks come last."""
    clean, count = runner.clean_outputs(data), len(data.classes)
    objective, names = (
        kind.objective(None, count),
        output_names(given or (), int(clean[..., 5].max()) + 1),
    )
    doubt = None if (clean[..., 4] >= CONFIDENT).any() else checks.NO_OBJECTS
    if data.targets is None:
        return _setup(kind, runner, objective, data, clean, names, (), doubt)
    starts_at_1 = not (clean[..., 5] == 0)[clean[..., 4] > 0].any()
    orders, truth = (
        model_outputs.likely_orders(data.classes, given, starts_at_1),
        data.targets.values,
    )

    def renumbered(found: Tensor, how: str) -> Tensor:
        numbers = found[..., 5:] + count
        for theirs, ours in orders[how].items():
            numbers[found[..., 5:] == theirs] = ours
        return torch.cat((found[..., :5], numbers), 2)

    how = max(orders, key=lambda how: objective.item_scores([renumbered(clean, how)], truth).mean())
    ours = replace(runner, read=lambda output, shape: renumbered(runner.read(output, shape), how))
    clean, names = renumbered(clean, how), [*data.classes, *names]
    setup = _setup(kind, ours, objective, data, clean, names, [how], doubt)
    if missing := [name for at, name in enumerate(data.classes) if at not in orders[how].values()]:
        warning = (
            f"The model has no class {model_outputs.listed(missing)}, which lowers its "
            f"{kind.metric}. If it calls them otherwise, name its outputs with --classes."
        )
        return replace(setup, warnings=[warning, *setup.warnings])
    return setup


def _setup(
    kind: type[Targets],
    runner: ModelRunner,
    objective: Objective,
    data: Dataset,
    clean: Tensor,
    names: Sequence[str],
    facts: Sequence[str],
    doubt: str | None,
) -> AuditSetup:
    warnings = [doubt] if doubt else []
    if data.targets is not None and not doubt and len(data) > 1:
        warnings += checks.against_chance(objective, clean, data.targets)

    def matched(run: Dataset) -> Dataset:
        return run if run.targets is None else share_classes(data, run)[1]

    tally = partial(PredictionTally, runner=runner, names=names, kind=kind, objective=objective)
    return AuditSetup(tally, matched, facts, warnings, doubt)
