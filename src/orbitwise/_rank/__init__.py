"""Which transformations help?"""

from orbitwise._rank.advice import Advice, advise, verdicts
from orbitwise._rank.analysis import Analysis, analyse
from orbitwise._rank.api import rank
from orbitwise._rank.effects import Estimate, estimate
from orbitwise._rank.explain import Collision, collisions, example_items, example_views, relabel_of
from orbitwise._rank.policy.decisions import Cause, Decision
from orbitwise._rank.policy.mending import Ruling, contribution, weaker_steps, with_and_without
from orbitwise._rank.policy.order import in_order, job_of
from orbitwise._rank.proxy.evidence import KernelEvidence
from orbitwise._rank.result import Candidate, Ranking
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import DEFAULT_SAMPLES, SETTINGS
from orbitwise._rank.terms import BLIND_SPOTS

__all__ = [
    "BLIND_SPOTS",
    "DEFAULT_SAMPLES",
    "SETTINGS",
    "Advice",
    "Analysis",
    "Candidate",
    "Cause",
    "Collision",
    "Decision",
    "Estimate",
    "KernelEvidence",
    "Ranking",
    "Ruling",
    "Scorer",
    "advise",
    "analyse",
    "collisions",
    "contribution",
    "estimate",
    "example_items",
    "example_views",
    "in_order",
    "job_of",
    "rank",
    "relabel_of",
    "verdicts",
    "weaker_steps",
    "with_and_without",
]
