"""Which transformations help?"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset, keys_of, subset
from orbitwise._core.errors import check_views
from orbitwise._core.executor import Executor
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.storage import PathLike
from orbitwise._core.transformation import Transformation, require_applicable
from orbitwise._cover import Resources, Solver, check_radii, cover_each
from orbitwise._io import DataLike, Reading
from orbitwise._rank import explain
from orbitwise._rank.advice import Advice, Forecast
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.result import Candidate, Ranking
from orbitwise._rank.scorer import Scorer
from orbitwise._samples.sampling import balanced_sample
from orbitwise._samples.summary import summarise
from orbitwise.transforms._candidates import Specs, parse_candidates
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import portable

_MOST_COVERED_ITEMS = 2000
_LISTED_COVER_VIEWS, _DRAWN_COVER_VIEWS = 48, 8
_SECONDS_PER_COVER = 0.25


def rank(
    data: DataLike,
    labels: Any = None,
    *,
    transforms: Specs | None = None,
    sweep: bool | None = None,
    forbid: Specs | None = None,
    require: Specs | None = None,
    features: PathLike | Callable[[Tensor], Any] | None = None,
    balance: bool = True,
    epsilon: float | Iterable[float] | None = None,
    views: int | None = None,
    samples: int | Literal["all"] = 1000,
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    device: str | torch.device = "cpu",
    executor: Executor = None,
    **reading: Unpack[Reading],
) -> Ranking:
    """Rank transformations by how much a model gains from ignoring them. No network is trained.

    Args:
        transforms: Specs, transformations or callables. By default, those that suit the data.
        sweep: Also try other strengths. By default, unless ``transforms`` or ``features`` is set.
        forbid: Never in the policy, even as the result of two other steps.
        require: Always in the policy.
        features: Advise on fine-tuning this backbone: a timm or Hugging Face name or folder, or a
            module. On a CPU, the default ``size`` and ``samples`` shrink until it takes minutes.
        balance: Count every class equally, and not every item.
        views: The most views of an item. By default the score uses 8, and more on small samples.
        size: The analysed side in pixels. By default 32, or up to 64 for a few large images.
        executor: A ``concurrent.futures`` executor or a Dask client to spread candidates over.

    The other arguments are those of :func:`cover`.
    """
    given, radii, most = parse_candidates(transforms), check_radii(epsilon), check_views(views)
    constraints = Constraints.parse(forbid, require)
    advice = Advice.read(
        data,
        labels,
        candidates=None if given is None else len(given),
        features=features,
        balance=balance,
        views=most,
        samples=samples,
        seed=seed,
        size=size,
        device=device,
        executor=executor,
        **reading,
    )
    sample, place = advice.data, advice.device
    for step in constraints.required:
        require_applicable(step, sample.form)
    constraints.check(sample.form.shape)

    tried = given or advice.usual_candidates()
    usable = [t for t in tried if t.obstacle(sample.form) is None]
    scorer, covered = advice.scorer, _part_to_cover(sample, seed)
    forecasts, informed = advice.forecast(usable), advice.informed
    candidates = _with_covers(covered, usable, radii, most, seed, place)
    if scorer is not None:
        candidates = [
            _scored(*entry, scorer, explained=informed is not None)
            for entry in zip(candidates, usable, forecasts, strict=True)
        ]
    policy = advice.policy(usable, constraints, sweep=sweep, typed=given is not None)

    candidates.sort(key=lambda candidate: -candidate.score)
    candidates += [_not_applicable(t, sample) for t in tried if t not in usable]
    return Ranking(
        data=summarise(sample, seed),
        candidates=tuple(candidates),
        policy="+".join(portable(step, sample.form.shape) for step in leaves(policy.whole)),
        decisions=tuple(policy.decisions),
        sweeps=tuple(policy.sweeps),
        judged=scorer is not None,
        stand_in_accuracy=None if scorer is None else scorer.accuracy,
        chance_accuracy=None if scorer is None else scorer.chance,
        policy_score=policy.score,
        expected_gain=policy.expected_gain,
        features=None if features is None else _name_of(features),
        cover_rows=np.sort(covered.rows),
        notes=tuple(advice.notes()),
        native_side=advice.native_side,
        policy_examples=explain.policy_examples(sample, policy.whole, seed),
    )


def _name_of(features: Any) -> str:
    return (
        getattr(features, "__name__", type(features).__name__)
        if callable(features)
        else str(features)
    )


def _part_to_cover(data: Dataset, seed: int) -> Dataset:
    """Covers cost the square of the sample, and do not decide the ranking."""
    if len(data) <= _MOST_COVERED_ITEMS:
        return data
    labels = None if data.y is None else data.y.numpy()
    return subset(data, balanced_sample(keys_of(data), labels, _MOST_COVERED_ITEMS, seed))


def _with_covers(
    data: Dataset,
    transformations: Sequence[Transformation],
    radii: Sequence[float],
    most: int | None,
    seed: int,
    device: torch.device,
) -> list[Candidate]:
    orbits = [
        Orbit.plan_small(
            t, data.form, most=most, listed=_LISTED_COVER_VIEWS, drawn=_DRAWN_COVER_VIEWS, seed=seed
        )
        for t in transformations
    ]
    solver, items = (
        Solver("exact", _SECONDS_PER_COVER, Resources(device)),
        explain.example_items(data),
    )
    candidates = []
    with progress("Covering", len(orbits)) as advance:
        for orbit, covered in zip(orbits, cover_each(data, orbits, radii, solver), strict=True):
            examples = explain.example_views(items, orbit)
            candidates.append(Candidate(**vars(covered), examples=examples))
            advance(1)
    return candidates


def _scored(
    candidate: Candidate, step: Transformation, forecast: Forecast, scorer: Scorer, explained: bool
) -> Candidate:
    effect, orbit = forecast.effect, scorer.orbit(step)
    found = scorer.merged(step) if explained else []
    names = scorer.data.classes
    by_class = explain.class_gains(scorer, step)
    return replace(
        candidate,
        verdict=forecast.verdict,
        score=effect.mean,
        interval=(effect.low, effect.high),
        score_views=orbit.size,
        class_scores=by_class,
        confuses=tuple((names[c.first], names[c.second]) for c in found),
        collisions=explain.collisions(scorer, orbit, found),
        remark=explain.mixed_effect(by_class, found, names),
    )


def _not_applicable(transformation: Transformation, data: Dataset) -> Candidate:
    return Candidate(
        transform=transformation.spec,
        views=0,
        whole_orbit=False,
        class_distance=None,
        kernel=None,
        plan=None,
        covers=(),
        verdict="not-applicable",
        remark=transformation.obstacle(data.form),
    )
