"""Is anything in my pipeline hurting me, and what is missing?"""

from orbitwise._check.api import check
from orbitwise._check.result import Addition, Change, Check, CheckedStep

__all__ = ["Addition", "Change", "Check", "CheckedStep", "check"]
