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
    ModelInputs,
    ObjectSizes,
    Visibility,
    likely_scales,
    model_inputs,
)
from orbitwise._rank.settings import SETTINGS
from orbitwise._samples.copies import independent_groups
from orbitwise._samples.near_copies import related_groups
from orbitwise._samples.sampling import part_of
from orbitwise._samples.scenes import scenes
from orbitwise.transforms._scale import TrainingScale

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
    data, native = sample.data, sample.native_side
    is_plain_image = data.form.kind == "image" and not data.has_views
    if given and not is_plain_image:
        raise Error(f"--train-size and --train-crop are for single images, unlike {data.source}.")
    sizes = ObjectSizes.of(source, data) if is_plain_image else None
    groups, remarks = _groups_of(data)

    items, scale, trial = data, given and given.within(native), None
    if scale:
        inputs, trial = _with_given_scale(source, data, scale, factory, groups, native)
        if inputs and scale.crop and not trial:
            items, groups = inputs.wholes, groups[inputs.parents]
    elif may_assume and is_plain_image:
        trial = _with_assumed_scale(source, data, sizes, factory, groups, native)
        if trial:
            scale = trial.inputs.scale
            data = replace(data, notes=(*data.notes, notes.assumed_scale(scale)))

    channels, *sides = data.form.shape
    zoom = scale.side / min(sides) if scale else 1
    trained = (channels, *(round(zoom * side) for side in sides)) if in_training_pixels else None
    image_side = (scale.size or native) if scale else math.sqrt(math.prod(sides))
    chosen = Resolution(
        data=data,
        notes=(*sample.notes, *remarks),
        scale=given or scale or TrainingScale(),
        visible=sizes and sizes.at(image_side if trial else image_side / zoom),
    )
    if trial:
        windows, meter = trial.inputs.windows, factory.with_windows(trial, trained, zoom)
        data = replace(data, classes=windows.classes)  # some were too small to show before
        return replace(chosen, data=data, windows=windows, meter=meter)
    if obstacle := notes.reason_not_to_judge(items, groups):
        return replace(chosen, obstacle=obstacle)
    if (read := sample.read_larger) and scale is None and factory.network is None:
        chosen = replace(chosen, larger=lambda: factory.plain(read(), groups))
    return replace(chosen, meter=factory.plain(items, groups, trained, zoom))


def _groups_of(data: Dataset) -> tuple[Rows, list[str]]:
    """The items that are left out together, with a note if they are scenes of footage."""
    # With classes, the frames of a scene could not be told from a class of its own.
    if data.targets is None or (footage := scenes(data)) is None:
        return related_groups(data), []
    return footage, [notes.on_footage(footage.max() + 1)]


def _with_given_scale(
    source: Source,
    data: Dataset,
    scale: TrainingScale,
    factory: MeterFactory,
    groups: Rows,
    native: int,
) -> tuple[ModelInputs | None, WindowTrial | None]:
    """Windows count if the targets lie in them, or if they clearly add to the whole view."""
    detail = scale.side * min(1, native / (scale.size or native)) / min(data.form.shape[1:])
    has_detail = detail >= _LEAST_GIVEN_ZOOM and factory.network is None
    if not (has_detail or scale.crop):
        return None, None
    (inputs,) = model_inputs(source, data, [scale], factory.seed)
    trial = factory.try_windows(inputs, _apart(data, groups)) if has_detail else None
    is_used = trial and (inputs.labelled is inputs.windows or trial.lead(trial.without).low > 0)
    return inputs, trial if is_used else None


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
