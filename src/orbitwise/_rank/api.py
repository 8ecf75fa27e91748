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
from orbitwise._core.progress import announce, is_watched
from orbitwise._core.storage import PathLike
from orbitwise._core.targets import KINDS
from orbitwise._core.transformation import Transformation
from orbitwise._cover import check_radii
from orbitwise._io import DataLike, Reading
from orbitwise._rank import explain
from orbitwise._rank.advice import Advice, advise
from orbitwise._rank.analysis import analyse
from orbitwise._rank.covers import part_to_cover, uncovered, with_covers
from orbitwise._rank.first_verdicts import first_verdicts
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.result import Candidate, Ranking
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import DEFAULT_SAMPLES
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
    field: DataLike = None,
    features: PathLike | Callable[[Tensor], Any] | None = None,
    balance: bool = True,
    epsilon: float | Iterable[float] | None = None,
    views: int | None = None,
    samples: int | Literal["all"] = DEFAULT_SAMPLES,
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    train_size: int | None = None,
    train_crop: int | None = None,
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
        forbid: Steps that must not be in the policy, even as the result of two others.
        require: Steps that must be in the policy, whatever their score.
        relabel: Let the policy hold a step that changes labels, such as a flip that swaps left
            and right. Such a policy must be called with the labels.
        field: At least 30 images from where the model will run. The policy gets the steps that
            reach them. Their labels, if they have any, are ignored.
        features: Advise on fine-tuning this backbone: a timm or Hugging Face name or folder, or a
            module. So that it takes minutes, the default ``size`` shrinks, and on a CPU the
            default ``samples`` too.
        balance: Count every class equally, and not every item.
        views: The most views of an item. By default the score uses 8, and more on small samples.
        size: The analysed side in pixels. By default 32, or up to 64 for a few large images.
        train_size: The side that your training resizes a whole image to. Strengths in pixels are
            then for that size, and windows at that scale are judged beside the whole view.
        train_crop: The side of the windows that your training cuts. Without either, a scale is
            assumed only where the targets need detail that the analysed size hides.
        budget: Seconds, or a time such as ``"2m"``. What does not fit is named in ``left_out``.
        cache: A folder that keeps measurements, so that another question on this sample is quick.
        executor: A ``concurrent.futures`` executor or a Dask client to spread candidates over.

    The other arguments are those of :func:`cover`.
    """
    given, radii, most = parse_candidates(transforms), check_radii(epsilon), check_views(views)
    constraints = Constraints.parse(forbid, require)
    analysis = analyse(
        data,
        labels,
        candidates=None if given is None else len(given),
        field=field,
        features=features,
        balance=balance,
        views=most,
        samples=samples,
        seed=seed,
        size=size,
        train_size=train_size,
        train_crop=train_crop,
        in_training_pixels=True,
        device=device,
        executor=executor,
        budget=budget,
        cache=cache,
        **reading,
    )
    sample, scorer = analysis.as_trained, analysis.scorer
    constraints.check(sample.form)

    tried = given or analysis.usual_candidates()
    applicable = [t for t in tried if t.obstacle(sample.form) is None]
    steps = analysis.within_budget(applicable, typed=given is not None)
    if scorer and given is None and is_watched():
        for line in first_verdicts(scorer, steps):
            announce(line)
    as_typed = given is not None and not sweep
    advice = advise(
        scorer,
        steps,
        constraints=constraints,
        fits=lambda step: not as_typed or step in steps or relabels(step),
        relabel=relabel or KINDS[sample.task].always_relabels,
        sweep=False if as_typed else sweep,
    )
    advice = analysis.with_field(advice, constraints=constraints)
    policy, informed = advice.pipeline, scorer if advice.is_informed else None
    score, gain = (
        (informed.score(policy), informed.expected_gain(policy)) if informed else (None, None)
    )

    covered = part_to_cover(analysis, len(steps))
    candidates = with_covers(analysis, covered, steps, radii, most, executor)
    if scorer is not None:
        candidates = [
            _scored(*pair, scorer, advice) for pair in zip(candidates, steps, strict=True)
        ]
    candidates.sort(key=lambda candidate: -candidate.score)
    candidates += [
        uncovered(t.spec, verdict="not-applicable", remark=t.obstacle(sample.form))
        for t in tried
        if t not in applicable
    ]
    return Ranking(
        candidates=tuple(candidates),
        policy="+".join(portable(step, sample.form.shape) for step in leaves(policy)),
        decisions=advice.decisions,
        sweeps=tuple(advice.sweeps),
        judged=scorer is not None,
        policy_score=score,
        expected_gain=gain,
        cover_rows=np.sort(covered.rows),
        left_out=tuple(step.spec for step in applicable if step not in steps),
        **analysis.shared_fields(advice),
    )


def _scored(
    candidate: Candidate, step: Transformation, scorer: Scorer, advice: Advice
) -> Candidate:
    effect, names = scorer.effect(step, advice.confidence), scorer.data.classes
    merged = scorer.merged(step) if advice.is_informed else []
    by_class = explain.class_gains(scorer, step)
    blind_spot = effect.blind_spot if advice.is_informed and effect.verdict == "unknown" else None
    candidate = replace(
        candidate,
        verdict=advice.verdict(effect),
        score=effect.mean,
        interval=(effect.low, effect.high),
        score_views=scorer.measurement(step).views,
        class_scores=by_class,
        confuses=tuple((names[pair.first], names[pair.second]) for pair in merged),
        collisions=explain.collisions(scorer, scorer.meter.orbit(step), merged),
        remark=explain.mixed_effect(by_class, merged, names) or blind_spot,
        flip_idx=explain.flip_idx(scorer, step, advice.offers.get(step)),
    )
    if (offer := advice.offers.get(step)) is None:
        return candidate
    effect = scorer.effect(offer, advice.confidence)
    return replace(
        candidate,
        relabel=explain.relabel_of(offer, names),
        relabel_spec=offer.spec,
        relabel_score=effect.mean,
        relabel_interval=(effect.low, effect.high),
        relabel_verdict=effect.verdict,
    )
