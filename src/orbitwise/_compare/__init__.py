"""Was the advice right? Train with each candidate, and see."""

from orbitwise._compare.api import Comparison, Trained, compare

__all__ = ["Comparison", "Trained", "compare"]
