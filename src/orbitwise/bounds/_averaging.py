"""What averaging over a group does to a distribution over functions (Lyle et al. 2019)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from orbitwise._core.errors import Error
from orbitwise._core.result import Record
from orbitwise.bounds._bound import Bound
from orbitwise.bounds._checks import Floats, finite_array
from orbitwise.bounds._pac_bayes import catoni

Gaussian = tuple[ArrayLike, ArrayLike]
"""A mean and a covariance."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Averaged(Record):
    """Two distributions after averaging: masses by fibre, or means and covariances."""

    posterior: tuple[np.ndarray, ...]
    prior: tuple[np.ndarray, ...]
    kl_before: float
    kl_after: float


@dataclass(frozen=True, kw_only=True)
class AveragingGain(Record):
    """Catoni's bound on the risk, without averaging and with it."""

    plain: Bound
    averaged: Bound
    exponent_gain: float
    """The rise in the exponent of Catoni's bound; positive is better."""
    guaranteed: bool
    """Whether Theorem 4's premise holds: averaging did not raise the empirical loss."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GibbsPosterior(Record):
    """Exactly, ``n * empirical_loss + kl == -log_evidence``. Any other posterior gives more."""

    masses: np.ndarray
    empirical_loss: float
    kl: float
    log_evidence: float


def kl_lemma(posterior: ArrayLike, prior: ArrayLike, *, fibres: ArrayLike) -> Averaged:
    """Lemma 2 of Lyle et al., for finitely many functions: averaging never raises the KL.

    ``fibres`` gives each function a label, or a row such as the values of its average. Functions
    with equal ones merge, in sorted order.

    >>> round(kl_lemma([0.7, 0.1, 0.1, 0.1], [0.25] * 4, fibres=[0, 0, 1, 1]).kl_after, 6)
    0.192745
    """
    q, p = _masses("posterior", posterior), _masses("prior", prior)
    labels = finite_array("fibres", fibres, 1, 2)
    if not len(q) == len(p) == len(labels):
        raise Error("posterior, prior and fibres differ in length. Give one entry per function.")
    fibre = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    merged = np.bincount(fibre, q), np.bincount(fibre, p)
    return Averaged(
        posterior=merged[:1], prior=merged[1:], kl_before=_kl(q, p), kl_after=_kl(*merged)
    )


def gaussian_kl_lemma(posterior: Gaussian, prior: Gaussian, *, projector: ArrayLike) -> Averaged:
    """Lemma 2 of Lyle et al., for linear models with Gaussian weights given as (mean, covariance).

    ``projector`` sends weights to their average, the mean of Aᵀ over the group. For permutations
    and rotations that is :func:`invariant_projector`.
    """
    average = finite_array("projector", projector, 2)
    if average.shape[0] != average.shape[1] or not np.allclose(average @ average, average):
        raise Error("projector must be square and equal its own square. Average the whole group.")
    q, p = _gaussian("posterior", posterior, len(average)), _gaussian("prior", prior, len(average))
    # The averaged weights fill only a subspace, so the KL is taken in its coordinates.
    onto = np.linalg.svd(average)[2][: round(np.trace(average))]
    return Averaged(
        posterior=_mapped(average, q),
        prior=_mapped(average, p),
        kl_before=_gaussian_kl(q, p),
        kl_after=_gaussian_kl(_mapped(onto, q), _mapped(onto, p)),
    )


def averaging_gain(
    lemma: Averaged,
    *,
    error: float,
    averaged_error: float,
    n: int,
    beta: float,
    delta: float = 0.05,
) -> AveragingGain:
    """Theorem 4 of Lyle et al.: Catoni's bound before and after averaging, each at its own δ.

    Both empirical losses are needed, because averaging can raise one that is not convex.
    """
    return AveragingGain(
        plain=catoni(error, kl=lemma.kl_before, n=n, beta=beta, delta=delta),
        averaged=catoni(averaged_error, kl=lemma.kl_after, n=n, beta=beta, delta=delta),
        exponent_gain=beta * (error - averaged_error) + (lemma.kl_before - lemma.kl_after) / n,
        guaranteed=averaged_error <= error,
    )


def gibbs_posterior(prior: ArrayLike, log_losses: ArrayLike) -> GibbsPosterior:
    """The posterior that links PAC-Bayes to the evidence, for finitely many functions.

    ``log_losses`` holds minus the log-likelihood, for each function (row) and example (column).
    """
    p, losses = _masses("prior", prior), finite_array("log_losses", log_losses, 2)
    if len(losses) != len(p):
        raise Error(f"log_losses has {len(losses)} rows. Give one for each of {len(p)} functions.")
    with np.errstate(divide="ignore"):
        joint = np.log(p) - losses.sum(1)
    masses = special.softmax(joint)
    return GibbsPosterior(
        masses=masses,
        empirical_loss=float(masses @ losses.mean(1)),
        kl=_kl(masses, p),
        log_evidence=float(special.logsumexp(joint)),
    )


def _masses(name: str, masses: ArrayLike) -> Floats:
    array = finite_array(name, masses, 1)
    if array.min() < 0 or abs(array.sum() - 1) > 1e-6:
        raise Error(f"{name} must hold probabilities that sum to 1. Normalise it.")
    return array / array.sum()


def _kl(q: ArrayLike, p: ArrayLike) -> float:
    return max(0.0, float(special.rel_entr(q, p).sum()))


def _gaussian(name: str, pair: Gaussian, size: int) -> tuple[Floats, Floats]:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise Error(f"{name} must be a pair: (mean, covariance).")
    mean, spread = finite_array(name, pair[0], 1), finite_array(name, pair[1], 2)
    fits = (mean.shape, spread.shape) == ((size,), (size, size)) and np.allclose(spread, spread.T)
    if not fits or np.linalg.eigvalsh(spread)[0] <= 0:
        raise Error(f"{name} needs a mean of {size} values and a positive definite covariance.")
    return mean, spread


def _mapped(matrix: Floats, gaussian: tuple[Floats, Floats]) -> tuple[Floats, Floats]:
    return matrix @ gaussian[0], matrix @ gaussian[1] @ matrix.T


def _gaussian_kl(q: tuple[Floats, Floats], p: tuple[Floats, Floats]) -> float:
    gap, ratio = q[0] - p[0], np.linalg.solve(p[1], q[1])
    spread = np.trace(ratio) - len(gap) - np.linalg.slogdet(ratio)[1]
    return max(0.0, float(spread + gap @ np.linalg.solve(p[1], gap)) / 2)
