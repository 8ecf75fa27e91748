"""Noticing when the figures of an audit would mislead."""

from dataclasses import replace

import numpy as np
import torch
from scipy import special
from torch import Tensor

from orbitwise._audit.model_inputs import Preprocessing, as_flag
from orbitwise._audit.runner import ModelRunner
from orbitwise._core.dataset import Dataset, keys_of, subset
from orbitwise._core.errors import Error
from orbitwise._core.targets import Targets
from orbitwise._core.targets.detections import CONFIDENT
from orbitwise._core.targets.objectives import Objective
from orbitwise._models.backbones.backbone import IMAGENET_MEAN, IMAGENET_STD
from orbitwise._samples.intervals import mean_interval

_TRIAL_ITEMS, _LEAST_GAIN = 200, 0.05
_NEARLY_ALL, _CLEAR_LEAD = 0.9, 0.5

_USUAL = {
    "no normalisation": ((0.0,), (1.0,)),
    "ImageNet's normalisation": (IMAGENET_MEAN, IMAGENET_STD),
    "MNIST's normalisation": ((0.1307,), (0.3081,)),
    "values from -1 to 1": ((0.5,), (0.5,)),
    "values from 0 to 255": ((0.0,), (1 / 255,)),
}

CONSTANT = "The model gives every item one class, so its consistency says nothing."
CONSTANT_OUTPUT = "The model gives every item the same output, so its consistency says nothing."
NO_OBJECTS = (
    f"The model finds nothing with a score of {CONFIDENT} or more, so its consistency says "
    "nothing. Check the preprocessing (--mean, --std, --size)."
)
CHANCE = (
    "Accuracy is no better than chance. Check the preprocessing (--mean, --std, --size) and the "
    "order of the classes (--classes)."
)


def check_accuracy(data: Dataset, clean: Tensor, *, is_guess: bool) -> tuple[list[str], str | None]:
    """Warnings, and the one among them, if any, that voids the consistency."""
    predicted = clean.argmax(1).numpy()
    commonest = np.bincount(predicted).max() / len(data)
    if data.y is None:
        return ([CONSTANT], CONSTANT) if commonest == 1 else ([], None)
    labels = data.y.numpy()
    if labels.max() >= clean.shape[1]:
        raise Error(
            f"The model has {clean.shape[1]} outputs, too few for the class "
            f"{data.classes[labels.max()]!r} of {data.source}. Name its outputs with --classes."
        )
    hits, warnings = int((predicted == labels).sum()), []
    # One class is the right answer to data of one class, if the scores depend on the item.
    is_dead = len(data) > 1 and bool((clean == clean[0]).all())
    if commonest == 1 and (hits < len(data) or is_dead):
        warnings.append(CONSTANT)
    chance = (np.bincount(labels, minlength=clean.shape[1])[predicted] / len(data)).mean()
    is_chance = hits < len(data) and special.bdtrc(hits - 1, len(data), chance) > 1e-3
    if is_chance and (len(np.unique(labels)) > 1 or not hits):
        warnings.append(CHANCE)
    # Classes in the wrong order leave the consistency as it is. Outputs that are no classes do not.
    is_void = commonest >= _NEARLY_ALL or is_guess
    return warnings, next(iter(warnings), None) if is_void else None


def against_chance(objective: Objective, clean: Tensor, targets: Targets) -> list[str]:
    """A warning unless the outputs fit their own items' targets clearly better than others'."""
    others = targets.take(torch.randperm(len(clean), generator=torch.Generator().manual_seed(0)))
    own, shuffled = (objective.item_scores([clean], each.values) for each in (targets, others))
    lead, least, _ = mean_interval(own - shuffled, np.arange(len(own)))
    is_better = least > 0 or lead > _CLEAR_LEAD
    return [] if own.mean() > _NEARLY_ALL or (is_better and own.mean() > 0) else [CHANCE]


def better_normalisation(
    runner: ModelRunner, feed: Preprocessing, data: Dataset, clean: Tensor
) -> list[str]:
    """A warning if a usual one gets clearly more items right, by a sign test."""
    if data.y is None or data.form.kind != "image" or not data.form.unit_range:
        return []
    rows = np.sort(np.argsort(keys_of(data), kind="stable")[:_TRIAL_ITEMS])
    now = np.asarray(clean.argmax(1) == data.y)[rows]
    if now.mean() > 1 - _LEAST_GAIN:
        return []
    few, found = subset(data, rows), []
    for name, (mean, std) in _USUAL.items():
        is_suited = data.form.shape[0] == 1 if "MNIST" in name else len(mean) in (1, feed.channels)
        if not is_suited or feed.normalises_by(mean, std):
            continue
        try:
            then = replace(runner, prepare=replace(feed, mean=mean, std=std)).hits(few)
        except Error:  # such as an overflow
            continue
        won, lost = int((then & ~now).sum()), int((now & ~then).sum())
        if won - lost >= _LEAST_GAIN * len(few) and special.bdtrc(won - 1, won + lost, 0.5) < 2e-3:
            found.append((float(then.mean()), name, mean, std))
    if not found:
        return []
    accuracy, name, mean, std = max(found, key=lambda trial: trial[0])
    return [
        f"The model is more accurate with {name}: {accuracy:.0%} against {now.mean():.0%} on "
        f"{len(few)} items. Pass --mean {as_flag(mean)} --std {as_flag(std)}."
    ]
