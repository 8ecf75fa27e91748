"""Is test-time augmentation worth it?"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from orbitwise._audit.result import Audited
from orbitwise._samples.intervals import for_each_of, mean_interval


def with_gain(candidate: Audited, gains: np.ndarray | None, groups: np.ndarray) -> Audited:
    """``gains`` has a value for each item, and their mean is the gain."""
    if gains is None:
        return replace(candidate, cost=candidate.views)
    mean, low, high = mean_interval(gains, groups)
    interval = max(low, -1.0), min(high, 1.0)
    return replace(candidate, averaged_gain=mean, averaged_interval=interval, cost=candidate.views)


def recommended(
    candidates: Sequence[Audited], gains: Sequence[np.ndarray | None], groups: np.ndarray
) -> str:
    tried = [
        (c, g) for c, g in zip(candidates, gains, strict=True) if g is not None and c.views > 1
    ]
    confidence = for_each_of(len(tried))
    clear = [(c, g) for c, g in tried if mean_interval(g, groups, confidence)[1] > 0]
    if not clear:
        return "none"
    best = max((g for _, g in clear), key=np.mean)
    fair = [(c, g) for c, g in clear if mean_interval(best - g, groups)[1] <= 0]
    return min(fair, key=lambda entry: (entry[0].views, -entry[1].mean()))[0].transform
