"""Is my model invariant?"""

from orbitwise._audit.api import audit, plan_audit
from orbitwise._audit.metrics import Classifier, score_orbits
from orbitwise._audit.result import Audit, Audited, Invariance

__all__ = ["Audit", "Audited", "Classifier", "Invariance", "audit", "plan_audit", "score_orbits"]
