"""The score: a weighted sum of what the proxy models say about one transformation."""

import math
from dataclasses import dataclass, replace

import numpy as np

from orbitwise._rank.effects import Estimate, Outcome, estimate
from orbitwise._rank.settings import SETTINGS, Weights

BLIND_SPOTS = _RESIZES, _STRANGE = (
    "boxes change much in size, which the proxy model does not predict",
    "the views are unlike the data, which costs the proxy model nothing but may cost a network",
)


@dataclass(frozen=True)
class Terms:
    """The arrays hold each example's fall in leave-one-out loss."""

    patches: np.ndarray
    """The mean of the augmented and the invariant model on patch features. With few views the
    first underrates a transformation, and the second overrates it."""
    shift: np.ndarray
    """What is lost by training on views alone and testing on clean items."""
    backbone: np.ndarray
    """The model on a backbone's features, trained on views alone; zeros without one."""
    variety: float
    """How unlike an item's views are, times the room for a gain. Variety regularises a network,
    and a kernel model shows none of that."""
    outcome: Outcome
    """The predictions that show which classes merge."""
    looseness: float = 0.0
    """What looser boxes cost. It is in the score's own units."""
    resizes: bool = False
    """Whether boxes change much in size, which the proxy model does not predict."""
    is_strange: bool = False
    """Whether a flip's or a turn's views are clearly unlike the data. The proxy model has room to
    learn them as a second dataset, at no cost to the first. A network may not."""

    def plus(self, other: "Terms") -> "Terms":
        return Terms(
            self.patches + other.patches,
            self.shift + other.shift,
            self.backbone + other.backbone,
            self.variety + other.variety,
            self.outcome,
            self.looseness + other.looseness,
            self.resizes or other.resizes,
            self.is_strange or other.is_strange,
        )

    @property
    def means(self) -> tuple[float, ...]:
        """In the order of :class:`Weights`."""
        patches, shift, backbone = (
            float(a.mean()) for a in (self.patches, self.shift, self.backbone)
        )
        return patches, shift, backbone, self.variety

    def gains(self, weights: Weights) -> np.ndarray:
        measured = weights.patches * self.patches + weights.backbone * self.backbone
        heuristic = weights.variety * self.variety - self.looseness
        return measured + weights.shift * self.shift + heuristic

    def effect(self, weights: Weights, groups: np.ndarray, confidence: float = 0.95) -> Estimate:
        """The interval also allows for the heuristic terms being too large, and for losses that
        the proxy model cannot see."""
        found = estimate(self.gains(weights), groups, confidence)
        low, credit = found.low, weights.variety * self.variety
        if credit:  # and variety alone, which blanking has too, never makes a step help
            low = min(low - SETTINGS.doubt * credit, found.mean - credit - SETTINGS.negligible / 2)
        losses = self.looseness - weights.shift * float(self.shift.mean())
        found = Estimate(found.mean, low, found.high + SETTINGS.doubt * losses)
        # With a credit for variety, real gains of strange views scored far above a small one.
        is_small = found.mean < SETTINGS.small if weights.variety else found.verdict == "neutral"
        if self.resizes or (self.is_strange and is_small):
            why = _RESIZES if self.resizes else _STRANGE
            return replace(found, low=min(low, -SETTINGS.unseen_loss), blind_spot=why)
        return found


def damped(gains: np.ndarray) -> np.ndarray:
    """A network moves less than a kernel model does, the more so the larger the effect."""
    size = abs(gains.mean()) / SETTINGS.knee
    return gains * (np.arcsinh(size) / size if size else 1)


def variety(spread: float, accuracy: float, measured: float) -> float:
    """It counts only as far as the views keep their class, which a ``measured`` loss denies."""
    room = 4 * accuracy * (1 - accuracy)  # none at either end
    return spread * room * math.exp(min(0, measured) / SETTINGS.spoiling_loss)


def expected_gain(score: float, factors: tuple[float, float]) -> tuple[float, float] | None:
    """In the task's metric. None where there is none to expect."""
    if score <= SETTINGS.negligible:
        return None
    return factors[0] * score - SETTINGS.gain_slack, factors[1] * score + SETTINGS.gain_slack
