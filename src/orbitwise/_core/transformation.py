"""The one type that users extend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, TypeVar, cast, overload

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.errors import Error, whole_number
from orbitwise._core.form import (
    Form,
    Shape,
    full_scale,
    in_unit_range,
    to_bytes,
    to_float,
    widest_float,
)
from orbitwise._core.randomness import content_keys, uniforms
from orbitwise._core.targets import Relabelling, Targets
from orbitwise._core.targets.kinds import move_given
from orbitwise._core.targets.motion import AffineMotion, InverseWarp, ListedMotion, Motion

Items = TypeVar("Items")
Kind = TypeVar("Kind", bound=Targets)

_Draw = tuple["Transformation", Tensor, Shape, int | None]
"""The family, its parameters, an item's shape, and the number of items if they were a batch."""

_WHITE_16 = 65535
_MOST_BANDS = 16


class Transformation(ABC):
    """A family of maps that contains the identity. One parameter row picks one map.

    A subclass defines :meth:`apply`, and either :meth:`grid` (a finite family) or :meth:`draw`.

    >>> class Dim(Transformation):
    ...     def draw(self, uniform, shape):
    ...         return 1 - uniform / 2
    ...
    ...     def apply(self, x, params):
    ...         return x * params.to(x).view(-1, 1, 1, 1)
    >>> Dim()(torch.ones(8, 3, 4, 4), seed=0).shape
    torch.Size([8, 3, 4, 4])
    """

    is_group: bool = False
    """The grid is closed under composition and inverses. Only this makes averaging exact."""
    is_isometry: bool = False
    """Every map preserves Euclidean distances."""
    keeps_range: bool = False
    """Values in [0, 1] stay there, so views of 8-bit data may be rounded to 8 bits."""
    kind: str | None = None
    """``"image"`` or ``"signal"``; ``None`` for both."""
    randoms: int = 1
    """Uniform numbers that :meth:`draw` needs for one row."""

    _spec: str | None = None
    _step: object = None  # the one step of the grammar that built it, if any did
    _takes_bytes: bool = False  # apply() is exact on uint8, which saves two conversions
    _takes_views: bool = False  # apply() wants N×V×…, not view 0
    _is_cyclic: bool = False  # it rolls a signal round, so the FFT finds the best shift
    _degrees: float = 0  # how far it may turn an image, either way
    _relabelling: Relabelling | None = None  # what its second map does to the labels

    @property
    def spec(self) -> str:
        """The name that results show."""
        return self._spec or type(self).__name__

    @abstractmethod
    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        """Map each item of the float batch ``x`` by its own float64 row. Never changes ``x``."""

    def grid(self, shape: Shape) -> Tensor | None:
        """All parameter rows for items of this shape, identity first; ``None`` if endless."""
        return None

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        """Turn N×``randoms`` numbers in [0, 1) into N parameter rows."""
        grid = self.grid(shape)
        if grid is None:
            raise Error(f"{self.spec} defines neither grid() nor draw(). Define one of them.")
        return grid[(uniform[:, 0] * len(grid)).long()]

    def obstacle(self, form: Form) -> str | None:
        """Why this cannot act on such data, or ``None`` if it can."""
        if self.kind not in (None, form.kind):
            return f"needs {self.kind}s, and the items are {form.kind}s"
        return None

    @overload
    def __call__(self, x: Items, *, seed: int | None = None) -> Items: ...

    @overload
    def __call__(
        self,
        x: Items,
        *,
        seed: int | None = None,
        y: Any = None,
        mask: Any = None,
        boxes: Any = None,
        keypoints: Any = None,
    ) -> tuple[Any, ...]: ...

    def __call__(
        self,
        x: Any,
        *,
        seed: int | None = None,
        y: Any = None,
        mask: Any = None,
        boxes: Any = None,
        keypoints: Any = None,
    ) -> Any:
        """Transform an item or a batch, with a draw of its own for each item.

        Takes tensors, arrays and Pillow images, and returns the same type. Pixels are 8 or 16
        bits, or floats up to 1 or 255. With ``seed``, an item's draw depends only on the seed and
        the item. Without, it comes from torch's generator, which a ``DataLoader`` seeds anew in
        each worker.

        Given any of ``y``, ``mask``, ``boxes`` and ``keypoints``, it returns the items and then
        those targets in that order, all after the same draw. ``boxes`` holds a K×5 table for each
        item: x1, y1, x2, y2 and the class. ``keypoints`` holds K×2 points in pixels for each item,
        K×3 with their visibility, or M×K×3 for several objects.
        """
        named = {"y": y, "mask": mask, "boxes": boxes, "keypoints": keypoints}
        given = {keyword: targets for keyword, targets in named.items() if targets is not None}
        draws: list[_Draw] = []
        if not given:
            refuse_relabelling(self, "a call without them", "Pass y=, mask=, boxes= or keypoints=.")
            return self._of_any_type(x, seed, draws)
        items = self._of_any_type(x, seed, draws)
        if draws:
            bound, params, shape, count = draws[0]
            changes = [stage._relabelling for stage, _ in bound._stages(params, shape)]
            has_signs = any(change and change.negates != () for change in changes)
            changing = {k: v for k, v in given.items() if k != "y" or self._needs_labels}
            follow = partial(move, bound, params=params, shape=shape)
            given |= move_given(changing, follow, count, shape, has_signs=has_signs)
        return items, *given.values()

    def _of_any_type(self, x: Items, seed: int | None, draws: list[_Draw]) -> Items:
        if isinstance(x, Tensor):
            return cast(Items, self._transform(x, seed, draws))
        if isinstance(x, np.ndarray):
            if x.dtype.kind not in "biuf":
                raise _wrong_type(self, x.dtype)
            native = x.astype(x.dtype.newbyteorder("="), order="C")
            result = self._transform(torch.from_numpy(native), seed, draws).numpy()
            is_same = result.dtype == native.dtype
            return cast(Items, result.astype(x.dtype, copy=False) if is_same else result)
        from PIL import Image

        if isinstance(x, Image.Image):
            pixels = _pixels_of(x)
            planes = np.atleast_3d(pixels).transpose(2, 0, 1)
            planes = self._of_any_type(planes, seed, draws).transpose(1, 2, 0)
            if pixels.ndim == 3 and planes.dtype.kind == "f":  # Pillow has no colour in floats
                planes = to_bytes(torch.from_numpy(planes)).numpy()
            image = Image.fromarray(planes.reshape(pixels.shape))
            is_widened = x.mode == "I" and image.mode != "F"
            return cast(Items, image.convert("I") if is_widened else image)
        raise Error(f"{self.spec} takes a tensor, an array or a Pillow image, not {type(x)}.")

    def __repr__(self) -> str:
        return f"Transformation({self.spec!r})"

    def _count(self, shape: Shape) -> int | None:
        """The grid's length. Families that may be vast work it out without listing."""
        grid = self.grid(shape)
        return None if grid is None else len(grid)

    def _apply_row(self, x: Tensor, row: Sequence[float]) -> Tensor:
        """One map for the whole batch. Plain numbers keep it traceable by ``torch.export``."""
        return self.apply(x, torch.tensor(row, dtype=torch.float64).expand(x.shape[0], -1))

    def _fill(self, out: Tensor, x: Tensor, parameters: Iterable[Tensor]) -> bool:
        """Write many views of each item at once, if this family has work to share among them."""
        return False

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor] | None:
        """Where each item's pixels go; None if that is not known.

        Each entry is N×3×3 in float64, and takes (x, y, 1) before a move to the same after it,
        where pixel i spans i to i + 1. They apply in turn, and each loses what leaves the frame.
        A step that moves nothing has no entries. A signal is an image of one row, and wraps.
        """
        return None

    def _sources(self, params: Tensor, shape: Shape) -> Tensor | None:
        """For a step without ``_moves``: what ``ListedMotion`` takes, if that can be found."""
        return None

    def _stages(self, params: Tensor, shape: Shape) -> list[tuple[Transformation, Tensor]]:
        """The single steps that ``apply`` goes through, each with its own parameters."""
        return [(self, params)]

    @property
    def _needs_labels(self) -> bool:
        """Whether any of its steps carries a relabelling."""
        return self._relabelling is not None

    def _bind(self, form: Form) -> Transformation:
        """This family for data of the given form; few families depend on it."""
        return self

    def _batch_axes(self, x: Tensor) -> int:
        """How many axes ``x`` has once it is a batch."""
        is_signal = self.kind == "signal" or (self.kind is None and x.ndim < 3)
        return (3 if is_signal else 4) + self._takes_views

    def _transform(self, x: Tensor, seed: int | None, draws: list[_Draw]) -> Tensor:
        """It adds what it drew to ``draws``."""
        axes = self._batch_axes(x)
        if not axes - 2 <= x.ndim <= axes or (self._takes_views and x.ndim < axes - 1):
            raise Error(
                f"{self.spec} cannot read shape {tuple(x.shape)}. Pass images as C×H×W or "
                "N×C×H×W, and signals as C×L or N×C×L."
            )
        if not (x.is_floating_point() or x.dtype in (torch.uint8, torch.uint16)):
            raise _wrong_type(self, x.dtype)
        are_images = axes >= 4 + self._takes_views
        if are_images and _looks_channels_last(x):
            return self._transform(x.movedim(-1, -3), seed, draws).movedim(-3, -1)

        stored = batch = x[(None,) * (axes - x.ndim)]
        may_be_signals = self.kind is None and x.ndim == 3 and _looks_like_signals(x)
        white = full_scale(x) if x.is_floating_point() and are_images and not may_be_signals else 1
        if x.dtype == torch.uint16:
            batch = stored.float() / _WHITE_16
        elif white != 1:  # wide, so that a value that only moves comes back as it was
            batch = stored.to(widest_float(x)) / white
            stored = to_bytes(batch.detach())  # and its draw is that of the same image in 8 bits
        views = batch.shape[1] if self._takes_views else 0
        shape = tuple(batch.shape[1 + self._takes_views :])
        bound = require_applicable(self, Form(shape, views, in_unit_range(batch), compared=False))
        if not len(batch):
            return x.clone()
        params = bound.draw(_uniforms(stored, seed, bound.randoms), shape)
        draws.append((bound, params, shape, len(batch) if x.ndim == axes else None))
        result = render(bound, batch, params)
        if x.dtype == torch.uint16 and bound.keeps_range:
            result = (result * _WHITE_16).round().clamp(0, _WHITE_16).to(x.dtype)
        elif white != 1:
            result = (result * white).to(x.dtype)
        return result[(0,) * (axes - x.ndim)]


def require_applicable(transformation: Transformation, form: Form) -> Transformation:
    """The transformation, ready for data of this form; or an error that says why not."""
    if obstacle := transformation.obstacle(form):
        raise Error(f"{transformation.spec} {obstacle}. Choose another transformation.")
    return transformation._bind(form)


def render(transformation: Transformation, x: Tensor, params: Tensor) -> Tensor:
    """``apply`` for stored data: a view of 8-bit data is the rounded 8-bit result.

    Maps that may leave [0, 1] return floats instead, since rounding would clip them.
    """
    if x.dtype != torch.uint8 or transformation._takes_bytes:
        result = transformation.apply(x, params)
    elif transformation.keeps_range:
        result = to_bytes(transformation.apply(to_float(x), params))
    else:
        result = transformation.apply(to_float(x), params)
    expected = (x[:, 0] if transformation._takes_views else x).shape
    if result.shape != expected:
        raise Error(
            f"{transformation.spec} turned items of shape {tuple(expected[1:])} into "
            f"{tuple(result.shape[1:])}. A transformation must keep the shape: resize back."
        )
    return result


def move(
    step: Transformation, targets: Kind, params: Tensor, shape: Shape, *, relabel: bool = True
) -> Kind:
    """The targets of items of this shape, once ``step`` has changed the items by ``params``."""
    if not len(params):
        return targets
    if relabel and step._needs_labels:
        for stage, rows in step._stages(params, shape):
            if stage._relabelling is not None:
                targets = targets.relabelled(stage._relabelling, rows[:, 0] != 0)
    for motion in _motions(step, params, shape) if targets.has_places else ():
        targets = targets.moved(motion)
    return targets


def _motions(step: Transformation, params: Tensor, shape: Shape) -> list[Motion]:
    moves = step._moves(params, shape)
    if moves is not None:
        return [AffineMotion(moves, shape)] if moves else []
    stages = step._stages(params, shape)
    if stages[0][0] is not step:
        return [motion for stage, rows in stages for motion in _motions(stage, rows, shape)]
    sources = step._sources(params, shape)
    if sources is None:
        raise Error(
            f"The targets cannot follow {step.spec}: it does not say where it moves pixels. "
            "Use a spec, or a torchvision v2 or albumentations pipeline. If it only changes "
            "values, say so with wrap(function, keeps_places=True)."
        )
    return [ListedMotion(sources)]


def inverse_warp(step: Transformation, params: Tensor, shape: Shape, size: Shape) -> InverseWarp:
    """For maps of this size, of the views that ``params`` made of items of this shape."""
    if (moves := step._moves(params, shape)) is None:
        raise Error(f"Maps cannot be moved back after {step.spec}. Use a spec in its place.")
    return InverseWarp(moves, shape, size)


def refuse_relabelling(step: Transformation, caller: str, way_out: str = "") -> None:
    """For whatever has no labels to change."""
    if step._needs_labels:
        raise Error(
            f"{step.spec} changes the labels along with the items, and {caller} cannot. "
            f"{way_out or 'Leave out the step with relabel=.'}"
        )


def _uniforms(batch: Tensor, seed: int | None, count: int) -> Tensor:
    if seed is None:
        return torch.rand(len(batch), count, dtype=torch.float64)
    stored = batch.detach().cpu().contiguous().flatten(1).view(torch.uint8)
    keys = content_keys(stored.numpy())
    return torch.from_numpy(uniforms(keys, whole_number("seed", seed, least=0), 0, count))


def _looks_channels_last(x: Tensor) -> bool:
    if x.ndim < 3 or min(x.shape[-3:-1]) <= 4:
        return False
    height, width, last = x.shape[-3:]
    return last in (1, 3, 4) or height == width != last or last <= _MOST_BANDS < min(height, width)


def _looks_like_signals(x: Tensor) -> bool:
    channels, length = x.shape[-2:]
    return channels == 1 or (channels <= _MOST_BANDS and length >= 6 * channels)


def _wrong_type(transformation: Transformation, dtype: object) -> Error:
    return Error(
        f"{transformation.spec} takes uint8, uint16 or float values, not {dtype}. Convert them."
    )


def _pixels_of(image: Any) -> np.ndarray:
    if image.mode != "I":
        is_kept = image.mode in ("L", "RGB", "F") or image.mode.startswith("I;16")
        return np.array(image if is_kept else image.convert("RGB"))
    pixels = np.array(image)  # how Pillow opens some 16-bit files
    if pixels.min() < 0 or pixels.max() > _WHITE_16:
        raise Error("This Pillow image of mode I does not fit 16 bits. Pass a float tensor.")
    return pixels.astype(np.uint16)
