"""Generalisation bounds for invariant models, as numbers.

From Zhu, An and Huang (2021) and Lyle, Kwiatkowska and Gal (2019), with their errata corrected.
"""

from orbitwise.bounds._averaging import (
    averaging_gain,
    gaussian_kl_lemma,
    gibbs_posterior,
    kl_lemma,
)
from orbitwise.bounds._bound import Bound
from orbitwise.bounds._combinations import best_combination, combinations
from orbitwise.bounds._covers import (
    cover_dudley,
    cover_slack,
    direct_bound,
    least_direct_bound,
    orbit_bound,
)
from orbitwise.bounds._linear import gaussian_rademacher, linear_rademacher
from orbitwise.bounds._pac_bayes import binomial_bound, catoni, kl_bound, monte_carlo_bound
from orbitwise.bounds._rademacher import dudley, generalisation
from orbitwise.bounds._subspaces import invariant_projector

__all__ = [
    "Bound",
    "averaging_gain",
    "best_combination",
    "binomial_bound",
    "catoni",
    "combinations",
    "cover_dudley",
    "cover_slack",
    "direct_bound",
    "dudley",
    "gaussian_kl_lemma",
    "gaussian_rademacher",
    "generalisation",
    "gibbs_posterior",
    "invariant_projector",
    "kl_bound",
    "kl_lemma",
    "least_direct_bound",
    "linear_rademacher",
    "monte_carlo_bound",
    "orbit_bound",
]
