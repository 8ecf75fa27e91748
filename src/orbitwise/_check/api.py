"""Is anything in my pipeline hurting me, and what is missing?"""

from collections.abc import Callable, Sequence
from typing import Any, Literal

import torch
from torch import Tensor
from typing_extensions import Unpack

from orbitwise._check.files import names_a_file
from orbitwise._check.judging import Judge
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
from orbitwise._rank import Advice, collisions, example_items, example_views, relabel_of
from orbitwise._samples.summary import summarise
from orbitwise.transforms._grammar import parse, product, spec_of
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import family_of, portable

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
    samples: int | Literal["all"] = 1000,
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
    advice = Advice.read(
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
    sample, shape = advice.data, advice.data.form.shape
    name = str(pipeline) if names_a_file(pipeline) else "the pipeline"
    parts = parts_of(root, sample, advice.native_side, name)
    given = [step for part in parts for step in part.steps]
    singles = [
        step for step in advice.usual_candidates() if (f := family_of(step)) and not f.is_rare
    ]
    advice.forecast([parse("none"), *given])
    if advice.informed is None:  # the pipeline's own steps may be what keeps it from learning
        advice.forecast(singles)
    judge = Judge(advice.informed, given, relabel) if advice.informed else None

    added, gain, changes = {}, None, dict[Part, list[Transformation]]()
    if judge:
        added = judge.additions(singles, lambda step: _fits(step, root, shape))
        judge.scorer.score_all(
            [w for p in parts if p.steps for w in judge.both_ways(p.steps)], as_whole=True
        )
        for part in parts:
            if any(judge.rulings[step].why for step in part.steps):
                changes[part] = [new for step in part.steps if (new := judge.rulings[step].step)]
    mended = product(*(judge.kept if judge else given), *added)
    if judge and (changes or added):
        gain = judge.scorer.lead(mended, product(*given), 0.95, as_whole=True)

    policy = _portable(leaves(mended), shape) or "none"
    account = advice.account(features, mended)
    try:
        code = _code(root, parts, changes, list(added), policy, advice)
    except Error as error:
        code, account["notes"] = None, (*account["notes"], str(error))
    return Check(
        data=summarise(sample, seed),
        steps=tuple(_checked(part, changes.get(part), judge, shape) for part in parts),
        add=tuple(portable(step, shape) for step in added),
        additions=tuple(
            Addition(transform=portable(step, shape), score=e.mean, interval=(e.low, e.high))
            for step, e in added.items()
        ),
        policy=policy,
        library=library_of(root),
        code=code,
        judged=judge is not None,
        gain=gain.mean if gain else None,
        gain_interval=(gain.low, gain.high) if gain else None,
        **account,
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
    advice: Advice,
) -> str | None:
    library, data = library_of(root), advice.data
    side = min(data.form.shape[1:])
    if data.form.kind != "image":
        return None
    if library is None or not parts:
        size = min(advice.native_side, 224)
        return export(policy, to="torchvision", complete=True, size=size, task=data.task).code
    if library == "ultralytics":
        return mended_yaml(root, changes, added, side)
    return Mender(library, parts, data.task, side).code(root, changes, added)


def _checked(
    part: Part, change: Sequence[Transformation] | None, judge: Judge | None, shape: Shape
) -> CheckedStep:
    known: dict[str, Any] = {"step": part.node.name, "spec": _portable(part.steps, shape)}
    if part.action or judge is None:
        return CheckedStep(**known, action=part.action or "keep", reason=part.remark)
    scorer, names, effect = judge.scorer, judge.scorer.data.classes, judge.within(part.steps)
    items = example_items(scorer.data)
    known |= {
        "score": effect.mean,
        "interval": (effect.low, effect.high),
        "examples": example_views(items, scorer.meter.orbit(product(*part.steps))),
    }
    if change is None:
        return CheckedStep(**known, action="keep", reason=part.remark)
    worst = min((s for s in part.steps if judge.rulings[s].why), key=scorer.score)
    ruling, merged = judge.rulings[worst], scorer.merged(worst, or_nearly=worst.is_group)
    assert ruling.why is not None
    return CheckedStep(
        **known,
        action="weaken" if change else "drop",
        to=_portable(change, shape),
        reason=ruling.why.decision(worst, included=False).reason,
        cause=ruling.why.cause.key,
        harms=tuple(names[c] for c in scorer.harmed(scorer.gains(worst))),
        confuses=tuple((names[pair.first], names[pair.second]) for pair in merged),
        collisions=collisions(scorer, scorer.meter.orbit(worst), merged),
        relabel=relabel_of(ruling.offer, names) if ruling.offer else None,
        relabel_spec=ruling.offer.spec if ruling.offer else None,
    )
