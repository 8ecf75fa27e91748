"""Was the advice right?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import nn
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset, targets_of
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import Error, one_of, whole_number
from orbitwise._core.executor import Executor, run_tasks
from orbitwise._core.progress import progress
from orbitwise._core.result import Record, Reported
from orbitwise._core.targets import KINDS
from orbitwise._core.targets.objectives import Objective
from orbitwise._core.transformation import Transformation, require_applicable
from orbitwise._field import Field
from orbitwise._io import DataLike, Reading, Source, open_source
from orbitwise._rank import Analysis, Estimate, advise, analyse, estimate, verdicts
from orbitwise._samples.copies import independent_groups
from orbitwise._samples.summary import DataSummary, summarise
from orbitwise._train import Recipe, Run, Trainer, TrainingOptions, objective_for, split_off_test
from orbitwise.transforms._candidates import Specs, parse_candidates
from orbitwise.transforms._grammar import parse

_FORECAST_ITEMS = 1000
_NEGLIGIBLE_GAIN = 0.01


@dataclass(frozen=True, eq=False, kw_only=True)
class Trained(Record):
    """What training with one candidate gave, beside what was predicted."""

    transform: str
    test_accuracy: float
    """The mean over seeds."""
    gain: float
    """Its test accuracy minus that of ``none``."""
    interval: tuple[float, float]
    """The gain's 95% interval, paired over seeds, or over test items if there is one seed."""
    accuracies: tuple[float, ...]
    """The test accuracy with each seed."""
    train_accuracy: float
    predicted_score: float | None
    predicted_verdict: str | None
    """What ``rank`` said; None for a baseline recipe."""
    outcome: str | None
    """``hit``, ``miss``, or ``unclear`` where training or ``rank`` could not tell."""
    field_accuracy: float | None = None
    """On the ``field`` images, if they have labels: the mean over seeds."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Reported):
    """What :func:`orbitwise.compare` returns. ``result["hflip"]`` finds a candidate."""

    data: DataSummary
    """The first seed's training sample."""
    candidates: tuple[Trained, ...]
    """Best first."""
    seeds: int
    method: str
    architecture: str
    epochs: int
    test_items: int
    metric: str = "accuracy"
    """What the accuracies and gains are in: ``accuracy``, ``mean AP``, ``R²`` or ``mean IoU``."""
    field: Field | None = None
    """How the ``field`` images differ, if any were given."""

    def __getitem__(self, transform: str) -> Trained:
        return {candidate.transform: candidate for candidate in self.candidates}[transform]


def compare(
    data: DataLike,
    labels: Any = None,
    *,
    transforms: Specs | None = None,
    seeds: int = 3,
    baseline: Literal["trivialaugment"] | None = None,
    method: Literal["augment", "regularise", "average"] = "augment",
    model: str | nn.Module | None = None,
    epochs: int | None = None,
    schedule: str | None = None,
    learning_rate: float | None = None,
    weight: float = 1.0,
    views: int | None = None,
    test: DataLike = None,
    field: DataLike = None,
    samples: int | Literal["all"] = "all",
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    device: str | torch.device = "auto",
    executor: Executor = None,
    **reading: Unpack[Reading],
) -> Comparison:
    """Train once per candidate and seed, and set the gains beside what ``rank`` predicted.

    Within a seed, all candidates share the sample, the first weights, the batches and the number
    of steps, and the last epoch counts. When ``model`` names a pretrained backbone, the prediction
    is that of ``rank`` with it as ``features``, at the size that is trained.

    Args:
        transforms: By default, ``rank``'s policy, its best three and its worst.
        field: Images from where the model will run. The default candidates are then the policy
            without and with the steps for them. If they have labels, every run is tested there too.
        seeds: Runs per candidate, with seeds from ``seed`` upwards.
        baseline: Also train with this recipe.
        executor: A ``concurrent.futures`` executor or a Dask client to spread the runs over.

    The other arguments are those of :func:`train`.
    """
    candidates, place = parse_candidates(transforms), resolve_device(device)
    settings = TrainingOptions(
        model=model,
        method=method,
        schedule=schedule,
        epochs=epochs,
        learning_rate=learning_rate,
        weight=weight,
        views=views,
    )
    run_seeds = [
        whole_number("--seed", seed, least=0) + i
        for i in range(whole_number("--seeds", seeds, least=1))
    ]
    recipes = [parse(one_of("baseline", baseline, ["trivialaugment"]))] if baseline else []
    source = open_source(data, labels, test=test, **reading)
    first, side = settings.read(source, samples, seed, size)
    splits, is_whole = [split_off_test(first, seed)], len(first) == first.total
    for other in run_seeds[1:]:
        drawn = first if is_whole else source.with_test(source.read(samples, other, side))
        splits.append(split_off_test(drawn, other))
    sample = splits[0][0]
    for candidate in (*(candidates or ()), *recipes):
        require_applicable(candidate, sample.form)

    features = None if settings.backbone is None else model
    analysis = analyse(
        sample,
        field=field,
        features=features,
        samples=_FORECAST_ITEMS,
        seed=seed,
        size=side,
        device=place,
        executor=executor,
    )
    candidates = candidates or _shortlist(analysis)
    fields = [None if field is None else _labelled(source, field, train) for train, _ in splits]
    forecasts = [*verdicts(analysis.scorer, candidates), *[None] * len(recipes)]
    plans = [settings.recipe(candidate, sample, seed) for candidate in candidates]
    plans += [replace(plans[0], transformation=recipe, method="augment") for recipe in recipes]
    runs = _train_all(_Study(plans, splits, fields, place), executor)
    groups, objective = independent_groups(splits[0][1]), objective_for(sample)
    trained = [
        _summarise(plan.transformation, runs[i], runs[0], groups, forecasts[i], objective)
        for i, plan in enumerate(plans)
    ]
    return Comparison(
        data=summarise(sample, seed),
        candidates=tuple(sorted(trained, key=lambda entry: -entry.gain)),
        seeds=len(run_seeds),
        method=method,
        architecture=plans[0].architecture,
        epochs=plans[0].epochs,
        test_items=len(splits[0][1]),
        metric=KINDS[sample.task].metric,
        field=analysis.field.result({}, None) if analysis.field else None,
    )


def _shortlist(analysis: Analysis) -> list[Transformation]:
    """The baseline, the policy, and that for the field or else the best three and the worst."""
    usual, scorer = analysis.usual_candidates(), analysis.scorer
    if scorer is None:
        return usual[:4]
    advice = advise(scorer, usual)
    ranked = sorted(usual[1:], key=scorer.score, reverse=True)
    others = [analysis.with_field(advice).pipeline] if analysis.field else ranked[:3] + ranked[-1:]
    return parse_candidates([step.spec for step in (advice.pipeline, *others)]) or []


def _labelled(source: Source, field: DataLike, train: Dataset) -> Dataset | None:
    found = source.tested_on(field).with_test(train).test
    if found is None or targets_of(found) is None:
        return None
    if unknown := found.classes[len(train.classes) :]:
        raise Error(f"--field has {unknown[0]!r}, which the training set lacks. Label both alike.")
    return found


@dataclass(frozen=True)
class _Study:
    recipes: Sequence[Recipe]
    splits: Sequence[tuple[Dataset, Dataset]]
    fields: Sequence[Dataset | None]
    device: torch.device


class _Scores(NamedTuple):
    """Of one run: the metric for each test item, and its means elsewhere."""

    test: np.ndarray
    train: float
    field: float | None


def _train_one(study: _Study, task: tuple[int, int]) -> _Scores:
    recipe, (train, test) = study.recipes[task[0]], study.splits[task[1]]
    run = Run(Trainer(replace(recipe, seed=recipe.seed + task[1]), train, study.device))
    run.finish()
    field = study.fields[task[1]]
    in_field = None if field is None else float(run.item_scores(field).mean())
    return _Scores(run.item_scores(test), float(run.item_scores(train).mean()), in_field)


def _train_all(study: _Study, executor: Executor) -> list[list[_Scores]]:
    """By recipe, and then by seed."""
    recipes, seeds = range(len(study.recipes)), range(len(study.splits))
    tasks, done = [(r, s) for r in recipes for s in seeds], {}
    with progress("Training runs", len(tasks)) as advance:
        for task, outcome in run_tasks(executor, _train_one, study, tasks):
            done[task] = outcome
            advance(1)
    return [[done[r, s] for s in seeds] for r in recipes]


def _summarise(
    transformation: Transformation,
    runs: Sequence[_Scores],
    plain_runs: Sequence[_Scores],
    groups: np.ndarray,
    predicted: tuple[float, str] | None,
    objective: type[Objective],
) -> Trained:
    hits, baseline = ([run.test for run in each] for each in (runs, plain_runs))
    accuracies, plain = (np.array([run.mean() for run in each]) for each in (hits, baseline))
    in_field = [run.field for run in runs if run.field is not None]
    if len(hits) > 1:
        gain = estimate(accuracies - plain, np.arange(len(hits)))
    else:
        gain = estimate(hits[0].astype(np.float64) - baseline[0], groups)
    score, verdict = predicted or (None, None)
    return Trained(
        transform=transformation.spec,
        test_accuracy=float(accuracies.mean()),
        gain=gain.mean,
        interval=(max(gain.low, -objective.largest_gain), min(gain.high, objective.largest_gain)),
        accuracies=tuple(accuracies.tolist()),
        train_accuracy=float(np.mean([run.train for run in runs])),
        field_accuracy=float(np.mean(in_field)) if in_field else None,
        predicted_score=score,
        predicted_verdict=verdict,
        outcome=None if verdict is None or runs is plain_runs else outcome(verdict, gain),
    )


def outcome(verdict: str, gain: Estimate) -> str:
    """Whether training bore the verdict out. It is a miss once the interval rules it out."""
    ruled_out = {
        "helps": gain.high < 0,
        "harms": gain.low > 0,
        "neutral": gain.low > _NEGLIGIBLE_GAIN or gain.high < -_NEGLIGIBLE_GAIN,
    }
    borne_out = {
        "helps": gain.low > 0,
        "harms": gain.high < 0,
        "neutral": max(-gain.low, gain.high) <= _NEGLIGIBLE_GAIN,
    }
    return "miss" if ruled_out.get(verdict) else "hit" if borne_out.get(verdict) else "unclear"
