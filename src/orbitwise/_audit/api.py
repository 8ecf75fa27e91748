"""Is my model invariant?"""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Unpack

from orbitwise._audit import checks, model_inputs
from orbitwise._audit.classes import for_classes
from orbitwise._audit.detectors import read_boxes, read_points, task_shown_by
from orbitwise._audit.maps import for_maps
from orbitwise._audit.predictions import for_columns, for_objects
from orbitwise._audit.result import Audit, Audited
from orbitwise._audit.runner import NotProbabilityError, first_call
from orbitwise._audit.runs import Runs, joined
from orbitwise._audit.tally import AuditSetup, with_gain, worth_averaging
from orbitwise._core.dataset import Dataset, targets_of
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import Error, check_views, one_of
from orbitwise._core.form import Form
from orbitwise._core.modules import output_tensor
from orbitwise._core.orbit import Orbit
from orbitwise._core.storage import PathLike
from orbitwise._core.targets import KINDS, Classes, Masks, Targets
from orbitwise._core.transformation import Transformation, refuse_relabelling
from orbitwise._field import study_field
from orbitwise._io import DataLike, Reading, Source, open_source
from orbitwise._models.files.loaded import LoadedModel
from orbitwise._models.opening import open_any
from orbitwise._samples.copies import independent_groups
from orbitwise._samples.summary import summarise
from orbitwise.transforms._candidates import Specs, default_candidates, parse_candidates
from orbitwise.transforms._grammar import parse, product
from orbitwise.transforms._moving import relabelled, relabels, swapped_by
from orbitwise.transforms._products import leaves

_LISTED_VIEWS, _DRAWN_VIEWS = 100, 12
_FIELD_SAMPLES, _STEADY, _SMALL_LOSS = 1000, 0.8, 0.02


def audit(
    model: PathLike | Callable[[Tensor], Any],
    data: DataLike,
    labels: Any = None,
    *,
    transforms: Specs | None = None,
    field: DataLike = None,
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
    """Measure whether a model ignores some transformations, and whether averaging over one pays.

    It takes every kind of target. Masks and boxes should follow the image, and are compared
    with where it went. For data without labels, ``task`` says what the model predicts.

    Args:
        model: A ``train`` folder, a ``torch.export`` or ONNX file, the name or folder of a timm
            or transformers model, or any callable from float32 batches to logits, probabilities,
            numbers or detections. A module is run where it lies.
        transforms: By default, what a ``train`` folder was trained with, or else all that suit.
        field: Unlabelled images from where the model will run. The steps that reach them from
            ``data`` are audited, in place of the default ones.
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
    one_of("split", split, ("auto", "train", "test"))
    loaded, place = open_any(model, place)
    source, study, shifts = _open(data, labels, test, reading), None, []
    runs = Runs(source, split, samples, seed)
    if field is not None:
        study = study_field(source, source.read(_FIELD_SAMPLES, seed), field, seed)
        shifts = [step.spec for step in study.steps]
        given = parse_candidates([*(s for s in given or () if s.spec not in shifts), *shifts])

    if loaded.resize is not None and (typical := runs.typical_size()):
        loaded = replace(loaded, size=loaded.resize(typical))
    is_decoded = isinstance(data, Dataset)
    first, sized = model_inputs.read_at_its_size(runs.first, loaded, size, is_decoded=is_decoded)
    first, feed = model_inputs.fit_axes(first, loaded)
    feed = model_inputs.fit_values(feed, loaded, mean, std)
    runner, feed, trial = first_call(loaded, place, feed, first)
    kind = _kind_of(first, loaded, reading.get("task"), trial)
    by_class = kind.is_default or kind.is_map  # their classes are renumbered to suit the model
    for step in given or () if by_class else ():
        refuse_relabelling(step, f"the audit of a {kind.task} model")
    if given is None:
        trained = product(
            *(
                s
                for s in leaves(parse(loaded.transform or "none"))
                if not (by_class and relabels(s))
            )
        )
        usual = [
            relabelled(s, swaps) if (swaps := swapped_by(s, first)) else s
            for s in default_candidates(first)
        ]
        given = usual if trained.spec == "none" else parse_candidates(trained)
    orbits = [plan_audit(t, first.form, most, seed) for t in given or ()]

    def measure(setup: AuditSetup) -> Audit:
        tallies, summaries = list(map(setup.tally, orbits)), []
        groups: list[np.ndarray] = []
        others = (model_inputs.fit_axes(run, loaded)[0] for run in runs.others())
        for run in map(setup.matched, itertools.chain([first], others)):
            for tally in tallies:
                tally.add(run)
            summaries.append(summarise(run, seed))
            if runs.count > 1 and run.groups is not None:  # those hold across runs
                groups.append(run.groups)
            else:
                groups.append(independent_groups(run) + sum(map(len, groups)))
        found, accuracies, gains = zip(*(tally.finish() for tally in tallies), strict=True)
        related = np.concatenate(groups)
        is_sound = not {checks.CHANCE, checks.CONSTANT, checks.CONSTANT_OUTPUT} & {*setup.warnings}
        return Audit(
            data=joined(summaries),
            accuracy=accuracies[0],
            candidates=tuple(
                map(
                    partial(with_gain, groups=related, most=kind.objective.largest_gain),
                    found,
                    gains,
                )
            ),
            warnings=tuple(setup.warnings),
            mean=feed.mean,
            std=feed.std,
            setup=(sized, *feed.describe(), *setup.facts),
            doubt=setup.doubt,
            tta=worth_averaging(found, gains, related) if is_sound else "none",
            metric=kind.metric,
            sensitive_to=tuple(
                each.transform
                for each in found
                if each.transform in shifts and _is_sensitive(each, accuracies[0])
            ),
            field=study.result({}, None) if study else None,
        )

    names = loaded.classes if classes is None and (loaded.is_own or not by_class) else classes
    if kind.is_map:
        return measure(for_maps(runner, first, names))
    if kind.has_places:
        count = loaded.class_count or len(loaded.classes or ())
        reader = (
            partial(read_boxes, classes=count)
            if kind.has_objects
            else partial(read_points, points=len(first.classes) or count)
        )
        model = getattr(loaded.module, "every_output", loaded.module)
        return measure(for_objects(kind, replace(runner, model=model, read=reader), first, names))
    if not by_class:
        return measure(for_columns(kind, runner, first, names))
    known = runner, feed, loaded, first, names
    tries = mean is None and std is None and not loaded.is_own
    with suppress(NotProbabilityError):  # a view may show that it was a logit after all
        return measure(for_classes(*known, may_be_probability=True, tries_normalising=tries))
    return measure(for_classes(*known, may_be_probability=False, tries_normalising=tries))


def _is_sensitive(found: Audited, clean: float | None) -> bool:
    if clean is None or found.mean_accuracy is None:
        return found.consistency < _STEADY
    return clean - found.mean_accuracy > _SMALL_LOSS


def _open(data: DataLike, labels: Any, test: DataLike, reading: Reading) -> Source:
    """For data without labels, the task only says how to read the model's outputs."""
    try:
        return open_source(data, labels, test=test, **reading)
    except Error:
        if reading.get("task") in KINDS:
            others: Reading = {**reading, "task": None}
            if (source := open_source(data, labels, test=test, **others)).targets is None:
                return source
        raise


def _kind_of(data: Dataset, loaded: LoadedModel, asked: str | None, trial: Any) -> type[Targets]:
    """By the data's targets, the user's word, the model's own, or else what the model returns."""
    known = asked if targets_of(data) is None else data.task
    is_located = known is not None and KINDS[known].has_places  # one model may give several kinds
    stated = loaded.task or (None if is_located else task_shown_by(trial))
    if stated is not None and stated not in KINDS:
        raise Error(
            f"The model's task is {stated!r}, whose outputs audit cannot read. In Python, pass a "
            "function that returns its boxes or masks."
        )
    if stated and known not in (None, stated) and (loaded.is_own or KINDS[stated].has_places):
        raise Error(
            f"The model is for {stated}, and {data.source} is read for {known}. Check --task and "
            "--labels, or give the images alone."
        )
    if task := known or stated:
        return KINDS[task]
    is_map = data.form.kind == "image" and sum(n > 1 for n in output_tensor(trial).shape[1:]) > 1
    return Masks if is_map else Classes


def plan_audit(transformation: Transformation, form: Form, most: int | None, seed: int) -> Orbit:
    return Orbit.plan_small(
        transformation, form, most=most, listed=_LISTED_VIEWS, drawn=_DRAWN_VIEWS, seed=seed
    )
