"""How far apart are the orbits, and how many items cover the rest?"""

from orbitwise._cover.api import Cover, Covered, Covering, check_radii, cover, cover_each
from orbitwise._cover.orbits.resources import Resources
from orbitwise._cover.pairwise import Distances, distances
from orbitwise._cover.proofs import CoverBounds
from orbitwise._cover.solving import Solver

__all__ = [
    "Cover",
    "CoverBounds",
    "Covered",
    "Covering",
    "Distances",
    "Resources",
    "Solver",
    "check_radii",
    "cover",
    "cover_each",
    "distances",
]
