"""The one type that users extend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.errors import Error, whole_number
from orbitwise._core.form import Form, Shape, in_unit_range, to_bytes, to_float
from orbitwise._core.randomness import content_keys, uniforms

Items = TypeVar("Items")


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

    def __call__(self, x: Items, *, seed: int | None = None) -> Items:
        """Transform an item or a batch, with a draw of its own for each item.

        Takes tensors, arrays and Pillow images, and returns the same type. With ``seed``, an
        item's draw depends only on the seed and the item. Without, it comes from torch's
        generator, which a ``DataLoader`` seeds anew in each worker.
        """
        if isinstance(x, Tensor):
            return cast(Items, self._transform(x, seed))
        if isinstance(x, np.ndarray):
            return cast(Items, self._transform(torch.from_numpy(x.copy()), seed).numpy())
        from PIL import Image

        if isinstance(x, Image.Image):
            pixels: Any = np.array(x if x.mode in ("L", "RGB", "F") else _as_rgb(x))
            planes = self(np.atleast_3d(pixels).transpose(2, 0, 1), seed=seed).transpose(1, 2, 0)
            return cast(Items, Image.fromarray(planes.reshape(pixels.shape)))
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

    def _bind(self, form: Form) -> Transformation:
        """This family for data of the given form; only pre-rendered views depend on it."""
        return self

    def _batch_axes(self, x: Tensor) -> int:
        """How many axes ``x`` has once it is a batch."""
        is_signal = self.kind == "signal" or (self.kind is None and x.ndim < 3)
        return (3 if is_signal else 4) + self._takes_views

    def _transform(self, x: Tensor, seed: int | None) -> Tensor:
        axes = self._batch_axes(x)
        if not axes - 2 <= x.ndim <= axes or (self._takes_views and x.ndim < axes - 1):
            raise Error(
                f"{self.spec} cannot read shape {tuple(x.shape)}. Pass images as C×H×W or "
                "N×C×H×W, and signals as C×L or N×C×L."
            )
        if not (x.is_floating_point() or x.dtype == torch.uint8):
            raise Error(f"{self.spec} takes uint8 or float values, not {x.dtype}. Convert them.")
        if axes >= 4 + self._takes_views and _looks_channels_last(x):
            return self._transform(x.movedim(-1, -3), seed).movedim(-3, -1)

        batch = x[(None,) * (axes - x.ndim)]
        views = batch.shape[1] if self._takes_views else 0
        form = Form(tuple(batch.shape[1 + self._takes_views :]), views, in_unit_range(batch))
        bound = require_applicable(self, form)
        if not len(batch):
            return x.clone()
        if seed is None:
            uniform = torch.rand(len(batch), bound.randoms, dtype=torch.float64)
        else:
            stored = batch.detach().cpu().contiguous().flatten(1).view(torch.uint8)
            seed = whole_number("seed", seed, least=0)
            keys = content_keys(stored.numpy())
            uniform = torch.from_numpy(uniforms(keys, seed, 0, bound.randoms))
        result = render(bound, batch, bound.draw(uniform, form.shape))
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


def _looks_channels_last(x: Tensor) -> bool:
    return x.ndim >= 3 and x.shape[-1] in (1, 3, 4) and min(x.shape[-3:-1]) > 4


def _as_rgb(image: Any) -> Any:
    if image.mode.startswith("I"):
        raise Error(f"A Pillow image of mode {image.mode} would be clipped. Pass a float tensor.")
    return image.convert("RGB")
