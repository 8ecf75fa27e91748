"""What ``check`` returns."""

from dataclasses import dataclass, field

import numpy as np

from orbitwise._core.result import NOT_IN_JSON, Record, Reported
from orbitwise._core.storage import PathLike
from orbitwise._rank import Collision
from orbitwise._samples.summary import DataSummary
from orbitwise.transforms._grammar import write_policy


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckedStep(Record):
    """One step of the pipeline."""

    step: str
    """The library's class name or key."""
    action: str
    """``keep``, ``weaken``, ``drop``, ``preprocessing`` or ``not-judged``."""
    spec: str | None = None
    """What it was read as. None for a step that has no spec, such as one that was called."""
    to: str | None = None
    """What to weaken it to."""
    reason: str | None = None
    cause: str | None = None
    """Of a step that is dropped or weakened: ``merges``, ``harms``, ``one-sided`` and so on."""
    score: float | None = None
    """What it adds beside the other steps, once those are mended. None if it was not judged."""
    interval: tuple[float, float] | None = None
    harms: tuple[str, ...] = ()
    """The classes that clearly lose by it, worst first."""
    confuses: tuple[tuple[str, str], ...] = ()
    """Pairs of classes that it merges, worst first; or if a flip merges none, most confuses."""
    collisions: tuple[Collision, ...] = ()
    relabel: tuple[tuple[str, str], ...] | str | None = None
    """The change of labels that would mend it: ``negate``, or pairs of classes to swap."""
    relabel_spec: str | None = None
    examples: np.ndarray | None = field(default=None, metadata=NOT_IN_JSON)
    """A few of the items, transformed."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Addition(Record):
    """A step worth adding, with its score alone."""

    transform: str
    score: float
    interval: tuple[float, float]
    cause: str = "helps"
    """``helps`` or ``raises``; in an empty pipeline also ``usual``, ``variety`` or ``stock``."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check(Reported):
    """What :func:`orbitwise.check` returns. ``result["ColorJitter"]`` finds a step."""

    data: DataSummary
    steps: tuple[CheckedStep, ...]
    """In the pipeline's order."""
    add: tuple[str, ...]
    """The specs worth adding."""
    additions: tuple[Addition, ...]
    policy: str
    """The mended pipeline, as a spec. Steps that have no spec are in ``code`` alone."""
    library: str | None
    """None for a spec."""
    code: str | None
    """The mended pipeline in that library; for a spec, in torchvision."""
    judged: bool
    """False where the data allows no verdicts; ``notes`` says why."""
    gain: float | None
    """The mended pipeline's score less that of the original."""
    gain_interval: tuple[float, float] | None
    notes: tuple[str, ...]
    stand_in_accuracy: float | None
    """This and the rest are as in :class:`Ranking`."""
    chance_accuracy: float | None
    metric: str
    features: str | None
    native_side: int | None
    warnings: tuple[str, ...] = ()
    train_size: int | None = None
    train_crop: int | None = None
    policy_examples: np.ndarray | None = field(default=None, metadata=NOT_IN_JSON)
    example_masks: np.ndarray | None = field(default=None, metadata=NOT_IN_JSON)
    example_boxes: np.ndarray | None = field(default=None, metadata=NOT_IN_JSON)

    def __getitem__(self, step: str) -> CheckedStep:
        return {checked.step: checked for checked in reversed(self.steps)}[step]

    @property
    def harmful(self) -> tuple[CheckedStep, ...]:
        """The steps to drop or to weaken. A gate passes if there are none."""
        return tuple(step for step in self.steps if step.action in ("drop", "weaken"))

    def save_policy(self, path: PathLike) -> None:
        """Write ``policy`` as JSON. Whatever takes a spec takes that file."""
        write_policy(path, self.policy, self.data, [])
