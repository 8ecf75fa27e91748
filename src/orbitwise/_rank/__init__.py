"""Which transformations help?"""

from orbitwise._rank.advice import Advice, Forecast
from orbitwise._rank.api import Candidate, Ranking, rank
from orbitwise._rank.effects import Estimate, estimate
from orbitwise._rank.policy.sweep import Sweep
from orbitwise._rank.policy.variety import FOR_VARIETY
from orbitwise._rank.proxy.probe import Probe

__all__ = [
    "FOR_VARIETY",
    "Advice",
    "Candidate",
    "Estimate",
    "Forecast",
    "Probe",
    "Ranking",
    "Sweep",
    "estimate",
    "rank",
]
