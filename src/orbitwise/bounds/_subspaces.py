"""The weights w for which x ↦ w·x ignores some linear maps A: those with Aᵀw = w."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.sparse import csgraph

from orbitwise._core.errors import Error
from orbitwise._core.form import Form, Shape
from orbitwise._core.orbit import MAX_WHOLE_ORBIT
from orbitwise._core.transformation import Transformation, require_applicable
from orbitwise.bounds._checks import Floats, finite_array
from orbitwise.transforms._grammar import Spec, parse

_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Subspace:
    basis: Any
    """Orthonormal columns; sparse, with one for each orbit of coordinates, for permutations."""
    complement: Floats | None = None
    """Orthonormal columns for all other directions; None for permutations."""

    def project(self, rows: Floats) -> Floats:
        return np.asarray((rows @ self.basis) @ self.basis.T)


def invariant_projector(
    *,
    matrices: Any = None,
    permutations: Any = None,
    transform: Spec | None = None,
    shape: Shape | None = None,
) -> Floats:
    """The orthogonal projector onto the invariant weights (Proposition C.3 of Zhu et al.).

    Name the maps by one or more ``matrices`` or ``permutations``, or by a linear ``transform``
    with the ``shape`` of an item.

    >>> invariant_projector(matrices=[[1, 1], [0, 1]]).round(9) + 0.0
    array([[0., 0.],
           [0., 1.]])
    """
    basis = invariant_subspace(shape, matrices, permutations, transform).basis
    projector = basis @ basis.T
    return np.asarray(projector.toarray() if sparse.issparse(projector) else projector)


def invariant_subspace(
    shape: Shape | None, matrices: Any, permutations: Any, transform: Spec | None
) -> Subspace:
    maps = [*_matrices(matrices), *_permutations(permutations)]
    if shape is None and (transform is not None or not maps):
        raise Error("Pass matrices or permutations; or a transform, with the shape of an item.")
    size = len(maps[0]) if shape is None else math.prod(shape)
    if wrong := [len(entry) for entry in maps if len(entry) != size]:
        raise Error(f"A map acts on {wrong[0]} values, where {size} are expected. Make them agree.")
    if transform is not None and shape is not None:
        maps += _maps_of(parse(transform), tuple(shape))
    if all(entry.ndim == 1 for entry in maps):
        return _constant_on_orbits(maps, size)
    return _fixed_by(maps, size)


def _constant_on_orbits(permutations: list[Any], size: int) -> Subspace:
    ends = np.concatenate([np.arange(size), *permutations])
    links = sparse.coo_array((np.ones(len(ends)), (np.arange(len(ends)) % size, ends)))
    _, orbit = csgraph.connected_components(links, directed=False)
    return Subspace(sparse.csr_array((np.bincount(orbit)[orbit] ** -0.5, (np.arange(size), orbit))))


def _fixed_by(maps: Iterable[Any], size: int) -> Subspace:
    identity, constraints = np.eye(size), np.empty((0, size))
    for entry in maps:
        moved = (identity[entry] if entry.ndim == 1 else entry) - identity
        constraints = np.asarray(np.linalg.qr(np.vstack((constraints, moved.T)), mode="r"))
    _, values, directions = np.linalg.svd(constraints)
    rank = int((values > _TOLERANCE * max(values[0], 1)).sum())
    return Subspace(directions[rank:].T, directions[:rank].T)


def _matrices(matrices: Any) -> Iterator[Any]:
    """Each as a matrix, or as indices if it only permutes."""
    if matrices is None:
        return
    stack = finite_array("matrices", matrices, 2, 3)
    if stack.shape[-1] != stack.shape[-2]:
        raise Error(f"matrices has shape {stack.shape}. Pass a square matrix, or a list of them.")
    for matrix in stack.reshape(-1, *stack.shape[-2:]):
        source = matrix.argmax(1)
        is_ones = np.count_nonzero(matrix) == len(matrix) and (matrix.max(1) == 1).all()
        yield source if is_ones and _is_permutation(source) else matrix


def _permutations(permutations: Any) -> Iterator[Any]:
    if permutations is None:
        return
    for row in np.atleast_2d(finite_array("permutations", permutations, 1, 2)):
        if not _is_permutation(row):
            raise Error(f"permutations must each list 0 to {len(row) - 1} once. Check the rows.")
        yield row.astype(np.int64)


def _is_permutation(row: Any) -> bool:
    return np.array_equal(np.sort(row), np.arange(len(row)))


def _maps_of(family: Transformation, shape: Shape) -> Iterator[Any]:
    shape = shape if len(shape) > 1 else (1, *shape)
    family, size = require_applicable(family, Form(shape)), math.prod(shape)
    count = family._count(shape)
    if count is None or count > MAX_WHOLE_ORBIT:
        raise Error(f"transform {family.spec} has too many maps to list. Pass its generators.")
    grid = family.grid(shape)
    assert grid is not None
    probe = np.random.default_rng(0).permutation(size) + 1.0
    probe, by_value = probe / (size + 1), np.argsort(probe)

    def applied(rows: np.ndarray, params: torch.Tensor) -> Floats:
        items = torch.from_numpy(rows).view(-1, *shape)
        return family.apply(items, params.expand(len(items), -1)).flatten(1).numpy()

    for params in grid[1:]:
        image = applied(probe, params)[0]
        source = by_value[image.argsort().argsort()]
        # Squares too, or x ↦ 1 − x would pass for a reordering of the probe.
        if all(np.array_equal(applied(p, params)[0], p[source]) for p in (probe, probe**2)):
            yield source
            continue
        matrix = applied(np.eye(size), params).T
        if not np.allclose(matrix @ probe, image):
            raise Error(f"transform {family.spec} is not linear. Use one that is, such as hflip.")
        yield matrix
