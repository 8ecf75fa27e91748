"""Which items the prior may see, and which count in the bound."""

import hashlib

import numpy as np

from orbitwise._core.dataset import Dataset, keys_of, subset
from orbitwise._samples.copies import independent_groups


def split_for_bound(data: Dataset, prior_share: float, seed: int) -> tuple[Dataset, Dataset]:
    """The prior's items, and one item from each other group of copies or relatives.

    Only chance decides. A split that balanced the classes would tie the two parts together.
    """
    rng, groups = np.random.default_rng(seed), independent_groups(data)
    count = int(groups.max()) + 1
    for_prior = (rng.permutation(count) < round(prior_share * count))[groups]
    others = rng.permutation(np.flatnonzero(~for_prior))
    originals = others[np.unique(groups[others], return_index=True)[1]]
    return subset(data, np.flatnonzero(for_prior)), subset(data, np.sort(originals))


def fingerprint(data: Dataset) -> str:
    """Of the items and their labels, in order."""
    assert data.y is not None
    content = keys_of(data).astype("<u8").tobytes() + data.y.numpy().astype("<i8").tobytes()
    return hashlib.sha256(content).hexdigest()
