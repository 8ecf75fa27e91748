"""Why a step is in the policy or out of it."""

import enum
from dataclasses import dataclass

from orbitwise._core.result import Record


class Cause(enum.Enum):
    """Each with its wording, in which {other} is a spec and the numbers are scores."""

    REQUIRED = "required"
    BEST_SYMMETRY = "the best exact symmetry ({0})"
    BEST_STEP = "the best single step ({0})"
    RAISES = "raises the whole from {0} to {1}"
    VARIETY = "safe, and adds variety"
    FORBIDDEN = "falls under the forbidden {other}"
    MAKES_FORBIDDEN = "with the other steps it would make the forbidden {other}"
    HARMS = "harms"
    UNCLEAR = "no clear gain"
    SMALL = "too small a gain to change every item for"
    ADDS_NOTHING = "helps alone, but adds nothing: the whole goes from {0} to {1}"
    LOWERS = "safe alone, but the whole goes from {0} to {1}"
    IMPLIED = "the other steps already make it"
    RIVAL = "{other} stands for this family"
    MILDER = "{other} is milder and does about as well"
    NOT_TRIED = "not tried in combination: other steps came first"

    @property
    def key(self) -> str:
        return self.name.lower().replace("_", "-")


@dataclass(frozen=True, kw_only=True)
class Decision(Record):
    transform: str
    included: bool
    reason: str
    """The fields below, in words."""
    cause: str | None = None
    """Such as ``required``, ``raises``, ``harms`` or ``forbidden``."""
    other: str | None = None
    """The step that the cause refers to."""
    scores: tuple[float, ...] = ()
    """The step's own score, or the whole policy's without it and with it."""


@dataclass(frozen=True)
class Why:
    cause: Cause
    other: str | None = None
    scores: tuple[float, ...] = ()

    def decision(self, spec: str, *, included: bool) -> Decision:
        figures = (f"{100 * score:+.1f}" for score in self.scores)
        return Decision(
            transform=spec,
            included=included,
            reason=self.cause.value.format(*figures, other=self.other),
            cause=self.cause.key,
            other=self.other,
            scores=self.scores,
        )
