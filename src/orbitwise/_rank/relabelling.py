"""Symmetries that change the label: a flip that turns "left" into "right", or negates an angle."""

import numpy as np
from torch import Tensor

from orbitwise._core.targets import Relabelling
from orbitwise._core.targets.objectives import ProxyObjective
from orbitwise._rank.effects import estimate
from orbitwise._rank.settings import SETTINGS
from orbitwise._samples.intervals import for_each_of


def find_relabelling(
    objective: ProxyObjective, clean: Tensor, mirrored: Tensor, groups: np.ndarray, classes: int
) -> Relabelling | None:
    """From a clean model's left-out scores, for the first examples and for their mirror images.

    Two of the first ``classes`` swap if each, mirrored, looks about as much like the other as the
    other does itself. A column is negated if that holds with the opposite sign.
    """
    numbers = objective.numbers[objective.numbers < classes].tolist()
    columns = len(numbers)
    values, groups = objective.targets.numpy()[: len(clean), :columns], groups[: len(clean)]
    clean_scores, scores = ((s - s.mean(0)).numpy()[:, :columns] for s in (clean, mirrored))
    if objective.has_signs:  # a model is timid on unfamiliar images, so only directions count
        scores = scores * clean_scores.std(0) / np.maximum(scores.std(0), 1e-12)
    variance = np.maximum((values**2).sum(0), 1e-12)
    usual = (values * clean_scores).sum(0) / variance
    likeness = values.T @ scores / variance[:, None] / np.where(usual > 0, usual, np.inf)
    kept = likeness.diagonal()
    least = SETTINGS.least_negation if objective.has_signs else SETTINGS.least_swap
    offers = []
    for sign in (1, -1) if objective.has_signs else (1,):
        mutual = np.minimum(sign * likeness, sign * likeness.T)
        is_offered = (mutual >= least) & (mutual >= np.maximum(kept, kept[:, None]) + least / 2)
        offers += [
            (mutual[a, b], int(a), int(b), sign) for a, b in np.argwhere(np.triu(is_offered))
        ]

    swaps, negates, taken = [], list[int](), set[int]()
    for _, a, b, sign in sorted(offers, reverse=True):
        change = sign * values[:, [b, a]] - values[:, [a, b]]
        concerned = np.abs(change).max(1) > 1e-9 if objective.has_signs else np.ptp(change, 1) > 0.5
        better = (change * scores[:, [a, b]]).sum(1)[concerned]
        if {a, b} & taken or not concerned.any():
            continue
        if estimate(better, groups[concerned], for_each_of(columns, 0.99)).low > 0:
            taken |= {a, b}
            swaps += [(numbers[a], numbers[b])] * (a != b)
            negates += {a, b} if sign < 0 else ()
    signs = None if len(negates) == columns else tuple(sorted(negates))
    return Relabelling(tuple(sorted(swaps)), signs) if taken else None
