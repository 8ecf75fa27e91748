"""Is my model invariant?"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Unpack

from orbitwise._audit import checks, model_inputs, model_outputs
from orbitwise._audit.metrics import (
    Classifier,
    NotProbabilityError,
    OrbitScores,
    RejectedError,
    could_be_probability,
    score_orbits,
)
from orbitwise._audit.model_inputs import Feed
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
from orbitwise._models.opening import open_any
from orbitwise._samples.summary import DataSummary, summarise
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
    mean: tuple[float, ...] | None = None
    """What was subtracted from the model's input. Its size is ``data.shape``."""
    std: tuple[float, ...] | None = None
    setup: tuple[str, ...] = ()
    """The size and the normalisation with where they came from, and how the outputs were read."""
    doubt: str | None = None
    """The warning that makes the consistency worthless, if any does. It fails ``--fail-under``."""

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
    size: int | tuple[int, int] | Literal["native"] | None = None,
    device: str | torch.device = "auto",
    **reading: Unpack[Reading],
) -> Audit:
    """Measure whether a model ignores some transformations.

    Args:
        model: A ``train`` folder, a ``torch.export`` or ONNX file, the name or folder of a timm
            or transformers classifier, or any callable from float32 batches to logits or
            probabilities. A module is run where it lies.
        transforms: By default, what a ``train`` folder was trained with, or else all that suit.
        mean: Subtracted after each transformation, per channel. By default what the model
            states; without either, it gets values in [0, 1].
        std: The divisor that goes with it.
        classes: The names of the model's outputs, in order. By default those that it states.
        split: ``auto`` audits the data's test set if it has one.
        views: The most views of an item. By default, orbits of up to 100 are whole, and others
            have 12.
        size: By default the model's own, or else the images'.

    The other arguments are those of :func:`load`.
    """
    given, most, place = parse_candidates(transforms), check_views(views), resolve_device(device)
    wants_test = one_of("split", split, ("auto", "train", "test")) != "train"
    loaded, place = open_any(model, place)

    def read_split(size: Any) -> Dataset:
        options: dict[str, Any] = {"samples": samples, "seed": seed, "size": size, **reading}
        found = read(data, labels, **options, shrink=False, with_test=wants_test, test=test)
        if wants_test and found.test is not None:
            return read(found.test, None, samples=samples, seed=seed, size="native")
        if split == "test":
            raise Error(f"{found.source} has no test set. Give --test, or drop --split.")
        return found

    is_decoded = isinstance(data, Dataset)
    sample, sized = model_inputs.read_at_its_size(read_split, loaded, size, is_decoded=is_decoded)
    sample, feed = model_inputs.fit_axes(sample, loaded)
    feed = model_inputs.fit_values(feed, loaded, mean, std)
    binding = loaded.classes if classes is None and loaded.is_own else classes
    named = None if binding is None else model_outputs.by_given_names(sample, binding)
    if given is None:
        was_trained = loaded.transform not in (None, "none")
        given = parse_candidates(loaded.transform) if was_trained else default_candidates(sample)
    orbits = [plan_audit(t, sample.form, most, seed) for t in given or ()]

    classifier, feed, scores = _first_pass(loaded, place, feed, sample)

    def measure(classifier: Classifier) -> Audit:
        clean = classifier.interpret(scores)
        matched = named or model_outputs.by_what_is_known(sample, loaded.classes, clean)
        items = matched.data
        accuracy, warnings, doubt = checks.check_accuracy(items, clean, is_guess=matched.is_guess)
        if mean is None and std is None and not loaded.is_own:
            warnings += checks.better_normalisation(classifier, feed, items, clean)
        names = [*items.classes, *map(str, range(len(items.classes), clean.shape[1]))]
        setup = [sized, *feed.describe()]
        if scores.shape[1] == 1:
            meaning = "probability" if classifier.gives_probability else "logit"
            setup.append(f"one output, read as the {meaning} of {names[1]!r}")
        if matched.how and items.y is not None:
            setup.append(matched.how)
        return Audit(
            data=summarise(items, seed),
            accuracy=accuracy,
            candidates=tuple(
                _report(items, o, score_orbits(classifier, items, o), names) for o in orbits
            ),
            warnings=tuple(filter(None, (*warnings, matched.warning))),
            mean=feed.mean,
            std=feed.std,
            setup=tuple(setup),
            doubt=doubt,
        )

    with suppress(NotProbabilityError):  # a view may show that it was a logit after all
        return measure(replace(classifier, gives_probability=could_be_probability(scores)))
    return measure(classifier)


def plan_audit(transformation: Transformation, form: Form, most: int | None, seed: int) -> Orbit:
    return Orbit.plan_small(
        transformation, form, most=most, listed=_LISTED_VIEWS, drawn=_DRAWN_VIEWS, seed=seed
    )


def _first_pass(
    loaded: Loaded, device: torch.device, feed: Feed, data: Dataset
) -> tuple[Classifier, Feed, Tensor]:
    """The clean scores. A model that does not say where its channels go shows it by failing."""
    classifier = Classifier(loaded.module, device, loaded.takes_views, feed)
    try:
        return classifier, feed, classifier.clean_scores(data)
    except RejectedError:
        if data.form.kind == "image" and not loaded.channels_first and not any(loaded.shape or ()):
            feed = replace(feed, channels_last=True)
            classifier = replace(classifier, prepare=feed)
            with suppress(Error):
                return classifier, feed, classifier.clean_scores(data)
        raise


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
