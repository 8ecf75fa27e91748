"""ln evidence ≈ ln likelihood − ‖θ‖²/(2σ²) − ½ Σ ln(1 + σ²h), at a mode θ with curvatures h."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

from orbitwise._core.errors import Error
from orbitwise._evidence.curvature.dense import dense_bytes, gauss_newton_spectrum, hessian_spectrum
from orbitwise._evidence.curvature.kronecker import kronecker_bytes, kronecker_spectrum
from orbitwise._evidence.curvature.lanczos import lanczos_bytes, lanczos_spectrum
from orbitwise._evidence.curvature.mode import find_mode
from orbitwise._evidence.curvature.problem import Problem, curvature_product
from orbitwise._evidence.curvature.spectrum import Spectrum

CURVATURES = ("auto", "exact", "kronecker", "lanczos")
LYLES_VARIANCE = 0.1
GIGABYTE = 2**30

_LARGEST_QUICK_MATRIX = 5000
_MOST_ROUNDS = 4


def in_gigabytes(count: float) -> str:
    amount = count / GIGABYTE
    return f"{amount:,.0f} GB" if amount >= 10 else f"{amount:.2g} GB"


@dataclass(frozen=True)
class LaplaceFit:
    log_likelihood: float
    weight_penalty: float
    variance: float
    spectrum: Spectrum
    settled: bool
    """False if the variance was still moving after the last round of training."""


@dataclass(frozen=True, kw_only=True)
class Laplace:
    curvature: str = "auto"
    hessian: bool = False
    variance: float | None = LYLES_VARIANCE
    """None asks for the best."""
    epochs: int = 0
    leading: int = 20
    memory: float = 2.0
    """In gigabytes."""

    def planned(self, problem: Problem) -> Laplace:
        """With a curvature that fits in memory; or an error, before anything is allocated."""
        size = problem.size
        needs = {
            "exact": dense_bytes(problem, size, hessian=self.hessian),
            **({} if self.hessian else {"kronecker": kronecker_bytes(problem)}),
            "lanczos": lanczos_bytes(size, min(self.leading, size)),
        }
        fitting = [name for name, need in needs.items() if need <= self.memory * GIGABYTE]
        chosen = self.curvature
        if chosen == "auto":
            side = min(size, len(problem.views) * problem.output_count())
            # A dense Hessian takes one pass over the data for each weight.
            is_quick = size <= 400 if self.hessian else side <= _LARGEST_QUICK_MATRIX
            quick = [name for name in fitting if name != "exact" or is_quick]
            chosen = quick[0] if quick else min(needs, key=needs.__getitem__)
        if chosen not in needs:
            raise Error("--curvature kronecker has no form for the Hessian. Use lanczos or exact.")
        if chosen not in fitting:
            offers = [f"use --curvature {n} ({in_gigabytes(needs[n])})" for n in fitting]
            raise Error(
                f"--curvature {chosen} needs about {in_gigabytes(needs[chosen])} for "
                f"{size:,} parameters, and --memory allows {self.memory:g}. "
                f"Raise --memory, or {' or '.join(offers) or 'use a smaller model'}."
            )
        return replace(self, curvature=chosen)

    def fit(self, problem: Problem, seed: int) -> LaplaceFit:
        """Train if asked to. An optimised variance and the mode are improved in turns."""
        variance, settled = self.variance or LYLES_VARIANCE, True
        for _ in range(_MOST_ROUNDS):
            if self.epochs:
                find_mode(problem, variance, epochs=self.epochs, seed=seed)
            spectrum = self.spectrum(problem, seed)
            if self.variance is not None:
                break
            before, variance = variance, spectrum.best_variance(problem.squared_norm())
            if settled := not self.epochs or 0.9 < variance / before < 1.1:
                break
        penalty = problem.squared_norm() / (2 * variance)
        return LaplaceFit(-problem.loss(), penalty, variance, spectrum, settled)

    def spectrum(self, problem: Problem, seed: int) -> Spectrum:
        if self.curvature == "kronecker":
            return kronecker_spectrum(problem)
        if self.curvature == "lanczos":
            product = functools.partial(curvature_product, problem, hessian=self.hessian)
            return lanczos_spectrum(product, problem.size, leading=self.leading, seed=seed)
        if self.hessian:
            return hessian_spectrum(problem)
        return gauss_newton_spectrum(problem, list(problem.weights))
