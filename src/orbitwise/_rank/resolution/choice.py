"""What the proxy model gets to see of a sample: its shrunk images, and windows where they help."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from orbitwise._core.dataset import Dataset, Rows
from orbitwise._core.errors import Error
from orbitwise._io import Source
from orbitwise._rank import notes
from orbitwise._rank.meter import Meter
from orbitwise._rank.resolution.meters import MeterFactory, WindowTrial, coarsest_good
from orbitwise._rank.resolution.sample import Sample
from orbitwise._rank.resolution.scales import (
    ObjectSizes,
    TrainingScale,
    Visibility,
    likely_scales,
    model_inputs,
)
from orbitwise._rank.settings import SETTINGS
from orbitwise._samples.copies import independent_groups
from orbitwise._samples.near_copies import related_groups
from orbitwise._samples.sampling import part_of
from orbitwise._samples.scenes import scenes

_PILOT_ITEMS = 200
_FEWEST_GROUPS = 8
_LEAST_GIVEN_ZOOM = 1.5  # below that, a window shows little that the whole view does not


@dataclass(frozen=True, kw_only=True)
class Resolution:
    data: Dataset
    """The sample, with a note on any scale that was assumed."""
    notes: Sequence[str]
    meter: Meter | None = None
    obstacle: str | None = None
    """Why there is no meter."""
    scale: TrainingScale
    windows: Dataset | None = None
    visible: Visibility | None = None
    larger: Callable[[], Meter] | None = None
    """The same items at twice the size, if they were shrunk and no window looks closer."""


def choose_resolution(
    source: Source,
    sample: Sample,
    factory: MeterFactory,
    given: TrainingScale | None,
    may_assume: bool,
    in_training_pixels: bool,
) -> Resolution:
    """At the ``given`` scale of training, or at one that the data calls for, if any does."""
    data, remarks, native = sample.data, list(sample.notes), sample.native_side
    side = math.sqrt(math.prod(data.form.shape[1:]))
    is_plain_image = data.form.kind == "image" and not data.has_views
    if given and not is_plain_image:
        raise Error(f"--train-size and --train-crop are for single images, unlike {data.source}.")
    sizes = ObjectSizes.of(source, data) if is_plain_image else None
    # With classes, the frames of a scene could not be told from a class of its own.
    if (groups := scenes(data) if data.targets is not None else None) is not None:
        remarks.append(notes.on_footage(groups.max() + 1))
    groups = related_groups(data) if groups is None else groups

    trial, scale = None, given
    if given is None and may_assume and is_plain_image:
        trial = _with_assumed_scale(source, data, sizes, factory, groups, native)
        scale = trial and trial.inputs.scale
    # How many pixels of a whole image the model's input spans.
    whole = (scale.size or native) if scale else side
    zoom = scale.side / min(data.form.shape[1:]) if scale else 1
    has_detail = zoom * min(1, native / whole) >= _LEAST_GIVEN_ZOOM and factory.network is None
    items = data
    if given and (has_detail or given.crop):
        (inputs,) = model_inputs(source, data, [given], factory.seed)
        trial = factory.try_windows(inputs, _apart(data, groups)) if has_detail else None
        if trial and sizes is None and trial.lead(trial.without).low <= 0:
            trial = None
        if given.crop and trial is None:
            items, groups = inputs.wholes, groups[inputs.parents]

    scaling = {"zoom": zoom}
    if in_training_pixels:
        channels, *sides = data.form.shape
        scaling["trained"] = (channels, *(round(zoom * each) for each in sides))  # type: ignore[assignment]
    chosen = Resolution(data=data, notes=remarks, scale=scale or TrainingScale())
    if trial is not None:
        guesses = [notes.assumed_scale(trial.inputs.scale)] * (given is None)
        data = replace(data, classes=trial.inputs.windows.classes, notes=(*data.notes, *guesses))
        chosen = replace(chosen, data=data, windows=trial.inputs.windows)
        meter = factory.with_windows(trial, **scaling)
        return replace(chosen, meter=meter, visible=sizes and sizes.at(whole))
    chosen = replace(chosen, visible=sizes and sizes.at(whole / zoom))
    if obstacle := notes.reason_not_to_judge(items, groups):
        return replace(chosen, obstacle=obstacle)
    if (read := sample.read_larger) and scale is None and factory.network is None:
        chosen = replace(chosen, larger=lambda: factory.plain(read(), groups))
    return replace(chosen, meter=factory.plain(items, groups, **scaling))


def _with_assumed_scale(
    source: Source,
    data: Dataset,
    sizes: ObjectSizes | None,
    factory: MeterFactory,
    groups: Rows,
    native: int,
) -> WindowTrial | None:
    """Tried on a part of the sample, since most data needs none and large images decode slowly."""
    if not (scales := likely_scales(data, native, sizes)):
        return None
    few = part_of(data, _PILOT_ITEMS, factory.seed) if sizes is None else data
    groups = _apart(data, groups)
    theirs = groups[np.isin(data.rows, few.rows)]
    found = model_inputs(source, few, scales, factory.seed)
    trials = [trial for inputs in found if (trial := factory.try_windows(inputs, theirs))]
    is_lost = sizes and sizes.smallest * min(data.form.shape[1:]) < SETTINGS.visible_width
    if not (trials and (is_lost or any(trial.is_needed for trial in trials))):
        return None
    best = coarsest_good(trials)
    if few is data:
        return best
    (inputs,) = model_inputs(source, data, [best.inputs.scale], factory.seed)
    return factory.try_windows(inputs, groups)


def _apart(data: Dataset, groups: Rows) -> Rows:
    """Images from a production line are all alike as thumbnails, and yet no copies."""
    return groups if len(np.unique(groups)) >= _FEWEST_GROUPS else independent_groups(data)
