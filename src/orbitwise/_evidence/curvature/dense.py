"""Every eigenvalue, for small models or little data."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.progress import progress
from orbitwise._evidence.curvature.problem import Problem, curvature_product
from orbitwise._evidence.curvature.spectrum import Spectrum

_CHUNK_VALUES = 2**22


def dense_bytes(problem: Problem, size: int, *, hessian: bool = False) -> int:
    """The matrix and the solver's copy of it, and as much of the Jacobian as is held at once."""
    if hessian:
        return 16 * size**2
    outputs = problem.output_count()
    rows = len(problem.views) * outputs
    held = rows * size if rows < size else max(_CHUNK_VALUES, outputs * size)
    return 16 * min(rows, size) ** 2 + 16 * held


def hessian_spectrum(problem: Problem) -> Spectrum:
    matrix = np.eye(problem.size)
    with progress("Hessian", len(matrix)) as advance:
        for row in matrix:
            row[:] = curvature_product(problem, row, hessian=True)
            advance(1)
    return Spectrum(eigenvalues(torch.from_numpy(matrix)))


def gauss_newton_spectrum(problem: Problem, names: Sequence[str]) -> Spectrum:
    """Of the block of the named weights. BᵀB and BBᵀ share it, so the smaller one is formed."""
    size = sum(problem.weights[name].numel() for name in names)
    if len(problem.views) * problem.output_count() < size:
        root = torch.cat(list(_roots(problem, names, size))).double()
        return Spectrum(eigenvalues(root @ root.T))
    matrix = problem.like.new_zeros(size, size, dtype=torch.float64)
    for root in _roots(problem, names, size):
        root = root.double()
        for start in range(0, size, 512):  # the solver reads only the lower triangle
            end = start + 512
            matrix[start:end, :end].addmm_(root[:, start:end].T, root[:, :end])
    return Spectrum(eigenvalues(matrix))


def eigenvalues(lower: Tensor) -> np.ndarray:
    """Of a symmetric matrix, from its lower triangle; NaN if the matrix is not finite."""
    if not lower.isfinite().all():
        return np.full(len(lower), np.nan)
    return torch.linalg.eigvalsh(lower).cpu().numpy()


def _roots(problem: Problem, names: Sequence[str], size: int) -> Iterator[Tensor]:
    """Rows of B, where BᵀB is the Gauss-Newton matrix: one for each item and output."""
    weights = {name: problem.weights[name].detach() for name in names}
    count = problem.output_count()

    def of_item(views: Tensor) -> Tensor:
        outputs, pull, *_ = torch.func.vjp(lambda w: problem.outputs(views[None], w)[0], weights)
        columns = torch.stack([problem.likelihood.root(outputs, c) for c in range(count)])
        return torch.cat([p.reshape(count, -1) for p in torch.vmap(pull)(columns)[0].values()], 1)

    most = _CHUNK_VALUES // (count * max(size, problem.views[0].numel()))
    with progress("Curvature", len(problem.views)) as advance:
        for views, _ in problem.batches(max(1, most)):
            with torch.no_grad():
                try:
                    rows = torch.vmap(of_item)(views)
                except RuntimeError:  # a model that branches on its input cannot be batched
                    rows = torch.stack([of_item(item) for item in views])
            yield rows.flatten(0, 1)
            advance(len(views))
