"""Is my model invariant?"""

import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Unpack

from orbitwise._audit import checks, model_inputs
from orbitwise._audit.classes import for_classes
from orbitwise._audit.maps import for_maps
from orbitwise._audit.result import Audit
from orbitwise._audit.runner import NotProbabilityError, first_call
from orbitwise._audit.runs import Runs, joined
from orbitwise._audit.tally import AuditSetup, with_gain, worth_averaging
from orbitwise._core.dataset import Dataset
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import check_views, one_of
from orbitwise._core.form import Form
from orbitwise._core.orbit import Orbit
from orbitwise._core.storage import PathLike
from orbitwise._core.transformation import Transformation, refuse_relabelling
from orbitwise._io import DataLike, Reading, open_source
from orbitwise._models.opening import open_any
from orbitwise._samples.copies import independent_groups
from orbitwise._samples.summary import summarise
from orbitwise.transforms._candidates import Specs, default_candidates, parse_candidates
from orbitwise.transforms._grammar import parse, product
from orbitwise.transforms._moving import relabels
from orbitwise.transforms._products import leaves

_LISTED_VIEWS, _DRAWN_VIEWS = 100, 12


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
    """Measure whether a model ignores some transformations, and whether averaging over one pays.

    A segmenter's maps should follow the image, and are moved back before they are compared.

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
    for step in given or ():
        refuse_relabelling(step, "audit")
    one_of("split", split, ("auto", "train", "test"))
    loaded, place = open_any(model, place)
    runs = Runs(open_source(data, labels, test=test, **reading), split, samples, seed)

    is_decoded = isinstance(data, Dataset)
    first, sized = model_inputs.read_at_its_size(runs.first, loaded, size, is_decoded=is_decoded)
    first, feed = model_inputs.fit_axes(first, loaded)
    feed = model_inputs.fit_values(feed, loaded, mean, std)
    names = loaded.classes if classes is None and loaded.is_own else classes
    if given is None:
        trained = product(
            *(s for s in leaves(parse(loaded.transform or "none")) if not relabels(s))
        )
        given = default_candidates(first) if trained.spec == "none" else parse_candidates(trained)
    orbits = [plan_audit(t, first.form, most, seed) for t in given or ()]
    runner, feed, is_dense = first_call(loaded, place, feed, first)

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
        is_sound = not {checks.CHANCE, checks.CONSTANT} & set(setup.warnings)
        return Audit(
            data=joined(summaries),
            accuracy=accuracies[0],
            candidates=tuple(map(with_gain, found, gains, itertools.repeat(related))),
            warnings=tuple(setup.warnings),
            mean=feed.mean,
            std=feed.std,
            setup=(sized, *feed.describe(), *setup.facts),
            doubt=setup.doubt,
            tta=worth_averaging(found, gains, related) if is_sound else "none",
            metric=setup.metric,
        )

    if is_dense:
        return measure(for_maps(runner, first, names))
    known = runner, feed, loaded, first, names
    tries = mean is None and std is None and not loaded.is_own
    with suppress(NotProbabilityError):  # a view may show that it was a logit after all
        return measure(for_classes(*known, may_be_probability=True, tries_normalising=tries))
    return measure(for_classes(*known, may_be_probability=False, tries_normalising=tries))


def plan_audit(transformation: Transformation, form: Form, most: int | None, seed: int) -> Orbit:
    return Orbit.plan_small(
        transformation, form, most=most, listed=_LISTED_VIEWS, drawn=_DRAWN_VIEWS, seed=seed
    )
