"""Which transformations help?"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Unpack

from orbitwise._core.errors import check_views
from orbitwise._core.executor import Executor
from orbitwise._core.storage import PathLike
from orbitwise._core.transformation import Transformation, require_applicable
from orbitwise._cover import check_radii
from orbitwise._io import DataLike, Reading
from orbitwise._rank import explain
from orbitwise._rank.advice import Advice, Forecast
from orbitwise._rank.covers import part_to_cover, uncovered, with_covers
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.result import Candidate, Ranking
from orbitwise._rank.scorer import Scorer
from orbitwise._samples.summary import summarise
from orbitwise.transforms._candidates import Specs, parse_candidates
from orbitwise.transforms._moving import relabels
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import portable


def rank(
    data: DataLike,
    labels: Any = None,
    *,
    transforms: Specs | None = None,
    sweep: bool | None = None,
    forbid: Specs | None = None,
    require: Specs | None = None,
    relabel: bool = False,
    features: PathLike | Callable[[Tensor], Any] | None = None,
    balance: bool = True,
    epsilon: float | Iterable[float] | None = None,
    views: int | None = None,
    samples: int | Literal["all"] = 1000,
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    device: str | torch.device = "cpu",
    budget: float | str | None = None,
    cache: PathLike | None = None,
    executor: Executor = None,
    **reading: Unpack[Reading],
) -> Ranking:
    """Rank transformations by how much a model gains from ignoring them. No network is trained.

    Args:
        transforms: Specs, transformations or callables. By default, those that suit the data.
        sweep: Try each family's strengths. By default, only those that could change the policy,
            and none if ``transforms`` or ``features`` is set.
        forbid: Never in the policy, even as the result of two other steps.
        require: Always in the policy.
        relabel: Let the policy hold a step that changes labels, such as a flip that swaps left
            and right. Such a policy must be called with the labels.
        features: Advise on fine-tuning this backbone: a timm or Hugging Face name or folder, or a
            module. On a CPU, the default ``size`` and ``samples`` shrink until it takes minutes.
        balance: Count every class equally, and not every item.
        views: The most views of an item. By default the score uses 8, and more on small samples.
        size: The analysed side in pixels. By default 32, or up to 64 for a few large images.
        budget: Seconds, or a time such as ``"2m"``. What does not fit is named in ``left_out``.
        cache: A folder that keeps measurements, so that another question on this sample is quick.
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
        budget=budget,
        cache=cache,
        **reading,
    )
    sample, scorer, typed = advice.data, advice.scorer, given is not None
    for step in constraints.required:
        require_applicable(step, sample.form)
    constraints.check(sample.form.shape)

    tried = given or advice.usual_candidates()
    applicable = [t for t in tried if t.obstacle(sample.form) is None]
    steps = advice.within_budget(applicable, typed=typed)
    forecasts, offers = advice.forecast(steps), advice.relabellings(steps)
    allowed = [*steps, *offers.values()] if relabel else [s for s in steps if not relabels(s)]
    policy = advice.policy(allowed, constraints, sweep=sweep, typed=typed)

    covered = part_to_cover(advice, len(steps))
    candidates = with_covers(advice, covered, steps, radii, most)
    if scorer is not None:
        confidence = scorer.confidence_among(steps)
        for at, (step, forecast) in enumerate(zip(steps, forecasts, strict=True)):
            found = _scored(candidates[at], step, forecast, scorer, advice.informed is not None)
            candidates[at] = _with_offer(found, offers.get(step), scorer, confidence)
    candidates.sort(key=lambda candidate: -candidate.score)
    candidates += [
        uncovered(t.spec, verdict="not-applicable", remark=t.obstacle(sample.form))
        for t in tried
        if t not in applicable
    ]
    return Ranking(
        data=summarise(sample, seed),
        candidates=tuple(candidates),
        policy="+".join(portable(step, sample.form.shape) for step in leaves(policy.whole)),
        decisions=tuple(policy.decisions),
        sweeps=tuple(policy.sweeps),
        judged=scorer is not None,
        policy_score=policy.score,
        expected_gain=policy.expected_gain,
        cover_rows=np.sort(covered.rows),
        left_out=tuple(step.spec for step in applicable if step not in steps),
        **advice.account(features, policy.whole),
    )


def _scored(
    candidate: Candidate, step: Transformation, forecast: Forecast, scorer: Scorer, explained: bool
) -> Candidate:
    effect, orbit = forecast.effect, scorer.meter.orbit(step)
    found = scorer.merged(step) if explained else []
    names = scorer.data.classes
    by_class = explain.class_gains(scorer, step)
    return replace(
        candidate,
        verdict=forecast.verdict,
        score=effect.mean,
        interval=(effect.low, effect.high),
        score_views=scorer.measurement(step).views,
        class_scores=by_class,
        confuses=tuple((names[c.first], names[c.second]) for c in found),
        collisions=explain.collisions(scorer, orbit, found),
        remark=explain.mixed_effect(by_class, found, names),
    )


def _with_offer(
    candidate: Candidate, offer: Transformation | None, scorer: Scorer, confidence: float
) -> Candidate:
    if offer is None:
        return candidate
    effect = scorer.effect(offer, confidence)
    return replace(
        candidate,
        relabel=explain.relabel_of(offer, scorer.data.classes),
        relabel_spec=offer.spec,
        relabel_score=effect.mean,
        relabel_interval=(effect.low, effect.high),
        relabel_verdict=effect.verdict,
    )
