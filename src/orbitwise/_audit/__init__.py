"""Is my model invariant?"""

from orbitwise._audit.api import Audit, Invariance, audit, plan_audit
from orbitwise._audit.metrics import Classifier, score_orbits

__all__ = ["Audit", "Classifier", "Invariance", "audit", "plan_audit", "score_orbits"]
