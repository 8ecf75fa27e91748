"""Which transformations help?"""

from orbitwise._rank.advice import Advice, Forecast
from orbitwise._rank.api import rank
from orbitwise._rank.effects import Estimate, estimate
from orbitwise._rank.explain import Collision, collisions, example_items, example_views, relabel_of
from orbitwise._rank.policy.admission import Admission
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.decisions import Cause, Decision, Why
from orbitwise._rank.policy.order import is_implied, job_of
from orbitwise._rank.policy.sweep import Sweep
from orbitwise._rank.proxy.evidence import KernelEvidence
from orbitwise._rank.resolution import read_for_analysis
from orbitwise._rank.result import Candidate, Ranking
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import SETTINGS

__all__ = [
    "SETTINGS",
    "Admission",
    "Advice",
    "Candidate",
    "Cause",
    "Collision",
    "Constraints",
    "Decision",
    "Estimate",
    "Forecast",
    "KernelEvidence",
    "Ranking",
    "Scorer",
    "Sweep",
    "Why",
    "collisions",
    "estimate",
    "example_items",
    "example_views",
    "is_implied",
    "job_of",
    "rank",
    "read_for_analysis",
    "relabel_of",
]
