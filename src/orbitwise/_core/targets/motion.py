"""Where a batch's pixels went, and with them its masks, boxes and points.

Coordinates are in pixels, x to the right and y downwards, and pixel i spans i to i + 1.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from orbitwise._core.form import Shape

LEAST_VISIBLE = 0.2
"""A box is dropped once less than this share of it (or of the frame, if that is less) is left."""

_SLACK = 1e-6  # pixels


def frame_of(shape: Shape) -> tuple[int, int]:
    """Height and width. A signal is an image of one row."""
    return (shape[-2] if len(shape) == 3 else 1), shape[-1]


def affine(*entries: Tensor | float) -> Tensor:
    """N×3×3 from (a, b, tx, c, d, ty), which takes (x, y) to (ax + by + tx, cx + dy + ty)."""
    count = next(len(entry) for entry in entries if isinstance(entry, Tensor))
    matrix = np.empty((count, 9))
    for place, entry in enumerate((*entries, 0, 0, 1)):
        matrix[:, place] = entry.cpu().numpy() if isinstance(entry, Tensor) else entry
    return torch.from_numpy(matrix).view(count, 3, 3)


def about_centre(a: Tensor, b: Tensor, c: Tensor, d: Tensor, shape: Shape) -> Tensor:
    height, width = frame_of(shape)
    x, y = width / 2, height / 2
    return affine(a, b, x - a * x - b * y, c, d, y - c * x - d * y)


def only_where(chosen: Tensor, move: Tensor) -> Tensor:
    """The move for the chosen items; the others stay."""
    return torch.where(chosen.cpu()[:, None, None], move, torch.eye(3, dtype=move.dtype))


def follow(moves: Sequence[Tensor], shape: Shape, size: Shape) -> tuple[Tensor, Tensor, Tensor]:
    """Where the moves take the centres of a grid of ``size`` cells that spans the frame.

    Returns x and y in those cells, and whether the point stayed in the frame up to the last
    move. All three broadcast to N×``size``. A signal has no border: it wraps.
    """
    (height, width), (rows, columns) = frame_of(shape), size
    across, down = torch.arange(columns) + 0.5, torch.arange(rows)[:, None] + 0.5
    corners = torch.tensor([[0, 0, columns, columns], [0, rows, 0, rows], [1] * 4]).double()
    cells = torch.tensor([columns / width, rows / height, 1], dtype=torch.float64)
    limits = torch.tensor([[columns], [rows]])
    wraps, stayed = len(shape) < 3, torch.ones(1, 1, 1, dtype=torch.bool)

    def linear(row: Tensor) -> Tensor:
        a, b, offset = row.float()[:, :, None, None].unbind(1)
        if not b.any():  # flips, shifts and zooms need a line of values, not a plane
            return a * across + offset
        return a * across + (b * down + offset) if a.any() else b * down + offset

    def place(total: Tensor) -> tuple[Tensor, Tensor]:
        x, y = linear(total[:, 0]), linear(total[:, 1])
        if not total[:, 2, :2].any():
            return x, y
        depth = linear(total[:, 2]).clamp(min=_SLACK)  # a change of perspective
        return x / depth, y / depth

    total = torch.eye(3, dtype=torch.float64)[None]
    for move in moves:
        reached, depth = (total @ corners).split([2, 1], 1)
        if not wraps and ((reached < -_SLACK) | (reached > limits * depth + _SLACK)).any():
            x, y = place(total)
            stayed = stayed & ((x >= 0) & (x < columns)) & ((y >= 0) & (y < rows))
        total = (cells[:, None] * move / cells) @ total
    x, y = place(total)
    return (x % columns if wraps else x), y, stayed


class Motion(ABC):
    """What one step did to each item of a batch."""

    @abstractmethod
    def maps(self, values: Tensor, fill: int) -> Tensor:
        """N×H×W values, moved and never blended, with ``fill`` from beyond the border."""

    @abstractmethod
    def _outlines(self, corners: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For B×4 boxes of the items ``owners``: the box round what is left, and its share."""

    @abstractmethod
    def points(self, places: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For P×2 points of the items ``owners``: where they went, and if they are still seen."""

    def boxes(self, boxes: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Each item's boxes, less those of which too little is left. Further columns stay."""
        counts = [len(each) for each in boxes]
        if not any(counts):
            return tuple(boxes)
        joined = torch.cat(tuple(boxes))
        rows = joined.detach().cpu().double().numpy().copy()
        owners = np.repeat(np.arange(len(counts)), counts)
        rows[:, :4], share = self._outlines(rows[:, :4], owners)
        is_sliver = (share < 1 - _SLACK) & ((rows[:, 2:4] - rows[:, :2]).min(1) < 1 - _SLACK)
        kept = (share >= LEAST_VISIBLE - _SLACK) & ~is_sliver
        left = np.bincount(owners[kept], minlength=len(counts))
        return tuple(torch.from_numpy(rows[kept]).to(joined).split(left.tolist()))


@dataclass(frozen=True, eq=False)
class AffineMotion(Motion):
    moves: Sequence[Tensor]
    """As ``Transformation._moves`` gives them."""
    shape: Shape

    def maps(self, values: Tensor, fill: int) -> Tensor:
        count, rows, columns = values.shape
        undone = [torch.linalg.inv(move) for move in reversed(self.moves)]
        x, y, stayed = follow(undone, self.shape, (rows, columns))
        # A rim of fill, which takes all that lies beyond it, saves testing each pixel.
        column, row = x.add_(1).clamp_(0, columns + 1).int(), y.add_(1).clamp_(0, rows + 1).int()
        plane = (rows + 2) * (columns + 2)
        starts = torch.arange(count, dtype=torch.int32 if count * plane < 2**31 else torch.int64)
        index = (row.mul_(columns + 2) + starts[:, None, None] * plane) + column
        if stayed.numel() > 1:
            index = index * stayed
        padded = functional.pad(values, (1, 1, 1, 1), value=fill).flatten()
        chosen = index.expand(values.shape).flatten().to(values.device)
        return padded.index_select(0, chosen).view(values.shape)

    def points(self, places: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sides, stayed = np.array(frame_of(self.shape)[::-1]), np.ones(len(places), bool)
        for move in self.moves:
            places = _projected(places[:, None], move.numpy()[owners])[0][:, 0]
            stayed &= ((places > -_SLACK) & (places < sides + _SLACK)).all(1)
        return places, stayed

    def _outlines(self, corners: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The box moves as a polygon, so that it is loosened once, and only round what is seen."""
        height, width = frame_of(self.shape)
        points = corners[:, [[0, 1], [2, 1], [2, 3], [0, 3]]]
        whole = _area(points)
        for move in self.moves:
            matrix = move.numpy()[owners]
            points, depth = _projected(points, matrix)
            whole = whole * np.abs(np.linalg.det(matrix)) / depth.mean((1, 2)) ** 3
            for axis, side in enumerate((width, height)):
                points = _cut(points, points[..., axis])
                points = _cut(points, side - points[..., axis])
        outline = np.hstack((points.min(1), points.max(1))).clip(0, [width, height] * 2)
        return outline, _area(points) / whole.clip(np.finfo(float).tiny, height * width)


@dataclass(frozen=True, eq=False)
class ListedMotion(Motion):
    """Any motion at all, known only to the pixel."""

    sources: Tensor
    """N×H×W: the number of the pixel that each comes from, row by row; −1 for none."""

    def maps(self, values: Tensor, fill: int) -> Tensor:
        padded = functional.pad(values.flatten(1), (1, 0), value=fill)
        return padded.gather(1, self.sources.flatten(1).to(values.device) + 1).view(values.shape)

    def points(self, places: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A shrinking skips pixels, so each point is followed with its neighbours if need be."""
        found = np.full(places.shape, np.nan)
        for reach in (0, 1, 2):
            lost = np.flatnonzero(np.isnan(found[:, 0]))
            pixels = np.floor(places[lost])
            boxes, shares = self._outlines(np.c_[pixels - reach, pixels + reach + 1], owners[lost])
            seen = shares > 0.5 * bool(reach)
            found[lost[seen]] = (boxes[seen, :2] + boxes[seen, 2:]) / 2
        return np.nan_to_num(found, nan=-1), ~np.isnan(found[:, 0])

    def _outlines(self, corners: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, height, width = self.sources.shape
        rows, columns = np.divmod(self.sources.numpy(), width)
        # Each box takes the pixels whose centres it holds, and at least one.
        first = np.round(corners[:, :2]).clip(0, [width - 1, height - 1])
        last = np.maximum(np.round(corners[:, 2:]), first + 1)
        outlines, shares = np.zeros_like(corners), np.zeros(len(corners))
        for box, (item, (x1, y1), (x2, y2)) in enumerate(zip(owners, first, last, strict=True)):
            x, y = columns[item], rows[item]
            seen = (x >= x1) & (x < x2) & (y >= y1) & (y < y2)
            if seen.any():
                down, across = seen.nonzero()
                outlines[box] = across.min(), down.min(), across.max() + 1, down.max() + 1
                span = (np.ptp(x[seen]) + 1) * (np.ptp(y[seen]) + 1)
                shares[box] = max(span / ((x2 - x1) * (y2 - y1)), seen.mean())
        return outlines, shares


class InverseWarp:
    """Moves a model's maps of this ``size`` from the views back onto items of this ``shape``."""

    def __init__(self, moves: Sequence[Tensor], shape: Shape, size: Shape) -> None:
        rows, columns = size
        x, y, stayed = follow(moves, shape, size)
        x, y, stayed = torch.broadcast_tensors(x, y, stayed)
        self.seen = stayed & (x >= 0) & (x <= columns) & (y >= 0) & (y <= rows)
        """items×rows×columns: whether the view shows that place at all."""
        self._places = torch.stack((2 * x / columns - 1, 2 * y / rows - 1), -1)
        is_whole = all(bool(((axis % 1 - 0.5).abs() < 1e-3).all()) for axis in (x, y))
        self._mode = "nearest" if is_whole else "bilinear"  # so that a flip rounds nothing

    def __call__(self, maps: Tensor) -> Tensor:
        """Of N×C×rows×columns."""
        exact = maps.to(torch.promote_types(maps.dtype, torch.float32))
        places = self._places.to(exact).expand(maps.shape[0], -1, -1, -1)
        return functional.grid_sample(exact, places, self._mode, "border", False).to(maps.dtype)


def _projected(points: np.ndarray, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """B×V×2 points after B×3×3 moves, and their depth, which is 1 except in perspective."""
    moved = points @ matrix[:, :, :2].transpose(0, 2, 1) + matrix[:, None, :, 2]
    depth = moved[..., 2:].clip(min=_SLACK)
    return moved[..., :2] / depth, depth


def _area(points: np.ndarray) -> np.ndarray:
    x, y = (points - points[:, :1]).transpose(2, 0, 1)
    return np.abs((x[:, :-1] * y[:, 1:] - x[:, 1:] * y[:, :-1]).sum(1)) / 2


def _cut(points: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Convex polygons, B×V×2, cut to where ``depth`` is positive (Sutherland and Hodgman 1974).

    One with fewer corners than the others repeats its first, so a lost one is a single point.
    """
    inside = depth >= -_SLACK
    if inside.all():
        return points
    count, corners = depth.shape
    following = (np.arange(corners) + 1) % corners
    crosses = inside != inside[:, following]
    along = depth / np.where(crosses, depth - depth[:, following], 1)
    met = points + along.clip(0, 1)[..., None] * (points[:, following] - points)
    offered = np.stack((points, met), axis=2).reshape(count, -1, 2)
    taken = np.stack((inside, crosses), axis=2).reshape(count, -1)
    lengths = taken.sum(1, keepdims=True)
    order = np.argsort(~taken, axis=1, kind="stable")[:, : max(lengths.max(), 1)]
    order = np.where(np.arange(order.shape[1]) < lengths, order, order[:, :1])
    return offered[np.arange(count)[:, None], order]
