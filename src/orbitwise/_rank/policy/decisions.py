"""Why a step is in the policy or out of it."""

import enum
from dataclasses import dataclass

from orbitwise._core.result import Record
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._grammar import names_a_policy, spec_of


class Cause(enum.Enum):
    """Each with its wording. {other} names a step or classes, and the numbers are scores."""

    REQUIRED = "required"
    HELPS = "helps ({0})"
    USUAL = "usual, and no class objects ({0})"
    RAISES = "raises the whole from {0} to {1}"
    VARIETY = "adds variety, and no class objects ({0})"
    STOCK = "a stock recipe, and as good as our own pipeline ({1} against {0})"
    FIELD = "the field images need it"
    UNEXPLAINED = "the field differs in ways that no step imitates, and this varies many things"
    CHANGES_LABELS = "it would change the labels"
    NO_SUCH_STEP = "the pipeline's library has no such step"
    FORBIDDEN = "falls under the forbidden {other}"
    MAKES_FORBIDDEN = "with the other steps it would make the forbidden {other}"
    HARMS = "harms ({0})"
    MAY_HARM = "it may harm ({0})"
    MERGES = "merges {other}"
    CLASS_OBJECTS = "harms the class {other}"
    ONE_SIDED = "no clear gain, and the items face one way, so their mirror images never occur"
    UNCLEAR = "no clear gain ({0})"
    ONLY_VARIETY = "a gain that is unsure, or mostly from variety, which the usual steps give"
    SHORT_TRAINING = "it only adds variety, and fine-tuning is too short to gain from that"
    RICH_TARGETS = "it only adds variety, which has shown no gain for such targets"
    NO_ROOM = "the proxy model is near perfect, so variety has nothing to gain"
    ADDS_NOTHING = "helps alone, but adds nothing: the whole goes from {0} to {1}"
    LOWERS = "safe alone, but the whole goes from {0} to {1}"
    HALVED = "it is in, for half of the items"
    IMPLIED = "the other steps already make it"
    RIVAL = "{other} does the same job about as well, or better"
    BEATEN = "a whole recipe, and the policy does better ({1} against {0})"
    NOT_TRIED = "the policy is long enough without it"
    NO_TIME = "the budget ran out before it was tried with the other steps"

    @property
    def key(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Decision(Record):
    """Why one step is in the policy or out of it."""

    transform: str
    included: bool
    reason: str
    """The fields below, in words."""
    cause: str | None = None
    """Such as ``required``, ``raises``, ``harms`` or ``forbidden``."""
    other: str | None = None
    """The step or the classes that the cause refers to."""
    scores: tuple[float, ...] = ()
    """The step's own score, or the whole policy's without it and with it."""


@dataclass(frozen=True)
class Reason:
    cause: Cause
    other: str | None = None
    scores: tuple[float, ...] = ()

    def __str__(self) -> str:
        figures = (f"{100 * score:+.1f}" for score in self.scores)
        return self.cause.value.format(*figures, other=self.other)

    def decision(self, step: Transformation, *, included: bool) -> Decision:
        return Decision(
            transform=(spec_of(step) if names_a_policy(step.spec) else None) or step.spec,
            included=included,
            reason=str(self),
            cause=self.cause.key,
            other=self.other,
            scores=self.scores,
        )
