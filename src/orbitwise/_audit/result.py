"""What ``audit`` returns."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from orbitwise._core.result import NOT_IN_JSON, Record, Reported
from orbitwise._field import Field
from orbitwise._samples.summary import DataSummary


@dataclass(frozen=True, eq=False, kw_only=True)
class Invariance(Record):
    """Shares of items. The accuracies are None without labels.

    For other targets than classes, the accuracies hold the audit's ``metric``. Consistency is a
    share of pixels with masks, and of objects with boxes.
    """

    items: int
    consistency: float
    """The share of items whose views all get one prediction."""
    invariance_loss: float
    """The mean KL between the predictions for two distinct views."""
    mean_accuracy: float | None
    """Over all items and views."""
    worst_case_accuracy: float | None
    """The share of items that are right in every view tried."""
    averaged_accuracy: float | None
    """With test-time augmentation: the probabilities averaged over those views."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassInvariance(Invariance):
    name: str


@dataclass(frozen=True, eq=False, kw_only=True)
class WorstItem(Record):
    row: int
    file: str | None
    label: str | None
    invariance_loss: float
    predictions: tuple[str, ...]
    """The classes that its views are given, commonest first; or the tags, columns or classes of
    objects that change most."""
    picture: np.ndarray = dataclasses.field(metadata=NOT_IN_JSON)


@dataclass(frozen=True, eq=False, kw_only=True)
class Audited(Invariance):
    """How the model behaves under one transformation."""

    transform: str
    views: int
    whole_orbit: bool
    """If not, consistency and the worst case are upper bounds on the whole family's."""
    classes: tuple[ClassInvariance, ...]
    worst: tuple[WorstItem, ...]
    """Up to ten items whose views disagree, the largest invariance loss first."""
    averaged_gain: float | None = None
    """What test-time augmentation over these views adds to the clean accuracy."""
    averaged_interval: tuple[float, float] | None = None
    """95%, paired over items."""
    cost: int | None = None
    """The forward passes that it takes for each item."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Reported):
    """What :func:`orbitwise.audit` returns. ``result["hflip"]`` finds a candidate."""

    data: DataSummary
    accuracy: float | None
    """The model's accuracy on untransformed items."""
    candidates: tuple[Audited, ...]
    warnings: tuple[str, ...]
    mean: tuple[float, ...] | None = None
    """What was subtracted from the model's input. Its size is ``data.shape``."""
    std: tuple[float, ...] | None = None
    setup: tuple[str, ...] = ()
    """The size and the normalisation with where they came from, and how the outputs were read."""
    doubt: str | None = None
    """The warning that makes the consistency worthless, if any does. It fails ``--fail-under``."""
    tta: str = "none"
    """The spec worth averaging over at test time: the cheapest whose gain is clear, allowing for
    the number tried, and that no other clearly beats."""
    metric: str = "accuracy"
    """What the accuracies are in, such as ``accuracy`` or ``mean IoU``."""
    field: Field | None = None
    """How the ``field`` images differ, if any were given."""
    sensitive_to: tuple[str, ...] = ()
    """Those of the field's steps under which the metric falls by 2 points in the mean; without
    labels, those under which a fifth of the items change their prediction."""

    def __getitem__(self, transform: str) -> Audited:
        return {candidate.transform: candidate for candidate in self.candidates}[transform]
