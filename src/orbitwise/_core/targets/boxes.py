"""A box and a class for each object in an image."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Self

from orbitwise._core.errors import Error
from orbitwise._core.form import Shape
from orbitwise._core.targets.base import Targets, as_tensor, classes_present, in_type_of
from orbitwise._core.targets.classes import ClassProxy
from orbitwise._core.targets.motion import Motion
from orbitwise._core.targets.objectives import ExampleSampler, Move, Places
from orbitwise._core.targets.relabelling import Relabelling

_NEAR_MISS = (0.3, 0.6)  # from a box's centre, in its own sides
_AT_THE_CENTRE = 0.25
_SIDE_PER_LINE = 96  # pixels of image for each pixel of a box's outline


@dataclass(frozen=True, eq=False)
class Boxes(Targets):
    """For each item a K×5 ``float32`` tensor: x1, y1, x2, y2 and the class.

    Coordinates are in the images' pixels, where pixel i spans i to i + 1.
    """

    values: tuple[Tensor, ...]
    task, nouns, metric = "detection", ("class of boxes", "classes of boxes"), "AP"
    how_to_verify = "train your detector with and without it"
    has_places = has_objects = True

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

    def take(self, index: Tensor) -> Self:
        return type(self)(tuple(self.values[i] for i in torch.as_tensor(index).tolist()))

    def presence(self, classes: int) -> Tensor:
        return classes_present([boxes[:, 4].long() for boxes in self.values], classes)

    def relabelled(self, relabelling: Relabelling, mirrored: Tensor) -> Self:
        if not self.values:
            return self
        counts, rows = [len(boxes) for boxes in self.values], torch.cat(self.values)
        chosen = mirrored.repeat_interleave(torch.tensor(counts)).to(rows.device)
        rows[chosen, 4] = relabelling.exchange(rows[chosen, 4])
        return type(self)(tuple(rows.split(counts)))

    def moved(self, motion: Motion) -> Self:
        return type(self)(motion.boxes(self.values))

    def looseness(self, views: Iterable[Sequence[Tensor] | None]) -> float:
        """The box round a turned box is wider than the object in it. This is the mean of
        (1 − IoU)³ between the two, if objects are ellipses; and 0 where moves are not known."""
        boxes, losses = torch.cat(self.values).double(), []
        counts = torch.tensor([len(each) for each in self.values])
        for moves in views:
            if not moves:
                return 0.0
            total = functools.reduce(lambda first, then: then @ first, moves)[:, :2, :2]
            reach = total.repeat_interleave(counts, 0) * (boxes[:, 2:4] - boxes[:, :2])[:, None]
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
        table = np.concatenate(found)
        table = table[sampler.choose(table[:, 3])]
        places = Places.of(table[:, 0], table[:, 1:3])
        return ClassProxy(table[:, 3], background + 1, sampler.balance, places)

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
