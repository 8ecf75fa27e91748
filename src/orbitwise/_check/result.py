"""What ``check`` returns."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from orbitwise._core.result import NOT_IN_JSON, Record, Reported
from orbitwise._core.storage import PathLike
from orbitwise._field import Field
from orbitwise._rank import Collision
from orbitwise._samples.summary import DataSummary
from orbitwise.transforms._grammar import write_policy


@dataclass(frozen=True, eq=False, kw_only=True)
class CheckedStep(Record):
    """One step of the pipeline."""

    step: str
    """The library's class name or key."""
    action: str
    """``keep``, ``weaken``, ``strengthen``, ``drop``, ``move``, ``preprocessing`` or
    ``not-judged``."""
    spec: str | None = None
    """The nearest that we have. None for the user's own code, and where none comes near."""
    judged_as: str | None = None
    """The spec that stood in for it, with its fill and interpolation. None if it was called."""
    chance: float | None = None
    """That an image gets it, with the odds of the containers round it."""
    to: str | None = None
    """What to weaken or strengthen it to."""
    reason: str | None = None
    cause: str | None = None
    """Of a step that the data objects to: ``merges``, ``harms``, ``clips`` and so on."""
    score: float | None = None
    """What it adds beside the other steps, once those are mended; or alone, if it was called."""
    interval: tuple[float, float] | None = None
    harms: tuple[str, ...] = ()
    """The classes that clearly lose by it, worst first."""
    confuses: tuple[tuple[str, str], ...] = ()
    """Pairs of classes that it merges, worst first; or if a flip merges none, most confuses."""
    collisions: tuple[Collision, ...] = ()
    relabel: tuple[tuple[str, str], ...] | str | None = None
    """The change of labels that would mend it: ``negate``, or pairs of classes to swap."""
    relabel_spec: str | None = None
    examples: np.ndarray | None = dataclasses.field(default=None, metadata=NOT_IN_JSON)
    """A few of the items, transformed."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Addition(Record):
    """A step worth adding, with its score alone."""

    transform: str
    score: float
    interval: tuple[float, float]
    cause: str = "helps"
    """``helps`` or ``raises``; in an empty pipeline also ``usual``, ``variety`` or ``stock``."""


@dataclass(frozen=True, kw_only=True)
class Change(Record):
    """One edit of the pipeline."""

    step: str
    """The library's class name or key."""
    action: str
    """``weaken``, ``strengthen``, ``drop``, ``add`` or ``move``."""
    text: str
    """How to make it by hand."""
    done: bool = True
    """False if it could not be made or proven, and is left to you. ``text`` says why."""
    spec: str | None = None
    """What the step becomes."""
    old: str | None = None
    """The step as it was, in one line."""
    new: str | None = None
    """What stands in its place."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Check(Reported):
    """What :func:`orbitwise.check` returns. ``result["ColorJitter"]`` finds a step."""

    data: DataSummary
    steps: tuple[CheckedStep, ...]
    """In the pipeline's order."""
    changes: tuple[Change, ...] = ()
    """All in which the mended pipeline differs from the one given."""
    add: tuple[str, ...]
    """The specs worth adding."""
    additions: tuple[Addition, ...]
    policy: str
    """The mended pipeline, as the nearest spec. Steps that have none are left out."""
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
    field: Field | None = None
    train_size: int | None = None
    train_crop: int | None = None
    policy_examples: np.ndarray | None = dataclasses.field(default=None, metadata=NOT_IN_JSON)
    example_masks: np.ndarray | None = dataclasses.field(default=None, metadata=NOT_IN_JSON)
    example_boxes: np.ndarray | None = dataclasses.field(default=None, metadata=NOT_IN_JSON)

    @property
    def pipeline(self) -> Any:
        """A copy of the given object, with the changes. None for a file, or once loaded."""
        return vars(self).get("pipeline")

    def __getitem__(self, step: str) -> CheckedStep:
        return {checked.step: checked for checked in reversed(self.steps)}[step]

    @property
    def harmful(self) -> tuple[CheckedStep, ...]:
        """The steps to drop, weaken or move. A gate passes if there are none."""
        return tuple(step for step in self.steps if step.action in ("drop", "weaken", "move"))

    def save_policy(self, path: PathLike) -> None:
        """Write ``policy`` as JSON. Whatever takes a spec takes that file."""
        write_policy(path, self.policy, self.data, [], self.train_size, self.train_crop)
