"""A box and a class for each object in an image."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import Self

from orbitwise._core.errors import Error
from orbitwise._core.form import Shape
from orbitwise._core.targets import detections
from orbitwise._core.targets.base import ListedTargets, as_tensor, in_type_of
from orbitwise._core.targets.classes import ClassProxy
from orbitwise._core.targets.motion import Motion
from orbitwise._core.targets.objectives import ExampleSampler, Move, Objective
from orbitwise._core.targets.relabelling import Relabelling

_NEAR_MISS = (0.3, 0.6)  # from a box's centre, in its own sides
_AT_THE_CENTRE = 0.25
_SIDE_PER_LINE = 96  # pixels of image for each pixel of a box's outline
_STILL_SEEN = 0.1  # a score that merely dips below the threshold is no lost object
_SIDES_PER_DEVIATION = 8  # of the heat round a box's centre
_REACH_UNIT = 8  # pixels, which a fresh head gives


class BoxDecoder(nn.Module):
    """From maps of each class's centres, and of the distances to the box's four sides, to
    detections (Zhou, Wang and Krähenbühl, 2019). While training, the maps pass through."""

    def forward(self, maps: Tensor) -> Tensor:
        if self.training:
            return maps
        scores, classes, rows, columns = detections.peaks(maps[:, :-4].float().sigmoid(), 200)
        items = torch.arange(len(maps), device=maps.device)[:, None]
        reach = _REACH_UNIT * maps[items, -4:, rows, columns].float().clamp(max=8).exp()
        centres = torch.stack((columns, rows), 2) + 0.5
        corners = (centres - reach[..., :2], centres + reach[..., 2:])
        tables = torch.cat((*corners, scores[..., None], classes[..., None]), 2)
        return detections.padded(list(map(detections.without_doubles, tables)))


class BoxObjective(Objective):
    """The metric is the AP at an IoU of 0.5."""

    wants, schedule, pixels = "what the built-in unet does, so leave out model=", "dense", 128 * 128
    consistent = "objects that are found again in an image's worst view"
    methods = ("augment",)

    @staticmethod
    def closeness(boxes: Tensor, others: Tensor) -> Tensor:
        return detections.iou(boxes, others)

    @staticmethod
    def obstacle(targets: Sequence[Tensor]) -> str | None:
        return None if any(map(len, targets)) else "have no objects"

    @staticmethod
    def head_width(outputs: int) -> int:
        return outputs + 4

    @staticmethod
    def last_layers(outputs: int) -> dict[str, nn.Module]:
        return {"decode": BoxDecoder()}

    def start(self, network: Any) -> None:
        """Nearly every place is empty, and the first steps would only learn that."""
        nn.init.zeros_(network.head.bias)
        nn.init.constant_(network.head.bias[: self.outputs], -4)

    def accepts(self, shape: tuple[int, ...]) -> bool:
        return False

    def loss(self, outputs: Tensor, targets: Sequence[Tensor], smoothing: float) -> Tensor:
        """Each box's sides are learned at the pixels round its centre, weighted by their heat."""
        boxes, maps = torch.cat(tuple(targets)), outputs.float()
        owners = Boxes(tuple(targets)).owners
        deviations = ((boxes[:, 2:4] - boxes[:, :2]) / _SIDES_PER_DEVIATION).clamp(min=0.5)
        bumps = detections.bumps((boxes[:, :2] + boxes[:, 2:4]) / 2, deviations, maps.shape[2:])
        centres = detections.focal_loss(maps[:, :-4], bumps, owners, boxes[:, 4].long())
        box, row, column = (bumps > 0.3).nonzero(as_tuple=True)
        at, weights = torch.stack((column, row), 1) + 0.5, bumps[box, row, column]
        reach = torch.cat((at - boxes[box, :2], boxes[box, 2:4] - at), 1).clamp(min=0.25)
        errors = maps[owners[box], -4:, row, column] - (reach / _REACH_UNIT).log().to(maps)
        weights = (weights / box.bincount(weights)[box]).to(maps)
        return centres + weights @ errors.abs().sum(1) / max(1, len(boxes))

    def item_scores(self, outputs: Iterable[Tensor], targets: Sequence[Tensor]) -> np.ndarray:
        return detections.precision_by_item(torch.cat(list(outputs)), targets, self.closeness)

    def mismatch(self, clean: Tensor, moved: Tensor, move: Move) -> tuple[Tensor, Tensor]:
        """Each confident detection, of the item or of its view, looks for its like in the other.
        The divergence is 1 less the mean IoU with those."""
        found = []
        for expected, seen in zip(self._follow(clean, move), moved, strict=True):
            alike = self.closeness(seen, expected) * (seen[:, 5:] == expected[:, 5])
            alike = alike * (seen[:, 4:5] >= _STILL_SEEN) * (expected[:, 4] >= _STILL_SEEN)
            best = torch.cat((alike.amax(0), functional.pad(alike, (0, 1)).amax(1)))
            best = best[torch.cat((expected[:, 4], seen[:, 4])) >= detections.CONFIDENT]
            best = best if len(best) else torch.ones(1)
            found.append((1 - best.mean(), (best >= detections.SAME_OBJECT).float().mean()))
        divergence, agreement = torch.tensor(found).T
        return divergence, agreement

    def wavering(self, outputs: Tensor) -> Tensor:
        classes, is_found = outputs[..., 5].long(), outputs[..., 4] >= detections.CONFIDENT
        counts = torch.zeros(len(outputs), int(classes.max()) + 1)
        counts = counts.scatter_add(1, classes, is_found.float())
        order = super().wavering(counts)
        return order[counts.sum(0)[order] > 0]

    def _follow(self, found: Tensor, move: Move) -> list[Tensor]:
        """They travel as boxes do, with the class before the score."""
        order = [0, 1, 2, 3, 5, 4]
        each = Boxes(tuple(table[table[:, 4] > 0][:, order] for table in found))
        return [table[:, order] for table in move(each).values]


class Boxes(ListedTargets):
    """For each item a K×5 ``float32`` tensor: x1, y1, x2, y2 and the class.

    Coordinates are in the images' pixels, where pixel i spans i to i + 1.
    """

    task, nouns, metric = "detection", ("class of boxes", "classes of boxes"), "AP"
    has_places = has_objects = has_sizes = True
    objective = BoxObjective

    @classmethod
    def move_given(cls, boxes: Any, move: Move, count: int | None, shape: Shape) -> Any:
        is_bare = count is None and not (len(boxes) == 1 and np.ndim(boxes[0]) == 2)
        each = [boxes] if is_bare else list(boxes)
        tables = [as_tensor(entry, "boxes") for entry in each]
        tables = [table if table.numel() else table.reshape(0, 5) for table in tables]
        if len(tables) != (count or 1) or any(table.shape[1:] != (5,) for table in tables):
            raise Error(
                f"boxes must hold a K×5 table for each of {count or 1} items: x1, y1, x2, y2 in "
                "pixels, and the class."
            )
        floats = tuple(table if table.is_floating_point() else table.float() for table in tables)
        found = list(map(in_type_of, each, move(cls(floats)).values))
        return found[0] if is_bare else found

    def presence(self, classes: int) -> Tensor:
        held = torch.zeros(len(self.values), classes, dtype=torch.bool)
        held[self.owners, torch.cat(self.values)[:, 4].long()] = True
        return held

    def count_objects(self, classes: Sequence[str]) -> dict[str, int]:
        counts = torch.cat(self.values)[:, 4].long().bincount(minlength=len(classes))
        return dict(zip(classes, counts.tolist(), strict=True))

    def object_sizes(self) -> np.ndarray:
        boxes = self.values[0].double().numpy()
        return np.c_[boxes[:, 4], (boxes[:, 2:4] - boxes[:, :2]).min(1), np.ones(len(boxes))]

    def relabelled(self, relabelling: Relabelling, mirrored: Tensor) -> Self:
        rows = torch.cat(self.values)
        chosen = mirrored[self.owners].to(rows.device)
        rows[chosen, 4] = relabelling.exchange(rows[chosen, 4])
        return self._holding(rows)

    def moved(self, motion: Motion) -> Self:
        return type(self)(motion.boxes(self.values))

    def looseness(self, views: Iterable[Sequence[Tensor] | None]) -> float:
        """The box round a turned box is wider than the object in it. This is the mean of
        (1 − IoU)³ between the two, if objects are ellipses; and 0 where moves are not known."""
        boxes, losses = torch.cat(self.values).double(), []
        for moves in views:
            if not moves:
                return 0.0
            total = functools.reduce(lambda first, then: then @ first, moves)[:, :2, :2]
            reach = total[self.owners] * (boxes[:, 2:4] - boxes[:, :2])[:, None]
            overlap = (reach.norm(dim=2) / reach.abs().sum(2)).prod(1)
            losses.append(float((1 - overlap).pow(3).mean()))
        return float(np.mean(losses))

    def for_proxy(self, sampler: ExampleSampler) -> ClassProxy:
        """The centres of boxes, against a further class: near misses, and places at random."""
        sides, rng, background, found = sampler.sides, sampler.rng, sampler.classes, []
        for owner, boxes in enumerate(map(Tensor.numpy, self.values[: sampler.most_items])):
            boxes = boxes[np.lexsort(boxes[:, :4].round(2).T)]  # formats list them in any order
            centres, sizes = (boxes[:, :2] + boxes[:, 2:4]) / 2, boxes[:, 2:4] - boxes[:, :2]
            angles = rng.uniform(0, 2 * np.pi, len(boxes))
            reach = rng.uniform(*_NEAR_MISS, (len(boxes), 1))
            near = centres + np.c_[np.cos(angles), np.sin(angles)] * reach * sizes
            misses = np.r_[near, rng.random((max(1, len(boxes)), 2)) * sides].clip(0.5, sides - 0.5)
            is_off = np.abs(misses[:, None] - centres) > _AT_THE_CENTRE * sizes
            points = np.r_[centres, misses[is_off.any(2).all(1)]]
            labels = np.r_[boxes[:, 4], np.full(len(points) - len(boxes), background)]
            found.append(np.c_[np.full(len(points), owner), points / sides, labels])
        return ClassProxy.at_points(np.concatenate(found), sampler)

    @classmethod
    def stored(cls, draws: Sequence[Self]) -> dict[str, np.ndarray]:
        """One table, whose first column is the picture's number."""
        each = [
            boxes for item in zip(*(draw.values for draw in draws), strict=True) for boxes in item
        ]
        rows = [np.insert(boxes.numpy(), 0, at, axis=1) for at, boxes in enumerate(each)]
        return {"example_boxes": np.concatenate(rows)} if rows else {}

    def draw(self, item: int, pixels: np.ndarray, colours: np.ndarray) -> np.ndarray:
        line = max(1, min(pixels.shape[:2]) // _SIDE_PER_LINE)
        for *corners, index in self.values[item].numpy():
            left, top = np.floor(corners[:2]).clip(0).astype(int)
            right, bottom = np.ceil(corners[2:]).clip(0).astype(int)
            box, colour = pixels[top:bottom, left:right], colours[int(index) % len(colours)]
            box[:line] = box[-line:] = box[:, :line] = box[:, -line:] = colour
        return pixels
