"""From a first run of items: how to call the model, what its outputs mean, and what looks wrong."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import torch

from orbitwise._audit import checks, model_outputs
from orbitwise._audit.classes import ClassTally
from orbitwise._audit.maps import MapTally, log_maps
from orbitwise._audit.metrics import Classifier, RejectedError, could_be_probability
from orbitwise._audit.model_inputs import Feed
from orbitwise._audit.tally import Tally
from orbitwise._core.dataset import Dataset, first_views
from orbitwise._core.errors import Error
from orbitwise._core.orbit import Orbit
from orbitwise._core.targets import IGNORE, Classes, Masks
from orbitwise._models.files.loaded import Loaded

_TRIAL_ITEMS = 8


@dataclass(frozen=True)
class Setup:
    tally: Callable[[Orbit], Tally]
    matched: Callable[[Dataset], Dataset]
    """A run of items, with its classes numbered as the outputs are."""
    facts: Sequence[str] = ()
    warnings: Sequence[str] = ()
    doubt: str | None = None
    metric: str = "accuracy"


def first_call(
    loaded: Loaded, device: torch.device, feed: Feed, data: Dataset
) -> tuple[Classifier, Feed, bool]:
    """Also whether it returns maps. One that wants its channels last may only say so by failing."""
    for task in {data.task, loaded.task} - {None, Classes.task, Masks.task}:
        raise Error(
            f"audit takes classifiers and segmenters, and this is a {task} task. For tags and "
            "numbers, train measures the invariance of the model that it makes."
        )
    classifier = Classifier(loaded.module, device, loaded.takes_views, feed)
    x = (data.x if loaded.takes_views else first_views(data))[:_TRIAL_ITEMS]
    try:
        outputs = classifier.outputs(x)
    except RejectedError as error:
        outputs = None
        if data.form.kind == "image" and not loaded.channels_first and not any(loaded.shape or ()):
            feed = replace(feed, channels_last=True)
            with suppress(Error):
                outputs = (classifier := replace(classifier, prepare=feed)).outputs(x)
        if outputs is None:
            raise error
    assert outputs is not None
    is_map = (
        data.y is None and data.form.kind == "image" and sum(n > 1 for n in outputs.shape[1:]) > 1
    )
    return classifier, feed, is_map or data.targets is not None


def for_classes(
    classifier: Classifier,
    feed: Feed,
    loaded: Loaded,
    data: Dataset,
    given: Sequence[str] | None,
    *,
    may_be_probability: bool,
    tries_normalising: bool,
) -> Setup:
    scores = classifier.clean_scores(data)
    is_probability = may_be_probability and could_be_probability(scores)
    classifier = replace(classifier, gives_probability=is_probability)
    clean = classifier.interpret(scores)

    def match(run: Dataset) -> model_outputs.Matched:
        if given is not None:
            return model_outputs.by_given_names(run, given)
        return model_outputs.by_what_is_known(run, loaded.classes, clean, data.y)

    items = (matched := match(data)).data
    warnings, doubt = checks.check_accuracy(items, clean, is_guess=matched.is_guess)
    if tries_normalising:
        warnings += checks.better_normalisation(classifier, feed, items, clean)
    names, facts = _names(items.classes, clean.shape[1]), []
    if scores.shape[1] == 1:
        meaning = "probability" if is_probability else "logit"
        facts.append(f"one output, read as the {meaning} of {names[1]!r}")
    facts += [matched.how] if matched.how and items.y is not None else []
    warnings += filter(None, [matched.warning])
    return Setup(
        lambda o: ClassTally(o, classifier, names),
        lambda run: match(run).data,
        facts,
        warnings,
        doubt,
    )


def for_maps(classifier: Classifier, data: Dataset, given: Sequence[str] | None) -> Setup:
    x = data.x[:_TRIAL_ITEMS]
    outputs = classifier.outputs(x)
    is_single = outputs.ndim == 3 or 1 in (outputs.shape[1], outputs.shape[-1])
    is_probability = is_single and could_be_probability(outputs.reshape(-1, 1))
    classifier = replace(classifier, gives_probability=is_probability)
    maps = log_maps(classifier, x)
    is_named = given is not None and set(data.classes) <= set(given)
    names = _names(data.classes if given is None else given, maps.shape[1])

    def matched(run: Dataset) -> Dataset:
        if run.targets is None:
            return replace(run, classes=tuple(names))
        table = torch.full((IGNORE + 1,), IGNORE, dtype=torch.uint8)
        for index, name in enumerate(run.classes):
            table[index] = names.index(name) if is_named and name in names else index
        masks = table[run.targets.values.int()]
        if ((masks >= maps.shape[1]) & (masks != IGNORE)).any():
            raise Error(
                f"The model has {maps.shape[1]} classes, too few for the masks of {run.source}. "
                "Mark pixels to ignore with 255, or name its outputs with --classes."
            )
        return replace(run, targets=Masks(masks), classes=tuple(names))

    doubt = checks.CONSTANT if len(maps.argmax(1).unique()) == 1 else None
    facts = ["maps moved back before they are compared"]
    warnings = [doubt] if doubt else []
    return Setup(
        lambda o: MapTally(o, classifier, names), matched, facts, warnings, doubt, "mean IoU"
    )


def _names(known: Sequence[str], outputs: int) -> list[str]:
    return [*known, *map(str, range(len(known), outputs))]
