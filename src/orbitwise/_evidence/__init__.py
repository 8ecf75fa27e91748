"""Which invariance does the marginal likelihood favour?"""

from orbitwise._evidence.api import Evidence, evidence, plan_views
from orbitwise._evidence.selection import Selection, select

__all__ = ["Evidence", "Selection", "evidence", "plan_views", "select"]
