"""Which transformations help?"""

from orbitwise._rank.advice import Advice, Forecast
from orbitwise._rank.api import rank
from orbitwise._rank.effects import Estimate, estimate
from orbitwise._rank.policy.admission import Admission
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.decisions import Cause, Decision
from orbitwise._rank.policy.order import in_order
from orbitwise._rank.policy.sweep import Sweep
from orbitwise._rank.proxy.evidence import KernelEvidence
from orbitwise._rank.resolution import read_for_analysis
from orbitwise._rank.result import Candidate, Ranking

__all__ = [
    "Admission",
    "Advice",
    "Candidate",
    "Cause",
    "Constraints",
    "Decision",
    "Estimate",
    "Forecast",
    "KernelEvidence",
    "Ranking",
    "Sweep",
    "estimate",
    "in_order",
    "rank",
    "read_for_analysis",
]
