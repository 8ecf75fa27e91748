"""How closely a trained model's outputs follow the transformation, on some test items."""

import math
from functools import partial

import numpy as np
import torch

from orbitwise._audit import score_orbits
from orbitwise._core.dataset import Dataset, in_content_order, keys_of, subset
from orbitwise._core.orbit import Orbit
from orbitwise._train.runs import Run
from orbitwise.transforms._moving import move, relabels

_FORWARD_PASSES = 100_000  # of 32×32 images; audit has no such limit
_COSTLY_PASSES = 2000  # of a segmenter, whose every pixel is compared
_BACKBONE_PASSES = 5000  # each costs far more, and the training is short
_FEWEST_ITEMS = 20


def measure_invariance(
    run: Run, test: Dataset, orbit: Orbit
) -> tuple[np.ndarray, np.ndarray | None]:
    """For as many items as is affordable: the divergence among views, and their agreement."""
    trainer, recipe = run.trainer, run.trainer.recipe
    passes = _FORWARD_PASSES if recipe.backbone is None else _BACKBONE_PASSES
    if trainer.objective.pixels is not None:
        passes = _COSTLY_PASSES
    affordable = math.ceil(passes / orbit.size ** (1 + (recipe.method == "average")))
    few = subset(in_content_order(test), np.arange(min(len(test), max(affordable, _FEWEST_ITEMS))))
    if few.targets is None and not relabels(trainer.family):
        scores = score_orbits(run.classifier, few, orbit)
        return scores.divergence, scores.consistent
    parts = [_against_clean(run, few, batch, orbit) for batch in run.classifier.batches(few)]
    divergences, agreements = zip(*parts, strict=True)
    return np.concatenate(divergences), None if parts[0][1] is None else np.concatenate(agreements)


def _against_clean(
    run: Run, data: Dataset, batch: slice, orbit: Orbit
) -> tuple[np.ndarray, np.ndarray | None]:
    """Outputs that should move are compared with the clean item's, moved as its targets would."""
    x, keys, objective = data.x[batch], keys_of(data)[batch], run.trainer.objective
    views = orbit.views(x, keys, torch.float32)
    if run.classifier.takes_views:  # it sees them all at once, so each comes to the front in turn
        views = (x.roll(-step, 1) for step in range(orbit.size))
    clean = run.outputs(next(views))
    total, least = objective.mismatch(clean, clean, lambda targets: targets)
    for view, params in zip(views, orbit.parameters(keys), strict=True):
        follow = partial(move, orbit.transformation, params=params, shape=data.form.shape)
        divergence, agreement = objective.mismatch(clean, run.outputs(view), follow)
        total = total + divergence.clamp(min=0)
        least = None if least is None or agreement is None else least.minimum(agreement)
    return (total / max(1, orbit.size - 1)).numpy(), None if least is None else least.numpy()
