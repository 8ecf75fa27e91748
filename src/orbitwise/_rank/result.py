"""What ``rank`` returns."""

import dataclasses
from dataclasses import asdict, dataclass

import numpy as np

from orbitwise._core.result import NOT_IN_JSON, Reported
from orbitwise._core.storage import PathLike
from orbitwise._cover import Covered
from orbitwise._field import Field
from orbitwise._rank.explain import Collision
from orbitwise._rank.policy.decisions import Decision
from orbitwise._rank.policy.sweep import Sweep
from orbitwise._samples.summary import DataSummary
from orbitwise.transforms._grammar import write_policy


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate(Covered):
    """One transformation's verdict and score, and its covering numbers."""

    verdict: str = "unknown"
    """``helps``, ``neutral``, ``harms``, ``unknown`` or ``not-applicable``."""
    score: float = 0.0
    """What the proxy model gains by it. Higher is better, and ``none`` scores 0. Only the sign and
    the order are promised."""
    interval: tuple[float, float] = (0.0, 0.0)
    """The score's 95% interval, widened for the number of candidates and for its heuristic
    terms."""
    score_views: int = 0
    """How many views of each item the score used."""
    class_scores: tuple[float, ...] = ()
    """The score within each of ``data.classes``."""
    confuses: tuple[tuple[str, str], ...] = ()
    """Pairs of classes that it merges, worst first."""
    collisions: tuple[Collision, ...] = ()
    """Examples of items that it makes look like another class."""
    remark: str | None = None
    """Why it is not applicable, why no sample could give it a verdict, or that it helps most
    classes and merges others."""
    examples: np.ndarray | None = dataclasses.field(default=None, metadata=NOT_IN_JSON)
    """A few of the items, transformed."""
    relabel: tuple[tuple[str, str], ...] | str | None = None
    """``negate`` if it changes a number's sign, or the pairs of classes that it swaps. ``score``
    and ``verdict`` are with the labels unchanged, and the next four with this relabelling."""
    relabel_spec: str | None = None
    relabel_score: float | None = None
    relabel_interval: tuple[float, float] | None = None
    relabel_verdict: str | None = None
    flip_idx: tuple[int, ...] | None = None
    """For a flip of keypoints: the point that takes each one's place, as Ultralytics means it.
    None where the data does not show that."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ranking(Reported):
    """What :func:`orbitwise.rank` returns. ``result["hflip"]`` finds a candidate."""

    data: DataSummary
    candidates: tuple[Candidate, ...]
    """Best first."""
    policy: str
    """The spec to train with."""
    decisions: tuple[Decision, ...]
    """Why each step is in the policy or out of it."""
    sweeps: tuple[Sweep, ...]
    """For each family, the strengths that were tried."""
    judged: bool
    """False where the labels allow no scores; ``notes`` says why."""
    stand_in_accuracy: float | None
    """The proxy model's leave-one-out accuracy, without any transformation."""
    features: str | None
    """The backbone that the advice is for, or None for training from scratch."""
    cover_rows: np.ndarray
    """The rows that the covers are of: ``data.rows``, or a part of a large sample."""
    notes: tuple[str, ...]
    """Remarks on how the advice was made."""
    warnings: tuple[str, ...] = ()
    """What could make this advice wrong. The first screen shows them."""
    chance_accuracy: float | None = None
    """What always naming one class would get, to set beside ``stand_in_accuracy``."""
    policy_score: float | None = None
    """The score of the policy as a whole."""
    expected_gain: tuple[float, float] | None = None
    """The range of ``metric`` that training with the policy on this many items is likely to add, or
    None if there is no gain to expect. About four trainings in five fell within such a range."""
    metric: str = "accuracy"
    """What the accuracies and the expected gain are in: ``accuracy``, ``mean AP``, ``R²``,
    ``mean IoU`` or ``AP``."""
    native_side: int | None = None
    """The shorter side of the typical image, as stored."""
    field: Field | None = None
    """How the ``field`` images differ, if any were given."""
    train_size: int | None = None
    """The side that training resizes a whole image to, as it was given or assumed."""
    train_crop: int | None = None
    """The side of the windows that training cuts."""
    left_out: tuple[str, ...] = ()
    """The candidates that did not fit the time budget."""
    policy_examples: np.ndarray | None = dataclasses.field(default=None, metadata=NOT_IN_JSON)
    """A row for each of a few items: the item, and then draws of the policy."""
    example_masks: np.ndarray | None = dataclasses.field(default=None, metadata=NOT_IN_JSON)
    """Their masks, moved along."""
    example_boxes: np.ndarray | None = dataclasses.field(default=None, metadata=NOT_IN_JSON)
    """Their boxes: the picture's place, counted row by row, and then x1, y1, x2, y2 and class."""

    def __getitem__(self, transform: str) -> Candidate:
        return {candidate.transform: candidate for candidate in self.candidates}[transform]

    def save_policy(self, path: PathLike) -> None:
        """Write the policy as JSON. Whatever takes a spec takes that file."""
        steps = [asdict(each) for each in self.decisions]
        write_policy(path, self.policy, self.data, steps, self.train_size, self.train_crop)
