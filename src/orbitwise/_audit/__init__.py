"""Is my model invariant?"""

from orbitwise._audit.api import audit, plan_audit
from orbitwise._audit.classes import score_orbits
from orbitwise._audit.predictions import compare_views, invariance_of
from orbitwise._audit.result import Audit, Audited, Invariance
from orbitwise._audit.runner import ModelRunner

__all__ = [
    "Audit",
    "Audited",
    "Invariance",
    "ModelRunner",
    "audit",
    "compare_views",
    "invariance_of",
    "plan_audit",
    "score_orbits",
]
