"""What a reader should know before trusting a ranking."""

from collections.abc import Iterator

import numpy as np

from orbitwise._core.dataset import Dataset, classes_or_one, targets_of
from orbitwise._rank.advice import Advice
from orbitwise._rank.effects import estimate
from orbitwise._rank.meter import Meter
from orbitwise._rank.policy.decisions import Cause
from orbitwise._rank.policy.judge import Judge, Standing
from orbitwise._rank.proxy.tasks import task_of
from orbitwise._rank.resolution.scales import Visibility
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import SETTINGS
from orbitwise._samples.near_copies import count_near_copies
from orbitwise._samples.summary import Guess
from orbitwise.transforms._scale import TrainingScale

_PHOTO_SIDE = 64
_UNEVEN = 2
_LITTLE = 0.5
# Among unrelated photos or digits, the nearest is 0.8 to 0.95 times as far as the eighth.
_NEIGHBOURS, _FAR_NEARER = 8, 0.7


def reason_not_to_judge(data: Dataset, groups: np.ndarray) -> str | None:
    """``groups`` has a number for each item, which related ones share."""
    if (targets := targets_of(data)) is None:
        return (
            "Without labels, orbitwise cannot judge whether a transformation keeps classes apart. "
            "These are covering numbers only; add --labels for advice."
        )
    task = task_of(data, 0, balance=True)
    labels, values = task.objective.labels, task.objective.values
    groups = groups[task.examples.owners.numpy()]
    if not (values != values[:1]).any():
        if data.y is None:
            return f"The {targets.task} targets do not vary, so there is nothing to judge by."
        return "The items are all of one class, so there are no labels to judge by. Add a class."
    if labels is None:
        few = "Cannot judge the targets: that takes four unrelated items. Add data."
        return few if len(np.unique(groups)) < 4 else None
    if np.count_nonzero(np.bincount(np.unique(np.stack((labels, groups)), axis=1)[0]) > 1) < 2:
        return (
            "Cannot judge the labels: that takes two classes with at least two unrelated items "
            "each. Raise --samples, or add data."
        )
    return None


def cannot_tell(scorer: Scorer) -> str:
    skill = f"gets {scorer.accuracy:.0%} right"
    if scorer.objective.labels is None:
        skill = f"reaches {scorer.accuracy:.0%} in {scorer.meter.task.metric}"
    return (
        f"Cannot tell: the proxy model {skill}, which is not clearly above chance "
        f"({scorer.objective.chance:.0%}). Check the labels, or raise --samples or --size."
    )


def wrong_pairs(meter: Meter) -> list[str]:
    """A warning unless targets that lie in the image clearly fit their own better than another."""
    if not meter.task.is_dense:  # other targets that fit no image are no better than chance
        return []
    gain = estimate(meter.gain_over_shuffled(), meter.groups, SETTINGS.pairing)
    if gain.low > SETTINGS.negligible:
        return []
    return [
        "The annotations fit shuffled images about as well as their own. They may be paired with "
        "the wrong images, and then this advice means nothing. Look at them with: orbitwise "
        "inspect DATA --report pairs.html"
    ]


def hidden_groups(meter: Meter) -> list[str]:
    """A warning if items have a few neighbours in their class that are far nearer than the rest."""
    labels, kernel = meter.task.objective.labels, meter.patches.model.among_clean.cpu().numpy()
    if labels is None or meter.task.is_dense or meter.data.groups is not None:
        return []
    if meter.data.form.kind != "image" or meter.data.has_views:
        return []
    labels, groups = labels[: len(kernel)], meter.groups[: len(kernel)]
    is_peer = (labels[:, None] == labels) & (groups[:, None] != groups)
    if not (rows := is_peer.sum(1) >= 2 * _NEIGHBOURS).any():
        return []
    squares = np.where(is_peer[rows], -np.log(kernel[rows].clip(max=1)), np.inf)
    first, last = np.sqrt(np.sort(squares, 1)[:, [0, _NEIGHBOURS - 1]]).T
    if np.mean(first < _FAR_NEARER * last) <= 0.5:
        return []
    return [
        "Most images have a few others that look far more like them than the rest of their class, "
        "as frames of one video or photos of one object do. The proxy model recognises those, and "
        "can then miss a step's harm. Name the recordings or objects with --group."
    ]


def harmful_requirements(scorer: Scorer, advice: Advice) -> Iterator[str]:
    for step, why in advice.added.items():
        if why.cause is Cause.REQUIRED and advice.is_informed:
            objection = Judge(scorer, advice.confidence).objection(step, Standing.GIVEN)
            if objection and objection.cause is not Cause.ONE_SIDED:
                yield f"The policy holds {step.spec} because you require it, but it {objection}."


def on_footage(scenes: int) -> str:
    return (
        f"The images look like frames of footage, so each of {scenes} scenes was left out whole. "
        "If you know the recordings, name them with --group."
    )


def assumed_scale(scale: TrainingScale) -> Guess:
    text = f"the targets need detail that a thumbnail hides, so training is taken to use {scale}"
    return Guess(text, "--train-size N or --train-crop N")


def little_visible(visible: Visibility | None) -> list[str]:
    if visible is None or visible.classes > _LITTLE:
        return []
    return [
        f"Only {visible.objects:.0%} of the objects or regions are {SETTINGS.visible_width} pixels "
        "across as analysed, and the advice says little about the others. If your model sees them "
        "larger, give its --train-size or --train-crop."
    ]


def remarks(data: Dataset, scorer: Scorer, balance: bool, native_side: int) -> Iterator[str]:
    sizes, form = np.unique(classes_or_one(data), return_counts=True)[1], data.form
    if balance and sizes.max() >= _UNEVEN * sizes.min():
        yield (
            f"The classes have from {sizes.min():,} to {sizes.max():,} items, and each class "
            "counts the same. --no-balance counts each item instead."
        )
    if copies := count_near_copies(data):
        yield (
            f"{copies:,} items are near copies of others, such as frames of one video. Each set "
            "of them is left out together."
        )
    is_photo = form.kind == "image" and form.shape[0] in (1, 3) and native_side >= _PHOTO_SIDE
    if is_photo and not scorer.is_fine_tuning:
        yield (
            "This advice is for training from scratch, and a short fine-tuning can lose by it. If "
            "you fine-tune, name your backbone: --features timm/resnet18.a1_in1k."
        )


def hidden_detail(meter: Meter, larger: Meter) -> list[str]:
    """A warning if the same items are clearly easier to tell apart at a larger size."""
    labels = meter.task.objective.labels
    small, large = (m.proxy.plain.probabilities.argmax(1) == labels for m in (meter, larger))
    if estimate(large.astype(float) - small, meter.groups).low <= 0:
        return []
    side, better = meter.data.form.shape[1], larger.data.form.shape[1]
    return [
        f"Shrinking to {side} pixels hides detail that matters: the proxy model gets "
        f"{small.mean():.0%} right there, and {large.mean():.0%} at {better}. Try --size {better}."
    ]
