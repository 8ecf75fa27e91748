"""The account of the data that every result carries."""

from dataclasses import dataclass

import numpy as np

from orbitwise._core.dataset import Dataset, Skipped
from orbitwise._core.result import Record


@dataclass(frozen=True, eq=False, kw_only=True)
class DataSummary(Record):
    """The items that a result is about."""

    source: str
    kind: str
    """``image`` or ``signal``."""
    items: int
    """Items used."""
    total: int
    """Items in the input."""
    classes: tuple[str, ...]
    counts: tuple[int, ...]
    """Items used, per class. With tags, masks or boxes, the items that hold each."""
    shape: tuple[int, ...]
    """One item as analysed: C×H×W or C×L."""
    views: int
    """Pre-rendered views per item; 0 if there are none."""
    seed: int
    rows: np.ndarray
    """The input's rows that were used, ascending."""
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...]
    groups: int | None = None
    """Groups of related items among those used, if any were given."""
    task: str = "classification"
    """Or ``multilabel``, ``regression``, ``segmentation`` or ``detection``."""


def summarise(data: Dataset, seed: int) -> DataSummary:
    counts = [] if data.y is None else data.y.bincount(minlength=len(data.classes)).tolist()
    if data.targets is not None:
        counts = data.targets.presence(len(data.classes)).sum(0).tolist()
    return DataSummary(
        source=data.source,
        kind=data.form.kind,
        items=len(data),
        total=data.total,
        classes=data.classes,
        counts=tuple(counts),
        shape=data.form.shape,
        views=data.form.views,
        seed=int(seed),
        rows=np.sort(data.rows),
        skipped=data.skipped,
        notes=data.notes,
        groups=None if data.groups is None else len(np.unique(data.groups)),
        task=data.task,
    )
