"""Is anything in my pipeline hurting me, and what is missing?"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from typing_extensions import Unpack

from orbitwise._check.files import names_a_file
from orbitwise._check.mending import Changes, Mender, mended_yaml, ultralytics_task
from orbitwise._check.nodes import Node
from orbitwise._check.parts import Part, parts_of
from orbitwise._check.reading import library_of, tree_of
from orbitwise._check.result import Addition, Check, CheckedStep
from orbitwise._core.errors import Error
from orbitwise._core.executor import Executor
from orbitwise._core.form import Shape
from orbitwise._core.storage import PathLike
from orbitwise._core.transformation import Transformation
from orbitwise._export import FIXED, ModelInput, export, plan
from orbitwise._io import DataLike, Reading
from orbitwise._rank import (
    DEFAULT_SAMPLES,
    Advice,
    Analysis,
    Cause,
    Scorer,
    advise,
    analyse,
    collisions,
    contribution,
    example_items,
    example_views,
    in_order,
    relabel_of,
    with_and_without,
)
from orbitwise.transforms._grammar import product, spec_of
from orbitwise.transforms._moving import relabels
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import portable

_USUAL_ADDITIONS = 10  # about, for the budget of a backbone


def check(
    data: DataLike,
    labels: Any = None,
    *,
    pipeline: Any,
    relabel: bool = False,
    features: PathLike | Callable[[Tensor], Any] | None = None,
    balance: bool = True,
    views: int | None = None,
    samples: int | Literal["all"] = DEFAULT_SAMPLES,
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    device: str | torch.device = "cpu",
    cache: PathLike | None = None,
    executor: Executor = None,
    **reading: Unpack[Reading],
) -> Check:
    """Judge each step of a pipeline, say what to add, and mend it. No network is trained.

    Args:
        pipeline: A torchvision, timm, kornia or albumentations object, or a list of them; a JSON
            or YAML file of albumentations or Ultralytics; a policy; or a spec. It is not changed.
        relabel: Mend a flip that changes labels by changing them too, in place of dropping it.

    The other arguments are those of :func:`rank`.
    """
    root = tree_of(pipeline)
    analysis = analyse(
        data,
        labels,
        candidates=len(list(root.walk())) + _USUAL_ADDITIONS,
        features=features,
        balance=balance,
        views=views,
        samples=samples,
        seed=seed,
        size=size,
        device=device,
        executor=executor,
        cache=cache,
        **reading,
    )
    sample, shape = analysis.data, analysis.data.form.shape
    name = str(pipeline) if names_a_file(pipeline) else "the pipeline"
    parts = parts_of(root, sample, analysis.native_side, name)
    given = [step for part in parts for step in part.steps]
    advice = advise(
        analysis.scorer,
        analysis.usual_candidates(),
        given=given,
        fits=lambda step: not relabels(step) and _fits(step, root, shape),
        relabel=relabel,
    )
    scorer, rulings = analysis.scorer if advice.is_informed else None, advice.rulings
    changes = {
        part: [new for step in part.steps if (new := rulings[step].step)]
        for part in parts
        if any(rulings[step].step is not step for step in part.steps)
    }
    added, mended, gain = in_order(list(advice.added)), advice.pipeline, None
    if scorer:
        wholes = (with_and_without(rulings, part.steps) for part in parts if part.steps)
        scorer.score_all([whole for pair in wholes for whole in pair], as_whole=True)
    if scorer and (changes or added):
        gain = scorer.lead(mended, product(*given), 0.95, as_whole=True)

    policy = _portable(leaves(mended), shape) or "none"
    shared = analysis.shared_fields(advice)
    try:
        code = _code(root, parts, changes, added, policy, analysis)
    except Error as error:
        code, shared["notes"] = None, (*shared["notes"], str(error))
    return Check(
        steps=tuple(_checked(part, changes.get(part), scorer, advice, shape) for part in parts),
        add=tuple(portable(step, shape) for step in added),
        additions=tuple(_addition(step, scorer, advice) for step in added if scorer),
        policy=policy,
        library=library_of(root),
        code=code,
        judged=advice.is_informed,
        gain=gain.mean if gain else None,
        gain_interval=(gain.low, gain.high) if gain else None,
        **shared,
    )


def _addition(step: Transformation, scorer: Scorer, advice: Advice) -> Addition:
    effect = scorer.effect(step, advice.confidence)
    # Flips and turns that were chosen one by one have no reason here once they join as d4.
    reasons = {leaf: why for added, why in advice.added.items() for leaf in leaves(added)}
    return Addition(
        transform=portable(step, scorer.data.form.shape),
        score=effect.mean,
        interval=(effect.low, effect.high),
        cause=reasons[step].cause.key if step in reasons else Cause.RAISES.key,
    )


def _fits(step: Transformation, root: Node, shape: Shape) -> bool:
    """Whether the user's library can take it."""
    if root.library != "ultralytics":
        return True
    steps = plan(step, side := min(shape[1:]), side)
    return FIXED["ultralytics"](ModelInput(side), ultralytics_task(root)).fill(steps)[1] == steps


def _portable(steps: Sequence[Transformation], shape: Shape) -> str | None:
    return "+".join(portable(step, shape) for step in steps if spec_of(step)) or None


def _code(
    root: Node,
    parts: Sequence[Part],
    changes: Changes,
    added: Sequence[Transformation],
    policy: str,
    analysis: Analysis,
) -> str | None:
    library, data = library_of(root), analysis.data
    side = min(data.form.shape[1:])
    if data.form.kind != "image":
        return None
    if library is None or not parts:
        size = min(analysis.native_side, 224)
        return export(policy, to="torchvision", complete=True, size=size, task=data.task).code
    if library == "ultralytics":
        return mended_yaml(root, changes, added, side)
    return Mender(library, parts, data.task, side).code(root, changes, added)


def _checked(
    part: Part,
    change: Sequence[Transformation] | None,
    scorer: Scorer | None,
    advice: Advice,
    shape: Shape,
) -> CheckedStep:
    known: dict[str, Any] = {"step": part.node.name, "spec": _portable(part.steps, shape)}
    if part.action or scorer is None:
        return CheckedStep(**known, action=part.action or "keep", reason=part.remark)
    names, rulings = scorer.data.classes, advice.rulings
    effect = contribution(scorer, rulings, part.steps)
    items = example_items(scorer.data)
    known |= {
        "score": effect.mean,
        "interval": (effect.low, effect.high),
        "examples": example_views(items, scorer.meter.orbit(product(*part.steps))),
    }
    if change is None:
        return CheckedStep(**known, action="keep", reason=part.remark)
    worst = min((s for s in part.steps if rulings[s].objection), key=scorer.score)
    ruling, merged = rulings[worst], scorer.merged(worst, or_nearly=worst.is_group)
    assert ruling.objection is not None
    return CheckedStep(
        **known,
        action="weaken" if change else "drop",
        to=_portable(change, shape),
        reason=str(ruling.objection),
        cause=ruling.objection.cause.key,
        harms=tuple(names[c] for c in scorer.harmed(scorer.gains(worst))),
        confuses=tuple((names[pair.first], names[pair.second]) for pair in merged),
        collisions=collisions(scorer, scorer.meter.orbit(worst), merged),
        relabel=relabel_of(ruling.offer, names) if ruling.offer else None,
        relabel_spec=ruling.offer.spec if ruling.offer else None,
    )
