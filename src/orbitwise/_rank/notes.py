"""What a reader should know before trusting a ranking."""

import numpy as np

from orbitwise._core.dataset import Dataset, classes_or_one, targets_of
from orbitwise._rank.proxy.tasks import task_of
from orbitwise._rank.scorer import Scorer
from orbitwise._samples.near_copies import count_near_copies, related_groups

_PHOTO_SIDE = 64
_UNEVEN = 2


def reason_not_to_judge(data: Dataset) -> str | None:
    if (targets := targets_of(data)) is None:
        return (
            "Without labels, orbitwise cannot judge whether a transformation keeps classes apart. "
            "These are covering numbers only; add --labels for advice."
        )
    task = task_of(data, 0, balance=True)
    labels, values = task.objective.labels, task.objective.values
    groups = related_groups(data)[task.examples.owners.numpy()]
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


def remarks(scorer: Scorer, *, informed: bool, balance: bool) -> list[str]:
    notes, sizes = [], np.unique(classes_or_one(scorer.data), return_counts=True)[1]
    if not informed:
        skill = f"gets {scorer.accuracy:.0%} right"
        if scorer.objective.labels is None:
            skill = f"reaches {scorer.accuracy:.0%} in {scorer.meter.task.metric}"
        notes.append(
            f"Cannot tell: the proxy model {skill}, which is not clearly above chance "
            f"({scorer.objective.chance:.0%}). Check the labels, or raise --samples or --size."
        )
    if balance and sizes.max() >= _UNEVEN * sizes.min():
        notes.append(
            f"The classes have from {sizes.min():,} to {sizes.max():,} items, and each class "
            "counts the same. --no-balance counts each item instead."
        )
    if copies := count_near_copies(scorer.data):
        notes.append(
            f"{copies:,} items are near copies of others, such as frames of one video. Each set "
            "of them is left out together."
        )
    return notes


def fine_tuning_hint(data: Dataset, native_side: int) -> list[str]:
    is_photo = data.form.kind == "image" and data.form.shape[0] in (1, 3)
    hint = (
        "This advice is for training from scratch. If you fine-tune, name your backbone: "
        "--features timm/resnet18.a1_in1k."
    )
    return [hint] if is_photo and native_side >= _PHOTO_SIDE else []
