"""Build transformations: from a spec, from your own group, or from any callable."""

from orbitwise.transforms._custom import matrix_group, permutation_group
from orbitwise.transforms._grammar import parse, product
from orbitwise.transforms._wrapping import wrap

__all__ = ["matrix_group", "parse", "permutation_group", "product", "wrap"]
