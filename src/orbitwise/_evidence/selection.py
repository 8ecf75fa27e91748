"""Which invariance does the evidence favour?"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

import numpy as np
import torch
from torch import nn
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset, in_content_order, require_classes
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import Error, one_of, whole_number
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.randomness import seeded
from orbitwise._core.result import Plotted, Record
from orbitwise._evidence.api import (
    Curvature,
    EvidenceTask,
    Variance,
    check_laplace,
    check_view_memory,
    copy_notes,
    plan_views,
    stack_views,
)
from orbitwise._evidence.curvature.laplace import GIGABYTE, LYLES_VARIANCE, Laplace, in_gigabytes
from orbitwise._io import DataLike, Reading, open_source
from orbitwise._models.small import NETWORKS, StandardiseOverall, small_network
from orbitwise._rank import KernelEvidence
from orbitwise._samples.copies import independent_groups
from orbitwise._samples.summary import DataSummary, summarise
from orbitwise.transforms._candidates import Specs, default_candidates, parse_candidates

METHODS = ("laplace", "kernel")

Factory = Callable[[], nn.Module]


@dataclass(frozen=True, kw_only=True)
class SeedEvidence(Record):
    """One seed's figures, as in :class:`orbitwise.Evidence`. The kernel has the first three."""

    log_evidence: float
    fit: float
    complexity: float
    log_determinant: float | None = None
    omitted: float | None = None
    omitted_error: float | None = None
    prior_variance: float | None = None
    curvature: str | None = None
    parameters: int | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Weighed(Record):
    """One transformation's means over the seeds, in nats."""

    transform: str
    views: int
    log_evidence: float
    spread: float | None
    """The standard deviation over seeds; None with one seed."""
    fit: float
    complexity: float
    trials: tuple[SeedEvidence, ...]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Selection(Plotted):
    """What :func:`orbitwise.select` returns. ``result["hflip"]`` finds a candidate."""

    data: DataSummary
    method: str
    model: str | None
    candidates: tuple[Weighed, ...]
    """Best first."""
    failed: tuple[str, ...]
    """Transformations whose evidence was not finite. They are not ranked."""
    notes: tuple[str, ...]

    def __getitem__(self, transform: str) -> Weighed:
        return {candidate.transform: candidate for candidate in self.candidates}[transform]


def select(
    data: DataLike,
    labels: Any = None,
    *,
    transforms: Specs | None = None,
    method: Literal["laplace", "kernel"] = "laplace",
    model: str | Factory = "cnn",
    width: int = 5,
    seeds: int = 3,
    epochs: int = 30,
    prior_variance: Variance = LYLES_VARIANCE,
    curvature: Curvature = "auto",
    eigenvalues: int = 20,
    memory: float | str = "2GiB",
    views: int | None = None,
    samples: int | Literal["all"] = "all",
    seed: int = 0,
    size: int | tuple[int, int] | Literal["native"] | None = None,
    device: str | torch.device = "cpu",
    **reading: Unpack[Reading],
) -> Selection:
    """Rank invariances by the evidence of an averaged model, all on the same unaugmented data.

    Args:
        transforms: By default, the groups that suit the data; for ``kernel``, all that suit it.
        method: ``laplace`` trains a network for each candidate and seed. ``kernel`` trains
            nothing, and gives the exact evidence of the kernel behind :func:`rank`.
        model: ``cnn``, ``mlp``, ``linear``, ``edges``, or a function that builds a fresh module.
        width: Channels in the first layer of ``cnn``; ``mlp`` has four times as many units.
        seeds: Runs of each candidate, from different initial weights.

    The other arguments are those of :func:`evidence` and :func:`load`.
    """
    candidates = parse_candidates(transforms)
    one_of("--method", method, METHODS)
    epochs = whole_number("--epochs", epochs, least=1)
    laplace = check_laplace(curvature, prior_variance, eigenvalues, epochs, memory)
    if isinstance(model, nn.Module):
        raise Error("model must build a fresh module for each seed. Pass `lambda: YourModel()`.")
    name = "custom" if callable(model) else one_of("--model", model, NETWORKS)
    width, count = whole_number("--width", width, least=1), whole_number("--seeds", seeds, least=1)
    place = resolve_device(device)
    sample = in_content_order(open_source(data, labels, **reading).read(samples, seed, size))
    require_classes(sample)
    if candidates is None:
        suited = default_candidates(sample)
        candidates = [t for t in suited if method == "kernel" or t.is_group or t._takes_views]
    orbits = [plan_views(candidate, sample, views, seed) for candidate in candidates]
    if method == "kernel":
        run = _kernel_trials(sample, laplace.memory, place)
    else:
        for orbit in orbits:
            check_view_memory(sample, orbit, laplace.memory)
        run = _laplace_trials(EvidenceTask(sample, place), model, width, laplace)
    trials: dict[Orbit, list[SeedEvidence]] = {orbit: [] for orbit in orbits}
    with progress("Weighing candidates", count * len(orbits)) as advance:
        for own_seed in range(seed, seed + count):
            for orbit, trial in zip(orbits, run(orbits, own_seed), strict=True):
                trials[orbit].append(trial)
                advance(1)
    weighed = [_weigh(orbit, found) for orbit, found in trials.items()]
    finite = [candidate for candidate in weighed if math.isfinite(candidate.log_evidence)]
    if not finite:
        raise Error("No candidate had a finite evidence. Check the model, or rescale the data.")
    return Selection(
        data=summarise(sample, seed),
        method=method,
        model=name if method == "laplace" else None,
        candidates=tuple(sorted(finite, key=lambda candidate: -candidate.log_evidence)),
        failed=tuple(c.transform for c in weighed if not math.isfinite(c.log_evidence)),
        notes=copy_notes(sample),
    )


Trials = Callable[[Sequence[Orbit], int], Iterator[SeedEvidence]]


def _laplace_trials(
    task: EvidenceTask, model: str | Factory, width: int, laplace: Laplace
) -> Trials:
    data = task.data
    standardise = StandardiseOverall.fitted_to(data.x)

    def build(seed: int) -> nn.Module:
        if callable(model):
            with seeded(seed):
                return model()
        network = small_network(model, data.form.shape, len(data.classes), width=width, seed=seed)
        return nn.Sequential(standardise, network)

    def run(orbits: Sequence[Orbit], seed: int) -> Iterator[SeedEvidence]:
        start = build(seed)  # shared, so that candidates differ in nothing else
        for orbit in orbits:
            problem = task.problem(start, stack_views(data, orbit, laplace.memory))
            found = task.measure(problem, orbit, laplace, seed)
            yield SeedEvidence(
                **{field.name: getattr(found, field.name) for field in fields(SeedEvidence)}
            )

    return run


def _kernel_trials(data: Dataset, memory: float, device: torch.device) -> Trials:
    need = 32 * len(data) ** 2
    if need > memory * GIGABYTE:
        raise Error(
            f"--method kernel needs about {in_gigabytes(need)} for {len(data):,} items, and "
            f"--memory allows {memory:g}. Raise --memory, or lower --samples."
        )
    groups = independent_groups(data)

    def run(orbits: Sequence[Orbit], seed: int) -> Iterator[SeedEvidence]:
        for fit, complexity in map(KernelEvidence(data, groups, seed, device), orbits):
            yield SeedEvidence(log_evidence=fit - complexity, fit=fit, complexity=complexity)

    return run


def _weigh(orbit: Orbit, trials: Sequence[SeedEvidence]) -> Weighed:
    figures = np.array([(t.log_evidence, t.fit, t.complexity) for t in trials])
    log_evidence, fit, complexity = figures.mean(0).tolist()
    return Weighed(
        transform=orbit.transformation.spec,
        views=orbit.size,
        log_evidence=log_evidence,
        spread=float(figures[:, 0].std(ddof=1)) if len(trials) > 1 else None,
        fit=fit,
        complexity=complexity,
        trials=tuple(trials),
    )
