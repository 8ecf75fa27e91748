"""A class for each pixel."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from typing_extensions import Self

from orbitwise._core.errors import Error
from orbitwise._core.form import Shape
from orbitwise._core.modules import divergences
from orbitwise._core.targets.base import TensorTargets, as_tensor, in_type_of
from orbitwise._core.targets.classes import ClassProxy
from orbitwise._core.targets.motion import Motion, frame_of
from orbitwise._core.targets.objectives import ExampleSampler, Move, Objective, Places, jackknife
from orbitwise._core.targets.tags import Tags

IGNORE = 255
"""In a mask: no class is known here."""

_MOST_CLASS_WEIGHT = 10.0  # times the commonest class's: a few stray pixels must not take over
_OPACITY = 0.45


class MaskObjective(Objective):
    wants, schedule, pixels = "an image-sized map of logits per class", "dense", 128 * 128
    consistent = "pixels that get one class in all the views that show them"
    averaging: ClassVar[dict[str, Any]] = {"over": "probabilities", "equivariant": True}

    @staticmethod
    def obstacle(targets: Tensor) -> str | None:
        is_varied = _pixel_counts(targets).count_nonzero() > 1
        return None if is_varied else "have masks that hold fewer than two classes at this size"

    @cached_property
    def class_weights(self) -> Tensor:
        """By the root of rarity. Mean IoU counts classes alike, but full balance blurs them."""
        counts = _pixel_counts(self.values)[: self.outputs]
        return (counts.max() / counts).sqrt().clamp(max=_MOST_CLASS_WEIGHT).float()

    def accepts(self, shape: tuple[int, ...]) -> bool:
        return shape == (self.outputs, *self.values.shape[1:])

    def loss(self, outputs: Tensor, targets: Tensor, smoothing: float) -> Tensor:
        weights, masks = self.class_weights.to(outputs.device), targets.to(outputs.device)
        total = functional.cross_entropy(
            outputs.float(), masks.long(), weights, ignore_index=IGNORE, reduction="sum"
        )
        return total / (masks != IGNORE).sum().clamp(min=1)  # a batch may have no labelled pixel

    def item_scores(self, outputs: Iterable[Tensor], targets: Tensor) -> np.ndarray:
        counts, done = [], 0
        for batch in outputs:  # one at a time, since all the maps may not fit in memory
            masks, done = targets[done : done + len(batch)], done + len(batch)
            counts.append(overlaps(batch.max(1).indices, masks, self.outputs))
        return iou_by_item(torch.cat(counts))

    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor]:
        # The pixels' numbers travel as a mask, above every class, so outputs move as targets do.
        numbers = torch.arange(clean[0, 0].numel(), device=clean.device).view(clean.shape[2:])
        sources = move(Masks((numbers + IGNORE + 1).expand_as(clean[:, 0]))).values.flatten(1)
        known, sources = sources != IGNORE, (sources - IGNORE - 1).clamp(min=0)
        expected, found = (maps.flatten(2).mT for maps in (move(Tags(clean)).values, moved))
        expected = expected.take_along_dim(sources[..., None], 1)
        share = known / known.sum(1, keepdim=True).clamp(min=1)
        changed = (share * (expected.argmax(2) != found.argmax(2))).sum(1)
        return (share * divergences(expected, found)).sum(1), 1 - changed


class Masks(TensorTargets):
    """N×H×W class indices or ``IGNORE``, as ``uint8``, at the images' size."""

    task, nouns, metric = "segmentation", ("class in masks", "classes in masks"), "mean IoU"
    has_places = is_map = True
    objective = MaskObjective

    @classmethod
    def move_given(cls, mask: Any, move: Move, count: int | None, shape: Shape) -> Any:
        values, wanted = as_tensor(mask, "mask"), (count or 1, *frame_of(shape))
        if [n for n in values.shape if n != 1] != [n for n in wanted if n != 1]:
            raise Error(
                f"mask has shape {tuple(values.shape)}. Give a class number for each pixel, as "
                f"{'×'.join(map(str, wanted[count is None :]))}."
            )
        if values.dtype in (torch.bool, torch.int8, torch.uint16):  # 255 must fit, and be indexed
            values = values.to(torch.uint8 if values.dtype == torch.bool else torch.int32)
        return in_type_of(mask, move(cls(values.reshape(wanted))).values.reshape(values.shape))

    def moved(self, motion: Motion) -> Self:
        return type(self)(motion.maps(self.values, IGNORE))

    def object_sizes(self) -> np.ndarray:
        """Connected regions, by the largest square in each, so that a long crack counts as thin.

        A class that fills most of the image is its background, and no object.
        """
        from scipy import ndimage

        mask, counts = self.values[0].numpy(), _pixel_counts(self.values[0]).numpy()
        sizes, rows = _square_sizes(mask), [np.zeros((0, 3))]
        for label in np.flatnonzero((counts > 0) & (2 * counts <= counts.sum())):
            regions, count = ndimage.label(mine := mask == label, np.ones((3, 3)))
            widths, numbers = np.zeros(count, sizes.dtype), regions[mine] - 1
            np.maximum.at(widths, numbers, sizes[mine])
            rows.append(np.c_[np.full(count, label), widths, np.bincount(numbers)])
        return np.concatenate(rows)

    def for_proxy(self, sampler: ExampleSampler) -> ClassProxy:
        """Pixels, as many of a small class as of a large one."""
        masks = self.values[: sampler.most_items].numpy()
        flat = masks.ravel()
        known = np.flatnonzero(flat != IGNORE)
        chosen = known[sampler.choose(flat[known])]
        owners, rows, columns = np.unravel_index(chosen, masks.shape)
        places = Places.of(owners, (np.c_[columns, rows] + 0.5) / sampler.sides)
        return ClassProxy(flat[chosen], sampler.classes, sampler.balance, places)

    @classmethod
    def stored(cls, draws: Sequence[Self]) -> dict[str, np.ndarray]:
        return {"example_masks": torch.stack([masks.values for masks in draws], 1).numpy()}

    def draw(self, item: int, pixels: np.ndarray, colours: np.ndarray) -> np.ndarray:
        """Pixels without a class keep their own colour."""
        mask = self.values[item].numpy()
        tinted = (1 - _OPACITY) * pixels + _OPACITY * colours[mask % len(colours)]
        return np.where((mask == IGNORE)[..., None], pixels, np.rint(tinted).astype(np.uint8))


def overlaps(predicted: Tensor, masks: Tensor, classes: int) -> Tensor:
    """N×2×classes: the pixels in each intersection and each union. Ignored ones are in neither."""
    known = masks != IGNORE
    first = classes * torch.arange(len(masks)).view(-1, 1, 1)
    found, true = (first + predicted)[known], (first + masks)[known]
    both, *each = (
        cells.bincount(minlength=len(masks) * classes).view(-1, classes)
        for cells in (true[found == true], found, true)
    )
    return torch.stack((both, each[0] + each[1] - both), 1)


def iou_by_item(counts: Tensor) -> np.ndarray:
    """From :func:`overlaps`, values whose mean is the mean IoU of the classes that occur."""

    def mean_iou(weights: Tensor) -> Tensor:
        both, either = torch.tensordot(weights, counts.double(), 1)
        return (both[either > 0] / either[either > 0]).mean()

    return jackknife(mean_iou, len(counts))


def _square_sizes(mask: np.ndarray) -> np.ndarray:
    """The side of the largest square of one class that ends at each pixel."""
    sizes = np.ones(mask.shape, np.int32)
    neighbours = mask[:-1, 1:], mask[1:, :-1], mask[:-1, :-1]
    grows = np.logical_and.reduce([mask[1:, 1:] == other for other in neighbours])
    steps = np.arange(mask.shape[1])
    for row in range(1, len(mask)):
        sizes[row, 1:] += grows[row - 1] * np.minimum(sizes[row - 1, 1:], sizes[row - 1, :-1])
        sizes[row] = np.minimum.accumulate(sizes[row] - steps) + steps  # one more than to its left
    return sizes


def _pixel_counts(masks: Tensor) -> Tensor:
    return masks.flatten().bincount(minlength=IGNORE + 1)[:IGNORE]
