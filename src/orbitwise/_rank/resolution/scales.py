"""Seeing what the model will see: large images in windows, at the scale that training uses."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, Rows, keys_of, subset, targets_of
from orbitwise._core.targets.objectives import Places
from orbitwise._io import Source
from orbitwise._rank.proxy.tasks import sampler_for
from orbitwise._rank.settings import SETTINGS
from orbitwise._samples.windows import busiest, cut, frame, gathered
from orbitwise.transforms._scale import TrainingScale

_MEASURED_PIXELS, _MEASURED_IMAGES = 2**24, (8, 100)
_CHOICES = 64  # class-balanced points of an image, among which its windows are placed
_OFF_CENTRE = 0.3  # of a window, so that no target is found by its place
_OFF_GRID = 4  # pixels, so that a fine pattern comes in every phase


@dataclass(frozen=True, eq=False)
class ModelInputs:
    """What a model sees of a sample, in images of the sample's own small shape."""

    scale: TrainingScale
    wholes: Dataset
    """Each of its inputs, shrunk."""
    parents: Rows
    """The item of the sample that each came from."""
    windows: Dataset
    """For each, one or several parts at full scale."""
    regions: torch.Tensor
    """Where those lie: left, top, width and height, as shares."""

    @property
    def labelled(self) -> Dataset:
        """The images whose targets are predicted: the windows, if targets lie in them."""
        targets = self.windows.targets
        return self.windows if targets is not None and targets.has_places else self.wholes

    def in_wholes(self, places: Places) -> Places:
        """Places in the windows, where each input has one."""
        regions = self.regions[places.owners]
        return Places(places.owners, regions[:, :2] + regions[:, 2:] * places.shares)


class Visibility(NamedTuple):
    objects: float
    """The share that is wide enough to see."""
    classes: float
    """The same for the average class, by area in masks: a speck counts for little."""


class ObjectSizes(NamedTuple):
    """Of the objects, or the masks' connected regions, in some of the images as they are stored."""

    classes: np.ndarray
    widths: np.ndarray
    """Across the widest part, as a share of the side."""
    weights: np.ndarray
    """How much of its class each is."""

    @classmethod
    def of(cls, source: Source, data: Dataset) -> "ObjectSizes | None":
        if data.targets is None or not data.targets.has_places or data.form.kind != "image":
            return None
        count = int(np.clip(_MEASURED_PIXELS // source.side(data) ** 2, *_MEASURED_IMAGES))
        few, tables = subset(data, np.arange(min(len(data), count))), []
        for _, item in source.one_by_one(few):
            if item.targets is None or (found := item.targets.object_sizes()) is None:
                return None
            tables.append(found / (1, math.sqrt(item.x[0, 0].numel()), 1))
        return cls(*np.concatenate(tables).T) if any(map(len, tables)) else None

    def at(self, side: float) -> Visibility:
        shows = self.widths * side >= SETTINGS.visible_width - 1e-6
        each = (self.classes == label for label in np.unique(self.classes))
        by_class = [np.average(shows[mine], weights=self.weights[mine]) for mine in each]
        return Visibility(float(shows.mean()), float(np.mean(by_class)))

    @property
    def smallest(self) -> float:
        """The median width in the class where that is least."""
        medians = []
        for mine in (self.classes == each for each in np.unique(self.classes)):
            order = np.argsort(self.widths[mine])
            total = self.weights[mine][order].cumsum()
            medians.append(self.widths[mine][order][np.searchsorted(total, total[-1] / 2)])
        return float(min(medians))


def likely_scales(data: Dataset, native: int, sizes: ObjectSizes | None) -> list[TrainingScale]:
    """Those at which windows could show what the sample hides, the finest first."""
    least = SETTINGS.least_zoom * min(data.form.shape[1:])
    if targets_of(data) is None or (sizes is None and data.targets and data.targets.has_places):
        return []
    if sizes is None:
        finest = min(native, SETTINGS.finest_side)
        sides = itertools.takewhile(lambda s: s >= least, (finest >> n for n in itertools.count()))
        return list(map(TrainingScale, sides))
    wanted = 32 * math.ceil(SETTINGS.clear_width / max(sizes.smallest, 1e-6) / 32)
    if min(wanted, native) < least:
        return []
    crop = SETTINGS.usual_crop if min(wanted, native) > 2 * SETTINGS.usual_crop else None
    return [TrainingScale(None if crop and wanted >= native else min(wanted, native), crop)]


def model_inputs(
    source: Source, data: Dataset, scales: Sequence[TrainingScale], seed: int
) -> list[ModelInputs]:
    """At each scale. Every image is decoded once, at the first."""
    inputs, shape = 1, data.form.shape[1:]
    if data.targets is not None and data.targets.has_places:
        data = subset(data, np.arange(min(len(data), SETTINGS.dense_windows)))
        inputs = SETTINGS.dense_windows // len(data)
    found: list[dict[int, list[_Input]]] = [{} for _ in scales]
    for at, item in source.one_by_one(data, scales[0].size):
        rng = np.random.default_rng([seed, int(keys_of(data)[at])])
        for views, scale in zip(found, scales, strict=True):
            if scale is not scales[0]:
                item = cut(item, frame(item), (scale.side, scale.side))
            views[at] = list(_inputs_of(item, shape, scale.crop, inputs, rng))
        data = data if item.classes == data.classes else replace(data, classes=item.classes)
    return [_joined(*pair, data) for pair in zip(found, scales, strict=True)]


class _Input(NamedTuple):
    whole: Dataset
    windows: list[Dataset]
    regions: list[tuple[float, ...]]


def _inputs_of(
    item: Dataset, shape: Sequence[int], crop: int | None, inputs: int, rng: np.random.Generator
) -> Iterator[_Input]:
    image = frame(item)
    sides, places = np.array([image.width, image.height]), None
    if item.targets is not None and item.targets.has_places:
        places = item.targets.for_proxy(sampler_for(item, rng, True, _CHOICES)).places
    shrunk = None if crop else cut(item, image, shape)
    for _ in range(inputs):
        centre, area = rng.random(2) * sides, image
        if places is not None and len(places.shares):
            centre = rng.choice(places.shares.numpy()) * sides
        if crop:
            slack = max(crop - max(shape), 0) / 2
            area = image.around(centre + rng.uniform(-slack, slack, 2), (crop, crop))
        if places is None:
            spots = busiest(item, area, SETTINGS.windows_per_item, min(shape))
            centres = spots + rng.uniform(-_OFF_GRID, _OFF_GRID, (len(spots), 2))
        else:
            centres = centre + rng.uniform(-_OFF_CENTRE, _OFF_CENTRE, (1, 2)) * min(shape)
        regions = [area.around(each, shape) for each in centres]
        yield _Input(
            shrunk or cut(item, area, shape),
            [cut(item, region, shape) for region in regions],
            [region.within(area) for region in regions],
        )


def _joined(found: dict[int, list[_Input]], scale: TrainingScale, data: Dataset) -> ModelInputs:
    parents = np.array([at for at in sorted(found) for _ in found[at]])
    views = [view for at in sorted(found) for view in found[at]]
    windows = [window for view in views for window in view.windows]
    return ModelInputs(
        scale,
        gathered([view.whole for view in views], data, parents),
        parents,
        gathered(windows, data, parents.repeat(len(views[0].windows))),
        torch.tensor([region for view in views for region in view.regions]),
    )
