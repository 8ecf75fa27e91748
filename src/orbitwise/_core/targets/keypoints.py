"""Named points on each object in an image, such as its joints."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import Self

from orbitwise._core.errors import Error
from orbitwise._core.form import Shape
from orbitwise._core.targets import detections
from orbitwise._core.targets.base import ListedTargets, as_tensor, in_type_of
from orbitwise._core.targets.boxes import Boxes, BoxObjective
from orbitwise._core.targets.classes import ClassProxy
from orbitwise._core.targets.mirror_pairs import mirror_pairs
from orbitwise._core.targets.motion import Motion
from orbitwise._core.targets.objectives import ExampleSampler, Move
from orbitwise._core.targets.relabelling import Relabelling

_NEAR, _LEAST_NEAR = 0.1, 1.5  # of an object's diagonal, and in pixels: a point counts as found
_NEAR_IN_IMAGE = 0.05  # of the image's diagonal, between two predictions
_DEVIATION = 0.02  # of the heat round a point, as a share of the image's side
_PEAKS_PER_POINT = 10
_MISNAMED = 0.25  # half the Brier loss of a toss between two names; reasoned, and not fitted


def as_detections(points: Tensor, shape: Shape) -> Tensor:
    """From N×M×K×3 predicted points with their scores: squares round them, a class for each."""
    reach = _NEAR_IN_IMAGE * math.hypot(*shape[-2:])
    places, classes = points[..., :2], torch.arange(points.shape[2]).expand(points.shape[:3])
    rows = torch.cat((places - reach, places + reach, points[..., 2:], classes[..., None]), 3)
    return detections.padded(rows.flatten(1, 2).unbind(), _PEAKS_PER_POINT * points.shape[2])


def from_heatmaps(heat: Tensor, shape: Shape) -> Tensor:
    """N×M×K×3: the peaks of N×K maps, which may be coarser than the images of this shape."""
    scores, _, rows, columns = detections.peaks(heat.flatten(0, 1)[:, None], _PEAKS_PER_POINT)
    x, y = (columns + 0.5) * shape[-1] / heat.shape[3], (rows + 0.5) * shape[-2] / heat.shape[2]
    return torch.stack((x, y, scores), 2).unflatten(0, heat.shape[:2]).transpose(1, 2)


class KeypointObjective(BoxObjective):
    """A network gives a heatmap of logits for each point. Its peaks are judged as detections: one
    is right within a tenth of its object's diagonal, whichever object it is taken to belong to."""

    wants = "an image-sized heatmap of logits per point"
    consistent = "points that are found again in an image's worst view"

    @staticmethod
    def closeness(boxes: Tensor, others: Tensor) -> Tensor:
        """A half at the edge of the other's square."""
        centres, their_centres = ((each[:, :2] + each[:, 2:4]) / 2 for each in (boxes, others))
        distances = (centres[:, None] - their_centres).norm(dim=2)
        return (1 - distances / (others[:, 2] - others[:, 0]).clamp(min=1e-6)).clamp(min=0)

    @staticmethod
    def obstacle(targets: Sequence[Tensor]) -> str | None:
        return None if any(each[..., 2].any() for each in targets) else "have no visible points"

    @staticmethod
    def head_width(outputs: int) -> int:
        return outputs

    @staticmethod
    def last_layers(outputs: int) -> dict[str, nn.Module]:
        return {}

    def accepts(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 3 and shape[0] == self.outputs

    def loss(self, outputs: Tensor, targets: Sequence[Tensor], smoothing: float) -> Tensor:
        owners, classes, places = Keypoints(tuple(targets)).visible()
        deviation = max(1.0, _DEVIATION * min(outputs.shape[2:]))
        bumps = detections.bumps(places, torch.full_like(places, deviation), outputs.shape[2:])
        return detections.focal_loss(outputs.float(), bumps, owners, classes)

    def item_scores(self, outputs: Iterable[Tensor], targets: Sequence[Tensor]) -> np.ndarray:
        truth = [_squares(each, _near(each)) for each in targets]
        return super().item_scores(map(self._detected, outputs), truth)

    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor]:
        return super().mismatch(self._detected(clean), self._detected(moved), move)

    def _detected(self, outputs: Tensor) -> Tensor:
        if outputs.ndim == 3:
            return outputs
        return as_detections(from_heatmaps(outputs.float().sigmoid(), outputs.shape), outputs.shape)

    def _follow(self, found: Tensor, move: Move) -> list[Tensor]:
        """Each travels as a box of one pixel, since the frame would cut its square."""
        centres, reach = (
            (found[..., :2] + found[..., 2:4]) / 2,
            (found[0, 0, 2] - found[0, 0, 0]) / 2,
        )
        tables = super()._follow(torch.cat((centres - 0.5, centres + 0.5, found[..., 4:]), 2), move)
        for table in tables:
            centres = (table[:, :2] + table[:, 2:4]) / 2
            table[:, :4] = torch.cat((centres - reach, centres + reach), 1)
        return tables


@dataclass(frozen=True, eq=False)
class Keypoints(ListedTargets):
    """For each item an M×K×3 ``float32`` tensor: each object's points, as x, y and a visibility.

    Coordinates are as for boxes. A point of visibility 0 is unknown or outside the image.
    ``Dataset.classes`` names the K points.
    """

    labels: tuple[tuple[str, ...], ...] = ()
    """The class of each item's objects, where files name it. It is only counted."""

    task, nouns, label, metric = "keypoints", ("keypoint", "keypoints"), "point", "point AP"
    skill = "names the point at {score:.0%} of the places tried (chance: {chance:.0%})"
    has_places = always_relabels = True
    objective = KeypointObjective

    @classmethod
    def move_given(cls, given: Any, move: Move, count: int | None, shape: Shape) -> Any:
        """Without a visibility, a point that leaves the image comes back where it went."""
        is_listed = count is not None and isinstance(given, list | tuple)
        each = list(given) if is_listed else [given]
        arrays = [as_tensor(entry, "keypoints") for entry in each]
        items = [*arrays[0]] if count is not None and not is_listed and arrays[0].ndim else arrays
        shapes = {item.shape[-2:] for item in items if item.numel()} or {(1, 3)}
        points, columns = (*shapes.pop(), 0, 0)[:2]
        if len(items) != (count or 1) or shapes or columns not in (2, 3):
            raise Error(
                f"keypoints must hold K×2 or K×3 points for each of {count or 1} items, or M×K×3 "
                "for several objects: x and y in pixels, and a visibility."
            )
        tables = (item.reshape(-1, points, columns) for item in items)
        tables = (table if table.is_floating_point() else table.float() for table in tables)
        seen = tuple(nn.functional.pad(table, (0, 3 - columns), value=1) for table in tables)
        moved = torch.cat(move(cls(seen)).values)[..., :columns].flatten()
        parts = zip(each, arrays, moved.split([array.numel() for array in arrays]), strict=True)
        found = [in_type_of(entry, part.view(array.shape)) for entry, array, part in parts]
        return found if is_listed else found[0]

    def visible(self) -> tuple[Tensor, Tensor, Tensor]:
        """Of each visible point: its item, its number, and its x and y."""
        points = torch.cat(self.values)
        objects, numbers = (points[..., 2] > 0).nonzero(as_tuple=True)
        return self.owners[objects], numbers, points[objects, numbers, :2]

    def take(self, index: Tensor) -> Self:
        rows = torch.as_tensor(index).tolist()
        return replace(
            super().take(index), labels=self.labels and tuple(self.labels[i] for i in rows)
        )

    def count_objects(self, classes: Sequence[str]) -> dict[str, int]:
        return dict(Counter(chain(*self.labels))) if self.labels else {"object": len(self.owners)}

    def describe(self, classes: Sequence[str]) -> str:
        return f"{int((self.values[0][..., 2] > 0).sum())} points"

    def presence(self, classes: int) -> Tensor:
        return torch.stack([(each[..., 2] > 0).any(0) for each in self.values])

    def relabelled(self, relabelling: Relabelling, mirrored: Tensor) -> Self:
        relabelling.require_no_signs()
        points = torch.cat(self.values)
        chosen = mirrored[self.owners].to(points.device)
        points[chosen] = points[chosen][:, relabelling.order(points.shape[1])]
        return self._holding(points)

    def moved(self, motion: Motion) -> Self:
        points = torch.cat(self.values)
        owners, known = self.visible()[0].numpy(), points[..., 2] > 0
        rows = points[known].detach().cpu().double().numpy()
        rows[:, :2], stayed = motion.points(rows[:, :2], owners)
        rows[:, 2] *= stayed
        points[known] = torch.from_numpy(rows).to(points)
        return self._holding(points)

    def swapped_by(self, move: Tensor) -> Relabelling | None:
        is_mirror = move[:2, :2].det() < 0
        return Relabelling(self._pairs(left_right=bool(move[0, 0] < 0))) if is_mirror else None

    def looseness(self, views: Iterable[Sequence[Tensor] | None]) -> float:
        """A mirror image has each pair's names the wrong way round, unless the step swaps them.
        The proxy model sees too little of an object to notice much, so each such point costs."""
        mirrored = []
        for moves in views if (pairs := self._pairs(left_right=True)) else ():
            signs = [move[:, :2, :2].det().sign() for move in moves or ()]
            mirrored.append(float((torch.stack(signs).prod(0) < 0).float().mean()) if signs else 0)
        share = 2 * len(pairs) / self.values[0].shape[1]
        return _MISNAMED * share * float(np.mean(mirrored or 0))

    def _pairs(self, *, left_right: bool) -> tuple[tuple[int, int], ...]:
        return mirror_pairs(torch.cat(self.values).numpy(), left_right=left_right)

    def for_proxy(self, sampler: ExampleSampler) -> ClassProxy:
        """Which point lies at a place, against a further class: places near them that hold none."""
        few = Keypoints(self.values[: sampler.most_items])
        owners, numbers, places = (part.numpy() for part in few.visible())
        near = (
            np.concatenate([_squares(each, _near(each))[:, 2] for each in few.values])
            - places[:, 0]
        )
        reach = (
            near
            * sampler.rng.uniform(1, 3, len(near))
            * np.exp(2j * np.pi * sampler.rng.random(len(near)))
        )
        misses = (places + np.c_[reach.real, reach.imag]).clip(0.5, sampler.sides - 0.5)
        is_off = np.ones(len(misses), bool)
        for item in np.unique(owners):
            mine = owners == item
            distances = np.linalg.norm(misses[mine, None] - places[mine], axis=2)
            is_off[mine] = (distances > near[mine] / 2).all(1)
        table = np.r_[
            np.c_[owners, places / sampler.sides, numbers],
            np.c_[owners, misses / sampler.sides, np.full(len(misses), sampler.classes)][is_off],
        ]
        return ClassProxy.at_points(table[np.argsort(table[:, 0], kind="stable")], sampler)

    @classmethod
    def stored(cls, draws: Sequence[Self]) -> dict[str, np.ndarray]:
        """They are drawn as tiny boxes, each in its point's colour."""
        dots = [
            Boxes(tuple(_squares(each, torch.ones(len(each))) for each in d.values)) for d in draws
        ]
        return Boxes.stored(dots)


def _near(objects: Tensor) -> Tensor:
    """For each object, how near to one of its points counts as at it."""
    places, seen = objects[..., :2], objects[..., 2:] > 0
    spans = places.where(seen, -torch.inf).amax(1) - places.where(seen, torch.inf).amin(1)
    return (_NEAR * spans.clamp(min=0).norm(dim=1)).clamp(min=_LEAST_NEAR)


def _squares(objects: Tensor, reach: Tensor) -> Tensor:
    """A box round each visible point, with the point's number for its class."""
    owners, numbers = (objects[..., 2] > 0).nonzero(as_tuple=True)
    places, reach = objects[owners, numbers, :2], reach[owners, None]
    return torch.column_stack((places - reach, places + reach, numbers))
