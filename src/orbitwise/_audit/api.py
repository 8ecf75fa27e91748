"""Is my model invariant?"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import Unpack

from orbitwise._audit import model_inputs
from orbitwise._audit.metrics import Classifier, OrbitScores, score_orbits
from orbitwise._core.dataset import Dataset, first_views
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import Error, check_views, one_of
from orbitwise._core.form import Form
from orbitwise._core.orbit import Orbit
from orbitwise._core.result import NOT_IN_JSON, Record, Reported
from orbitwise._core.storage import PathLike
from orbitwise._core.transformation import Transformation
from orbitwise._io import DataLike, Reading, read
from orbitwise._models.files.loaded import Loaded
from orbitwise._models.files.opening import open_model
from orbitwise._samples.summary import DataSummary, summarise
from orbitwise.transforms._averaging import Averaged
from orbitwise.transforms._candidates import Specs, default_candidates, parse_candidates

_WORST_ITEMS = 10
_LISTED_VIEWS, _DRAWN_VIEWS = 100, 12


@dataclass(frozen=True, eq=False, kw_only=True)
class Invariance(Record):
    """Shares of items. The accuracies are None without labels."""

    items: int
    consistency: float
    """Items whose views all get one prediction."""
    invariance_loss: float
    """The mean KL between the predictions for two distinct views."""
    mean_accuracy: float | None
    """Over all items and views."""
    worst_case_accuracy: float | None
    """Items that are right in every view tried."""
    averaged_accuracy: float | None
    """With test-time augmentation: the probabilities averaged over those views."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ClassInvariance(Invariance):
    name: str


@dataclass(frozen=True, eq=False, kw_only=True)
class WorstItem(Record):
    row: int
    file: str | None
    label: str | None
    invariance_loss: float
    predictions: tuple[str, ...]
    """The classes that its views are given, commonest first."""
    picture: np.ndarray = field(metadata=NOT_IN_JSON)


@dataclass(frozen=True, eq=False, kw_only=True)
class Audited(Invariance):
    transform: str
    views: int
    whole_orbit: bool
    """If not, consistency and the worst case are upper bounds on the whole family's."""
    classes: tuple[ClassInvariance, ...]
    worst: tuple[WorstItem, ...]
    """Up to ten items whose views disagree, the largest invariance loss first."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Audit(Reported):
    """What :func:`orbitwise.audit` returns. ``result["hflip"]`` finds a candidate."""

    data: DataSummary
    accuracy: float | None
    """On untransformed items."""
    candidates: tuple[Audited, ...]
    warnings: tuple[str, ...]

    def __getitem__(self, transform: str) -> Audited:
        return {candidate.transform: candidate for candidate in self.candidates}[transform]


def audit(
    model: PathLike | Callable[[Tensor], Any],
    data: DataLike,
    labels: Any = None,
    *,
    transforms: Specs | None = None,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    classes: Sequence[str] | None = None,
    split: Literal["auto", "train", "test"] = "auto",
    views: int | None = None,
    test: DataLike = None,
    samples: int | Literal["all"] = "all",
    seed: int = 0,
    size: int | Literal["native"] | None = None,
    device: str | torch.device = "auto",
    **reading: Unpack[Reading],
) -> Audit:
    """Measure whether a model ignores some transformations.

    Args:
        model: A ``train`` folder, a ``torch.export`` or ONNX file, or any callable from float32
            batches in [0, 1] to logits or probabilities. A module is run where it lies.
        transforms: By default, what a ``train`` folder was trained with, or else all that suit.
        mean: Subtracted after each transformation, for a model that expects it; per channel.
        std: The divisor that goes with it.
        classes: The names of the model's outputs, in order.
        split: ``auto`` audits the data's test set if it has one.
        views: The most views of an item. By default, orbits of up to 100 are whole, and others
            have 12.

    The other arguments are those of :func:`load`.
    """
    given, most, place = parse_candidates(transforms), check_views(views), resolve_device(device)
    loaded, place = _open(model, place)
    options: dict[str, Any] = {"samples": samples, "seed": seed, **reading}
    options["size"] = model_inputs.size_for(loaded.shape) if size is None else size
    wants_test = one_of("split", split, ("auto", "train", "test")) != "train"
    sample = read(data, labels, **options, shrink=False, with_test=wants_test, test=test)
    if wants_test and sample.test is not None:
        sample = read(sample.test, None, samples=samples, seed=seed, size="native")
    elif split == "test":
        raise Error(f"{sample.source} has no test set. Give --test, or drop --split.")
    sample = model_inputs.fit_shape(sample, loaded.shape)
    sample = model_inputs.name_outputs(sample, loaded.classes if classes is None else classes)
    prepare = model_inputs.standardiser(mean, std, sample.form)
    classifier = Classifier(loaded.module, place, loaded.takes_views, prepare)

    if given is None:
        was_trained = loaded.transform not in (None, "none")
        given = parse_candidates(loaded.transform) if was_trained else default_candidates(sample)
    orbits = [plan_audit(t, sample.form, most, seed) for t in given or ()]
    clean = classifier.predict(sample)
    accuracy, warnings = model_inputs.check_accuracy(sample, clean)
    names = [*sample.classes, *map(str, range(len(sample.classes), clean.shape[1]))]
    candidates = [_report(sample, o, score_orbits(classifier, sample, o), names) for o in orbits]
    return Audit(
        data=summarise(sample, seed),
        accuracy=accuracy,
        candidates=tuple(candidates),
        warnings=warnings,
    )


def plan_audit(transformation: Transformation, form: Form, most: int | None, seed: int) -> Orbit:
    return Orbit.plan_small(
        transformation, form, most=most, listed=_LISTED_VIEWS, drawn=_DRAWN_VIEWS, seed=seed
    )


def _open(model: Any, device: torch.device) -> tuple[Loaded, torch.device]:
    if isinstance(model, str | os.PathLike):
        return open_model(model, device), device
    if not callable(model):
        raise Error(f"The model must be a path or a callable, not {type(model).__name__}.")
    tensors = [*model.parameters(), *model.buffers()] if isinstance(model, nn.Module) else []
    takes_views = isinstance(model, Averaged) and model._plans.transformation._takes_views
    home = tensors[0].device if tensors else torch.device("cpu")
    return Loaded(model, takes_views=takes_views), home


def _report(data: Dataset, orbit: Orbit, scores: OrbitScores, names: Sequence[str]) -> Audited:
    labels = None if data.y is None else data.y.numpy()

    def measures(rows: np.ndarray) -> dict[str, Any]:
        accuracies: list[float | None] = [None] * 3
        if labels is not None:
            right = scores.predictions[rows] == labels[rows, None]
            averaged = scores.averaged[rows] == labels[rows]
            accuracies = [float(hits.mean()) for hits in (right, right.all(1), averaged)]
        keys = ("mean_accuracy", "worst_case_accuracy", "averaged_accuracy")
        return {
            "items": len(rows),
            "consistency": float(consistent[rows].mean()),
            "invariance_loss": float(scores.divergence[rows].mean()),
            **dict(zip(keys, accuracies, strict=True)),
        }

    def describe(i: int) -> WorstItem:
        predicted, counts = np.unique(scores.predictions[i], return_counts=True)
        return WorstItem(
            picture=first_views(data)[i].numpy().copy(),
            row=int(data.rows[i]),
            file=None if data.files is None else data.files[i],
            label=None if labels is None else names[labels[i]],
            invariance_loss=float(scores.divergence[i]),
            predictions=tuple(names[c] for c in predicted[np.argsort(-counts, kind="stable")]),
        )

    consistent = scores.consistent
    wavering = np.flatnonzero(~consistent)
    worst = wavering[np.argsort(-scores.divergence[wavering], kind="stable")[:_WORST_ITEMS]]
    present = () if labels is None else np.unique(labels)
    return Audited(
        transform=orbit.transformation.spec,
        views=orbit.size,
        whole_orbit=orbit.whole,
        classes=tuple(
            ClassInvariance(name=names[c], **measures(np.flatnonzero(labels == c))) for c in present
        ),
        worst=tuple(map(describe, worst)),
        **measures(np.arange(len(data))),
    )
