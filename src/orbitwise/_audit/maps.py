"""The audit of a segmenter. Each view's map is moved back, and compared with the clean item's."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._audit import checks
from orbitwise._audit.result import Audited, ClassInvariance
from orbitwise._audit.runner import TRIAL_ITEMS, ModelRunner, could_be_probability
from orbitwise._audit.tally import AuditSetup, AuditTally, output_names
from orbitwise._core.dataset import Dataset, keys_of
from orbitwise._core.errors import Error
from orbitwise._core.modules import log_probabilities
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.targets import IGNORE, Masks
from orbitwise._core.targets.masks import iou_by_item, overlaps
from orbitwise._core.transformation import inverse_warp


def log_maps(runner: ModelRunner, x: Tensor) -> Tensor:
    """N×classes×H×W log-probabilities, at the images' size."""
    maps = runner.outputs(x)
    maps = maps[:, None] if maps.ndim == 3 else maps
    if maps.ndim != 4 or len(maps) != len(x):
        raise Error(
            f"The model returned shape {tuple(maps.shape)} for {len(x)} images with masks. It must "
            "return N×classes×H×W logits or probabilities."
        )
    maps = maps.movedim(-1, 1) if runner.takes_channels_last else maps
    maps = functional.interpolate(maps.float(), x.shape[-2:], mode="bilinear")
    if runner.gives_probability:
        maps = maps.logit(1e-7)
    return log_probabilities(maps.movedim(1, -1)).movedim(-1, 1)


class MapTally(AuditTally):
    """A place counts in the views that show it. The worst case takes each item's worst view."""

    def __init__(self, orbit: Orbit, runner: ModelRunner, names: Sequence[str]) -> None:
        super().__init__(orbit, runner, names)
        self.parts: list[tuple[Tensor, ...]] = []

    def add(self, data: Dataset) -> None:
        with progress(f"Views under {self.orbit.transformation.spec}", len(data)) as advance:
            parts = []
            for batch in self.runner.batches(data):
                parts.append(self._batch(data, batch))
                advance(len(parts[-1][0]))
        self.parts.append(found := tuple(map(torch.cat, zip(*parts, strict=True))))
        consistency, divergence, traded = (part.numpy() for part in found[:3])
        self.keep_worst(data, divergence, consistency < 1, lambda i: np.argsort(-traded[i])[:2])

    def finish(self) -> tuple[Audited, float | None, np.ndarray | None]:
        consistency, divergence, _, *counts = map(torch.cat, zip(*self.parts, strict=True))
        each = consistency.numpy(), divergence.numpy()
        if not counts:
            return self.audited((), self.measures(*each, [None] * 3)), None, None
        clean, *others = counts
        classes = []
        for c in clean[:, 1].sum(0).nonzero()[:, 0].tolist():
            rows = (clean[:, 1, c] > 0).numpy()
            ious = [float(t[:, 0, c].sum() / t[:, 1, c].sum().clamp(min=1)) for t in others]
            found = self.measures(each[0][rows], each[1][rows], ious)
            classes.append(ClassInvariance(name=self.names[c], **found))
        plain, *scores = map(iou_by_item, counts)
        audited = self.audited(classes, self.measures(*each, [float(c.mean()) for c in scores]))
        return audited, float(plain.mean()), scores[-1] - plain

    def _batch(self, data: Dataset, batch: slice) -> tuple[Tensor, ...]:
        """Consistency, divergence and changed pixels by class. With masks, also the overlaps:
        clean, in all views, in the worst view, and averaged."""
        orbit, keys, shape = self.orbit, keys_of(data)[batch], data.form.shape
        views = orbit.views(data.x[batch], keys, torch.float32)
        clean = log_maps(self.runner, next(views))
        first, mass, classes = clean.max(1).indices, clean.exp(), clean.shape[1]
        masks = None if data.targets is None else data.targets.values[batch]
        agrees, divergence = torch.ones_like(first, dtype=torch.bool), torch.zeros(len(first))
        traded, total = torch.zeros(len(first), classes), mass.clone()
        counts = [] if masks is None else [overlaps(first, masks, classes)]
        for view, params in zip(views, orbit.parameters(keys), strict=True):
            warp = inverse_warp(orbit.transformation, params, shape, shape[1:])
            moved, seen = warp(log_maps(self.runner, view)), warp.seen.expand_as(first)
            predicted = moved.max(1).indices
            agrees &= ~(changed := seen & (predicted != first))
            for side in (first, predicted):
                traded.scatter_add_(1, side.flatten(1), changed.flatten(1).float())
            pixels = ((mass * (clean - moved)).sum(1) * seen).clamp(min=0)
            divergence += pixels.sum((1, 2)) / seen.sum((1, 2)).clamp(min=1)
            total += moved.exp() * seen[:, None]
            if masks is not None:
                counts.append(overlaps(predicted, masks.masked_fill(~seen, IGNORE), classes))
        found = agrees.double().mean((1, 2)), divergence / max(1, orbit.size - 1), traded
        if masks is None:
            return found
        every = torch.stack(counts)
        right = every[:, :, 0].sum(2) / every[:, :, 1].sum(2).clamp(min=1)
        worst = every[right.argmin(0), torch.arange(len(first))]
        averaged = overlaps(total.max(1).indices, masks, classes)
        return *found, counts[0], every.sum(0), worst, averaged


def for_maps(runner: ModelRunner, data: Dataset, given: Sequence[str] | None) -> AuditSetup:
    x = data.x[:TRIAL_ITEMS]
    outputs = runner.outputs(x)
    is_single = outputs.ndim == 3 or 1 in (outputs.shape[1], outputs.shape[-1])
    is_probability = is_single and could_be_probability(outputs.reshape(-1, 1))
    runner = replace(runner, gives_probability=is_probability)
    maps = log_maps(runner, x)
    is_named = given is not None and set(data.classes) <= set(given)
    names = output_names(data.classes if given is None else given, maps.shape[1])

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
    return AuditSetup(lambda o: MapTally(o, runner, names), matched, facts, warnings, doubt)
