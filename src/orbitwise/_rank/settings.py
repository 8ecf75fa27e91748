"""The tuned constants of the score and the policy. Scores are falls in Brier loss."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    filters: int = 32
    """Each is used with both signs. The cost of the kernel grows with their number."""
    patch: int = 5
    """A filter's side in pixels: wide enough for an edge or a corner."""
    cells: int = 64
    """Pooling regions. So many keep the layout that flips and shifts change."""
    threshold: float = 0.5
    """In deviations. Responses below it are mostly noise."""
    whitening_floor: float = 0.02
    """Of the mean variance, so that whitening does not blow up the finest detail."""
    sharpness: float = 2.0
    """The kernel is exp(−this · distance² / the features' total variance)."""
    ridge: float = 0.1
    """Small, because a network fits its training items almost exactly."""

    view_budget: int = 8000
    """Items times views. The work grows with its square, so small samples get more views."""
    fewest_views: int = 8
    """Enough for every flip and quarter turn."""
    most_views: int = 48

    negligible: float = 0.005
    """An interval within this is neutral, whatever its sign."""
    small: float = 0.015
    """An interval within this is neutral if it holds 0."""
    clear_harm: float = 0.999
    """The confidence at which the invariant model, which is the noisier, overrules the other."""
    merged: float = 0.1
    """The probability that two classes must trade to count as merged."""

    admission: float = 0.99
    """The confidence that a step helps alone: stricter than a verdict, as many are tried."""
    most_trials: int = 4
    """Combinations tried. Long pipelines underfit in a short training."""
    chance: float = 0.5
    """Of a step that is there for variety: the other items stay as the test items are."""


SETTINGS = Settings()
