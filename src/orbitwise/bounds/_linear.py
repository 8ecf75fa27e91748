"""The Rademacher complexity of invariant linear models (Appendix C of Zhu et al. 2021)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from orbitwise._core.errors import Error, non_negative, whole_number
from orbitwise._core.result import Record
from orbitwise.bounds._checks import Floats, finite_array, positive
from orbitwise.bounds._subspaces import Subspace, invariant_subspace
from orbitwise.transforms._grammar import Spec

_CHUNK = 256


@dataclass(frozen=True, kw_only=True)
class LinearComplexity(Record):
    value: float
    standard_error: float
    """Of the Monte Carlo mean; 0 if nothing was sampled."""
    rank: int
    """The dimension of the invariant weights."""
    upper_bound: float | None
    """Proven by Jensen's inequality, for p = 2."""
    solver_gap: float = 0.0
    """How far an iterative solver may have left ``value`` too high."""


def linear_rademacher(
    x: ArrayLike,
    *,
    matrices: Any = None,
    permutations: Any = None,
    transform: Spec | None = None,
    p: float = 2.0,
    radius: float = 1.0,
    draws: int = 1000,
    seed: int = 0,
) -> LinearComplexity:
    """The Rademacher complexity of the linear models that ignore the given maps.

    This is Theorem C.1 of Zhu et al., for the models x ↦ w·x with ‖w‖ₚ ≤ radius.
    ``x`` holds one item per row, used as it is. With no maps, the class is unconstrained. Where
    ``draws`` suffices to list every pattern of signs, nothing is sampled.

    >>> round(linear_rademacher([[1, 0], [0, 1]], permutations=[1, 0]).value, 6)
    0.353553
    """
    items, radius = finite_array("x", x), positive("radius", radius)
    if p != math.inf and non_negative("p", p) < 1:
        raise Error(f"p must lie from 1 to math.inf, not {p!r}.")
    if items.ndim < 2:
        raise Error(f"x has shape {items.shape}. Pass one item per row, such as N×D or N×C×H×W.")
    space = invariant_subspace(items.shape[1:], matrices, permutations, transform)
    n, draws = len(items), whole_number("draws", draws, least=2)
    projected = space.project(items.reshape(n, -1))
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    is_listed = n - 1 <= math.log2(draws)  # flipping every sign changes no norm
    count, brackets = 2 ** (n - 1) if is_listed else draws, []
    for start in range(0, count, _CHUNK):
        numbers = np.arange(start, min(start + _CHUNK, count))[:, None]
        bits = (
            (numbers >> np.arange(n)) & 1 if is_listed else rng.integers(2, size=(len(numbers), n))
        )
        brackets.append(_suprema((2.0 * bits - 1) @ projected, space, p))
    low, high = np.concatenate(brackets).T * radius / n
    return LinearComplexity(
        value=float(high.mean()),
        standard_error=0.0 if is_listed else float(high.std(ddof=1) / math.sqrt(count)),
        rank=space.basis.shape[1],
        upper_bound=float(radius * np.linalg.norm(projected) / n) if p == 2 else None,
        solver_gap=max(0.0, float((high - low).mean())),
    )


def gaussian_rademacher(
    rank: int, *, n: int, radius: float = 1.0, deviation: float = 1.0
) -> LinearComplexity:
    """The exact mean Rademacher complexity of invariant linear models on Gaussian inputs.

    This is Example C.5 of Zhu et al., corrected, for p = 2 and x ~ N(0, σ²I).
    ``rank`` is d with no invariance, ⌈d/2⌉ for reversal and 1 for cyclic shifts.

    >>> round(gaussian_rademacher(1, n=100).value, 6)
    0.079788
    """
    rank, n = whole_number("rank", rank, least=0), whole_number("n", n, least=1)
    unit = positive("radius", radius) * positive("deviation", deviation) / math.sqrt(n)
    value = unit * math.sqrt(2) * float(special.poch(rank / 2, 0.5))
    return LinearComplexity(
        value=value, standard_error=0.0, rank=rank, upper_bound=unit * rank**0.5
    )


def _suprema(sums: Floats, space: Subspace, p: float) -> Floats:
    """For each projected sum u, bounds from below and above on the largest w·u with ‖w‖ₚ ≤ 1."""
    q = math.inf if p == 1 else 1 / (1 - 1 / p)
    # A mean of permutations shrinks every norm, so for them the projection is the best η.
    if p == 2 or space.complement is None or not space.complement.size:
        return np.array([(_norm(u, q),) * 2 for u in sums])
    solve = _by_linear_programme if p in (1, math.inf) else _by_descent
    sizes = np.abs(sums).max(1)
    return np.array(
        [s * solve(u / s, space, p, q) if s else (0, 0) for u, s in zip(sums, sizes, strict=True)]
    )


def _by_linear_programme(u: Floats, space: Subspace, p: float, q: float) -> Floats:
    from scipy.optimize import linprog

    assert space.complement is not None
    fixed, zeros = space.complement.T, np.zeros(space.complement.shape[1])
    if p == 1:  # w is the difference of two non-negative parts
        parts, total = np.hstack((fixed, -fixed)), np.ones((1, 2 * len(u)))
        found = linprog(np.append(-u, u), total, [1], parts, zeros)
    else:
        found = linprog(-u, A_eq=fixed, b_eq=zeros, bounds=(-1, 1))
    if not found.success:
        raise Error(f"The solver failed on these matrices: {found.message} Rescale them.")
    return np.full(2, -found.fun)


def _by_descent(u: Floats, space: Subspace, p: float, q: float) -> Floats:
    from scipy.optimize import minimize

    free = space.complement
    assert free is not None

    def norm_and_slope(eta: Floats) -> tuple[float, Floats]:
        v = u + free @ eta
        norm = _norm(v, q)
        return norm, np.sign(v) * (np.abs(v) / norm) ** (q - 1)

    def cost(eta: Floats) -> tuple[float, Floats]:
        norm, slope = norm_and_slope(eta)
        return norm, slope @ free

    tight = {"ftol": 1e-15, "gtol": 1e-10}
    best = minimize(cost, np.zeros(free.shape[1]), jac=True, method="L-BFGS-B", options=tight).x
    norm, slope = norm_and_slope(best)
    witness = space.project(slope)
    return np.array([witness @ u / _norm(witness, p), norm])


def _norm(v: Floats, order: float) -> float:
    """Scaled first, so that a high order does not overflow."""
    size = float(np.abs(v).max())
    return size * float(np.linalg.norm(v / size, order)) if size else 0.0
