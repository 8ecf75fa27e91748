"""How probable are the labels under this model and a Gaussian prior on its weights?"""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset, in_content_order, keys_of
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import Error, check_views, one_of, parse_memory, whole_number
from orbitwise._core.form import to_float
from orbitwise._core.modules import are_probabilities
from orbitwise._core.orbit import Orbit
from orbitwise._core.result import Result
from orbitwise._core.transformation import Transformation, refuse_relabelling
from orbitwise._evidence.curvature.laplace import (
    CURVATURES,
    GIGABYTE,
    LYLES_VARIANCE,
    Laplace,
    in_gigabytes,
)
from orbitwise._evidence.curvature.mode import slope_norm
from orbitwise._evidence.curvature.problem import Categorical, Gaussian, Problem
from orbitwise._evidence.curvature.spectrum import is_at_edge
from orbitwise._io import DataLike, Reading, open_source
from orbitwise._samples.copies import independent_groups
from orbitwise._samples.summary import DataSummary, summarise
from orbitwise.bounds._checks import finite_array, positive
from orbitwise.transforms._grammar import Spec, parse

Curvature = Literal["auto", "exact", "kronecker", "lanczos"]
Variance = float | Literal["optimise"]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evidence(Result):
    """What :func:`orbitwise.evidence` returns: Laplace's approximation, in nats."""

    data: DataSummary
    transform: str
    views: int
    over: str
    """What was averaged: ``probabilities``, ``logits`` or ``outputs``."""
    log_evidence: float
    """``fit`` minus ``complexity``."""
    fit: float
    """The log-likelihood at the weights."""
    complexity: float
    """‖θ‖²/(2σ²) plus half the ``log_determinant``."""
    log_determinant: float
    """Σ ln(1 + σ²h) over the curvature's eigenvalues h."""
    omitted: float
    """The part of ``log_determinant`` that lies beyond the leading eigenvalues, as estimated."""
    omitted_error: float
    """Its standard error."""
    curvature: str
    """``exact``, ``kronecker`` (KFAC) or ``lanczos``."""
    matrix: str
    """``gauss-newton`` or ``hessian``."""
    prior_variance: float
    slope: float
    """The length of the log posterior's gradient; 0 at a smooth mode."""
    parameters: int
    counted: tuple[str, ...]
    """The names of the parameters that the prior covers."""
    notes: tuple[str, ...]


def evidence(
    model: nn.Module,
    data: DataLike,
    labels: Any = None,
    *,
    transform: Spec = "none",
    over: Literal["probabilities", "logits"] = "probabilities",
    noise_variance: float | None = None,
    targets: Any = None,
    prior_variance: Variance = LYLES_VARIANCE,
    curvature: Curvature = "auto",
    matrix: Literal["gauss-newton", "hessian"] = "gauss-newton",
    eigenvalues: int = 20,
    epochs: int = 0,
    memory: float | str = "2GiB",
    views: int | None = None,
    samples: int | Literal["all"] = "all",
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    device: str | torch.device = "cpu",
    **reading: Unpack[Reading],
) -> Evidence:
    """The Laplace evidence of a model, averaged over ``transform`` (Lyle et al. 2019).

    The work is done on a copy in evaluation mode. Parameters that need no gradient stay fixed.

    Args:
        noise_variance: Asks for a Gaussian likelihood of one-hot labels, with outputs averaged.
        targets: Real numbers for that likelihood, one row per row of the input.
        prior_variance: A number, or ``"optimise"``.
        curvature: ``auto`` is ``exact`` where that is quick, and otherwise ``kronecker`` (KFAC).
        eigenvalues: How many ``lanczos`` computes; it estimates the rest.
        epochs: First train the copy towards a mode. With 0, the weights are taken to be at one.
        memory: The most for the views, and again for the curvature. A number counts GiB.

    The other arguments are those of :func:`load`.
    """
    laplace = check_laplace(curvature, prior_variance, eigenvalues, epochs, memory)
    one_of("matrix", matrix, ("gauss-newton", "hessian"))
    one_of("over", over, ("probabilities", "logits"))
    if targets is not None and noise_variance is None:
        raise Error("targets need a Gaussian likelihood. Set noise_variance, such as 1.0.")
    noise = None if noise_variance is None else positive("noise_variance", noise_variance)
    family, place = parse(transform), resolve_device(device)
    sample = open_source(data, labels, **reading).read(samples, seed, size, shrink=False)
    sample = in_content_order(sample)
    orbit = plan_views(family, sample, views, seed)
    task = EvidenceTask(
        sample, place, over, noise, None if targets is None else _rows(targets, sample)
    )
    problem = task.problem(model, stack_views(sample, orbit, laplace.memory))
    found = task.measure(problem, orbit, replace(laplace, hessian=matrix == "hessian"), seed)
    if not math.isfinite(found.log_evidence):
        raise Error("model gives NaN or infinity on these data. Check its weights and its inputs.")
    return replace(found, notes=(*found.notes, *copy_notes(sample)))


def check_laplace(
    curvature: str, variance: Variance, eigenvalues: int, epochs: int, memory: float | str
) -> Laplace:
    is_free = variance in ("optimise", "optimize")
    return Laplace(
        curvature=one_of("--curvature", curvature, CURVATURES),
        variance=None if is_free else positive("--prior-variance (or 'optimise')", variance),
        leading=whole_number("--eigenvalues", eigenvalues, least=1),
        epochs=whole_number("--epochs", epochs, least=0),
        memory=parse_memory(memory) / GIGABYTE,
    )


def plan_views(family: Transformation, data: Dataset, views: int | None, seed: int) -> Orbit:
    refuse_relabelling(family, "a model that ignores it")
    most = check_views(views)
    return Orbit.plan_small(family, data.form, most=most, listed=16, drawn=8, seed=seed)


def check_view_memory(data: Dataset, orbit: Orbit, memory: float) -> None:
    value = 1 if orbit.keeps_bytes(data.x) else max(4, data.x.element_size())
    need = 2 * len(data) * orbit.size * math.prod(data.form.shape) * value
    if need > memory * GIGABYTE:
        raise Error(
            f"The views of {orbit.transformation.spec} need about {in_gigabytes(need)}, and "
            f"--memory allows {memory:g}. Raise --memory, or lower --samples or --views."
        )


def stack_views(data: Dataset, orbit: Orbit, memory: float) -> Tensor:
    check_view_memory(data, orbit, memory)
    float_type = data.x.dtype if data.x.dtype == torch.float64 else torch.float32
    return torch.stack(list(orbit.views(data.x, keys_of(data), float_type)), dim=1)


def copy_notes(data: Dataset) -> tuple[str, ...]:
    related = len(data) - 1 - int(independent_groups(data).max())
    warning = (
        f"{related:,} items are copies, flips, turns or relatives of others. The evidence counts "
        "them as independent, which favours any invariance that made them."
    )
    return (warning,) if related else ()


@dataclass(frozen=True, eq=False)
class EvidenceTask:
    """The data, and how a model's outputs are read."""

    data: Dataset
    device: torch.device
    over: str = "probabilities"
    noise: float | None = None
    targets: Tensor | None = None

    def problem(self, model: nn.Module, views: Tensor) -> Problem:
        if not isinstance(model, nn.Module) or not any(w.requires_grad for w in model.parameters()):
            raise Error(
                "model must be a torch.nn.Module with a parameter that requires a gradient."
            )
        targets = self.data.y if self.targets is None else self.targets
        if targets is None:
            raise Error(f"{self.data.source} has no labels. Give them with --labels.")
        own = copy.deepcopy(model).to(self.device).eval()
        own = own if next(own.parameters()).dtype == torch.float64 else own.float()
        problem = Problem(own, views, targets, Categorical())
        scores = self._first_outputs(problem)
        count, classes = scores.shape[1], len(self.data.classes)
        if self.noise is None:
            if max(count, 2) < classes:
                raise Error(f"model has {count} outputs for {classes} classes. Give it one each.")
            return replace(
                problem,
                over_probabilities=self.over == "probabilities",
                needs_logits=count == 1 or bool(are_probabilities(scores)),
            )
        if self.targets is None:
            targets = nn.functional.one_hot(targets, classes)
        if targets.shape[1] != count:
            raise Error(f"model has {count} outputs for {targets.shape[1]} targets. Match them.")
        return replace(problem, targets=targets, likelihood=Gaussian(self.noise))

    @torch.enable_grad()
    def measure(self, problem: Problem, orbit: Orbit, laplace: Laplace, seed: int) -> Evidence:
        laplace = laplace.planned(problem)
        fitted = laplace.fit(problem, seed)
        variance, spectrum = fitted.variance, fitted.spectrum
        log_determinant = spectrum.log_determinant(variance)
        complexity = fitted.weight_penalty + log_determinant / 2
        omitted, omitted_error = spectrum.omitted(variance)
        is_whole_group = orbit.size == 1 or (orbit.whole and orbit.transformation.is_group)
        notes = {
            "The views are no whole group, so the average is only nearly invariant.": (
                not is_whole_group
            ),
            "The model's outputs were read as probabilities, with no second softmax.": (
                problem.needs_logits
            ),
            "The Hessian is indefinite; its negative eigenvalues were counted as 0.": (
                laplace.hessian and spectrum.is_indefinite()
            ),
            "The best prior variance lies at the edge of the range that is searched.": (
                laplace.variance is None and is_at_edge(variance)
            ),
            "The prior variance had not settled when training ended.": not fitted.settled,
        }
        return Evidence(
            data=summarise(self.data, orbit.seed),
            transform=orbit.transformation.spec,
            views=orbit.size,
            over=self.over if self.noise is None else "outputs",
            log_evidence=fitted.log_likelihood - complexity,
            fit=fitted.log_likelihood,
            complexity=complexity,
            log_determinant=log_determinant,
            omitted=omitted,
            omitted_error=omitted_error,
            curvature=laplace.curvature,
            matrix="hessian" if laplace.hessian else "gauss-newton",
            prior_variance=variance,
            slope=slope_norm(problem, variance),
            parameters=problem.size,
            counted=tuple(problem.weights),
            notes=tuple(note for note, applies in notes.items() if applies),
        )

    @torch.no_grad()
    def _first_outputs(self, problem: Problem) -> Tensor:
        try:
            return problem.outputs(to_float(problem.views[:16, :1]).to(problem.like))
        except (RuntimeError, TypeError) as error:
            shape, cause = "×".join(map(str, self.data.form.shape)), str(error).partition("\n")[0]
            raise Error(
                f"model cannot read a batch of N×{shape}: {cause}. Check its input, or set size."
            ) from error


def _rows(targets: Any, data: Dataset) -> Tensor:
    table = finite_array("targets", targets, 1, 2)
    if len(table) != data.total:
        raise Error(f"targets has {len(table)} rows. Give one for each of {data.total} items.")
    return torch.from_numpy(np.reshape(table, (len(table), -1))[data.rows])
