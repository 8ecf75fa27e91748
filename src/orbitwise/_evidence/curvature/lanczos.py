"""Leading eigenvalues, as in Lyle, Kwiatkowska and Gal (2019), and an estimate of the rest.

The rest is found by stochastic Lanczos quadrature (Ubaru, Chen and Saad 2017).
"""

from collections.abc import Callable

import numpy as np

from orbitwise._core.progress import progress
from orbitwise._evidence.curvature.spectrum import Spectrum

Product = Callable[[np.ndarray], np.ndarray]

PROBES = 8
STEPS = 40


def lanczos_bytes(size: int, leading: int) -> int:
    return 8 * size * (3 * leading + STEPS + 24)


def lanczos_spectrum(product: Product, size: int, *, leading: int, seed: int) -> Spectrum:
    from scipy.sparse import linalg

    if size <= 2 * leading + 1:  # Lanczos would span the whole space anyway
        return Spectrum(np.linalg.eigvalsh([product(row) for row in np.eye(size)]))
    rng = np.random.default_rng(seed)
    start = rng.standard_normal(size)
    reach = float(np.linalg.norm(product(start)) / np.linalg.norm(start))
    if not 0 < reach < np.inf:  # no curvature at all, or none that is finite
        return Spectrum(np.array([reach]))
    # The shift keeps ARPACK's relative tolerance within reach at eigenvalues of zero.
    shifted = linalg.LinearOperator((size, size), lambda v: product(v) + reach * v, dtype=float)
    probes = []
    with progress("Curvature", PROBES + 2) as advance:
        values, vectors = linalg.eigsh(shifted, leading, which="LA", v0=start, tol=1e-4)
        advance(2)
        for _ in range(PROBES):
            probes.append(_quadrature(product, rng.choice([-1.0, 1.0], size), vectors.T, reach))
            advance(1)
    return Spectrum(values - reach, tuple(probes))


def _quadrature(
    product: Product, probe: np.ndarray, known: np.ndarray, reach: float
) -> tuple[np.ndarray, np.ndarray]:
    """Gauss's rule for the spectrum as the probe sees it, away from the known eigenvectors."""
    from scipy.linalg import eigh_tridiagonal

    probe = probe - (known @ probe) @ known
    basis = np.zeros((STEPS, len(probe)))
    diagonal, beside = [], []
    vector = probe / np.linalg.norm(probe)
    for step in range(STEPS):
        basis[step] = vector
        vector = product(vector)
        diagonal.append(basis[step] @ vector)
        for block in (known, basis[: step + 1]) * 2:  # once is not enough after cancellation
            vector = vector - (block @ vector) @ block
        beside.append(np.linalg.norm(vector))
        if beside[-1] < 1e-9 * reach:
            break
        vector = vector / beside[-1]
    nodes, rotation = eigh_tridiagonal(np.array(diagonal), np.array(beside[:-1]))
    return nodes, (probe @ probe) * rotation[0] ** 2
