"""Users' own transformations: matrix groups, permutation groups and any callable."""

import copy
import inspect
import math
import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orbitwise._core.errors import Error, is_out_of_memory, one_of
from orbitwise._core.form import Form, Shape, to_bytes, to_float
from orbitwise._core.seeding import seeded
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._discrete import ListedGroup
from orbitwise.transforms._products import MAX_GROUP_ORDER, Probe, first_distinct, too_large

_MAX_TABLE_VALUES = 2**27
_STANDARDISERS = ("Normalize", "Denormalize")
_PIPELINES = ("Compose", "ReplayCompose", "Sequential")
_TRIAL_DRAWS = 8


def permutation_group(generators: Any, *, name: str = "permutations") -> Transformation:
    """The group that some permutations of an item's values generate.

    Values are numbered channels first. Under the permutation ``p``, value ``i`` of the result
    is value ``p[i]`` of the item.

    >>> len(permutation_group([[1, 2, 0]]).grid((1, 3)))
    3
    """
    table = _stack(generators, 1, name)
    size = table.shape[1]
    if not (table.sort(dim=1).values == torch.arange(size)).all():
        raise Error(f"{name}: each permutation must hold every index from 0 to {size - 1} once.")
    item = Probe((size,))
    elements = _close(
        torch.arange(size),
        table.long(),
        multiply=lambda known, generator: known[:, generator],
        sign=lambda found: item.signatures(item.item[0][found]),
        name=name,
    )
    return _Permutations(elements, name)


def matrix_group(generators: Any, *, name: str = "matrices") -> Transformation:
    """The finite group that some D×D matrices generate, acting on items of D values.

    >>> len(matrix_group([[[0, -1], [1, 0]]]).grid((1, 2)))
    4
    """
    table = _stack(generators, 2, name)
    size = table.shape[1]
    if table.shape[2] != size:
        raise Error(f"{name}: matrices must be square, not {size}×{table.shape[2]}.")
    if not (torch.linalg.slogdet(table).logabsdet.abs() < 1e-2).all():
        raise Error(
            f"{name}: a matrix of a finite group has determinant ±1, and one of these has not. "
            "For other maps, subclass Transformation or use wrap()."
        )
    item = Probe((size,))
    elements = _close(
        torch.eye(size, dtype=torch.float64),
        table,
        multiply=lambda known, generator: generator @ known,
        sign=lambda found: item.signatures(found @ item.item[0]),
        name=name,
    )
    return _Matrices(elements, name)


def wrap(
    function: Callable[..., Any], *, name: str | None = None, takes: str = "auto"
) -> Transformation:
    """A random augmentation from any library, called once per item with a seed of its own.

    ``takes`` says what it is called with: ``"tensor"`` (C×H×W floats in [0, 1], as torchvision
    takes), ``"batch"`` (1×C×H×W, kornia), ``"albumentations"`` (``image=`` H×W×C), ``"numpy"``
    (H×W×C floats) or ``"pil"``. ``"auto"`` knows those three libraries, and else gives a tensor.

    Analyses and training set views beside plain items, so they leave out a pipeline's
    ``Normalize``. A direct call keeps it.
    """
    if not callable(function):
        raise Error(f"wrap() takes a callable, not {function!r}.")
    if one_of("takes", takes, ("auto", *_CALLS)) == "auto":
        libraries = {cls.__module__.partition(".")[0] for cls in type(function).__mro__}
        known = {"albumentations": "albumentations", "kornia": "batch"}
        takes = next((known[library] for library in known if library in libraries), "tensor")
    default_name = getattr(function, "__name__", type(function).__name__)
    return _Wrapped(function, takes, name or default_name)


def _stack(generators: Any, axes: int, name: str) -> Tensor:
    try:
        table = torch.from_numpy(np.array([np.asarray(g) for g in generators], np.float64))
    except (TypeError, ValueError):
        raise Error(f"{name}: the generators must be arrays of numbers, of one size.") from None
    table = table[None] if table.ndim == axes else table
    if table.ndim != axes + 1 or not table.numel() or not table.isfinite().all():
        raise Error(f"{name}: give a list of finite {axes}-D arrays, not {tuple(table.shape)}.")
    return table


def _close(
    identity: Tensor,
    generators: Tensor,
    *,
    multiply: Callable[[Tensor, Tensor], Tensor],
    sign: Callable[[Tensor], Tensor],
    name: str,
) -> Tensor:
    """Every product of the generators, identity first."""
    elements, steps = identity[None], list(generators)
    signatures = sign(elements)
    while True:
        before = len(elements)
        for step in steps:
            products = multiply(elements, step)
            signatures = torch.cat((signatures, sign(products)))
            if not signatures.abs().max() < 1e9:
                raise too_large(name)
            kept = first_distinct(signatures)
            elements, signatures = torch.cat((elements, products))[kept], signatures[kept]
            if len(elements) > MAX_GROUP_ORDER or elements.numel() > _MAX_TABLE_VALUES:
                raise too_large(name)
        if len(elements) == before:
            return elements
        # The newest element is a long word: with it, a cycle of n takes log n rounds, not n.
        steps = [*generators, elements[-1]]


class _TableGroup(ListedGroup):
    def __init__(self, elements: Tensor, name: str) -> None:
        self.elements, self.order, self._spec = elements, len(elements), name

    def obstacle(self, form: Form) -> str | None:
        mine, theirs = self.elements.shape[1], math.prod(form.shape)
        return None if mine == theirs else f"acts on {mine} values, and an item has {theirs}"

    def _transform(self, x: Tensor, seed: int | None) -> Tensor:
        is_item = x.numel() == self.elements.shape[1]
        flat = x.reshape(1, 1, -1) if is_item else x.reshape(len(x), 1, -1)
        return super()._transform(flat, seed).reshape(x.shape)

    def _batch_axes(self, x: Tensor) -> int:
        return max(x.ndim, 3) + (x.ndim == 3 and x[0].numel() != self.elements.shape[1])


class _Permutations(_TableGroup):
    def act(self, x: Tensor, element: int) -> Tensor:
        return x.flatten(1)[:, self.elements[element].to(x.device)].reshape(x.shape)


class _Matrices(_TableGroup):
    keeps_range = _takes_bytes = False

    def __init__(self, elements: Tensor, name: str) -> None:
        super().__init__(elements, name)
        # Orthogonal only to float32 precision is not enough: the one-sided distance would be off.
        self.is_isometry = bool((elements @ elements.mT - elements[0]).abs().max() < 1e-11)

    def act(self, x: Tensor, element: int) -> Tensor:
        return (x.flatten(1) @ self.elements[element].to(x).T).reshape(x.shape)


class _Wrapped(Transformation):
    """The parameter is the seed of one call."""

    def __init__(self, function: Callable[..., Any], takes: str, name: str) -> None:
        # albumentations keeps generators inside its objects, and those are the user's.
        self.function = copy.deepcopy(function) if takes == "albumentations" else function
        self.takes, self._spec = takes, name
        self.kind = None if takes in ("tensor", "batch") else "image"
        self._comparable: dict[Form, Callable[..., Any]] = {}

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return (uniform * 2**32).floor()

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        results = []
        with _restoring_generators(), torch.no_grad():
            for item, seed in zip(x, params[:, 0].long().tolist(), strict=True):
                self._seed(seed)
                results.append(self._call(item.to("cpu", torch.float32, copy=True)))
                if results[-1].shape != item.shape:
                    raise Error(
                        f"{self.spec} turned an item of shape {tuple(item.shape)} into "
                        f"{tuple(results[-1].shape)}. It must keep the shape: resize back."
                    )
        return torch.stack(results).to(x)

    def _bind(self, form: Form) -> Transformation:
        if not form.compared:
            return self
        bound = copy.copy(self)
        if form in self._comparable:
            bound.function = self._comparable[form]
            return bound
        bound.function = _without_standardising(self.function)
        if form.kind == "image" and form.unit_range and bound._rescales(form.shape):
            raise Error(
                f"{self.spec} standardises or rescales the images, so its views cannot be compared "
                "with the items themselves. Leave out Normalize, and return values from 0 to 1."
            )
        if bound.function is not self.function:
            warnings.warn(
                f"{self.spec} is used without its Normalize, which the plain items do not get.",
                stacklevel=2,
            )
        self._comparable[form] = bound.function
        return bound

    def _rescales(self, shape: Shape) -> bool:
        """Whether nearly every draw takes black well below 0, or white to about 255."""
        trial = torch.zeros(_TRIAL_DRAWS, *shape)
        trial[..., ::4, ::4] = 1
        views = self.apply(trial, torch.arange(_TRIAL_DRAWS).double()[:, None]).flatten(1)
        is_shifted = views.median(1).values < -0.2
        is_stretched = (views.amin(1) >= 0) & (views.amax(1) > 8)
        return int(((is_shifted | is_stretched) & views.isfinite().all(1)).sum()) >= len(views) - 1

    def _seed(self, seed: int) -> None:
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        share = getattr(self.function, "set_random_state", None)
        if self.takes == "albumentations" and share is not None:
            # Its set_random_seed starts every step alike, so that all draw the same numbers.
            share(np.random.default_rng(seed), random.Random(seed))
        elif inspect.ismethod(reseed := getattr(self.function, "set_random_seed", None)):
            reseed(seed)

    def _call(self, item: Tensor) -> Tensor:
        try:
            return to_float(torch.as_tensor(_CALLS[self.takes](self.function, item)))
        except Exception as error:
            if is_out_of_memory(error):
                raise
            raise Error(
                f"{self.spec} failed on a {self.takes} item of shape {tuple(item.shape)}: {error}. "
                "Set wrap(takes=...) to what it expects."
            ) from error


def _without_standardising(pipeline: Any) -> Any:
    """A copy without those steps, or the pipeline itself if it has none."""
    is_listed = type(pipeline).__name__ in _PIPELINES and hasattr(pipeline, "transforms")
    if not (is_listed or isinstance(pipeline, nn.Sequential)):
        return pipeline
    steps = dict(enumerate(pipeline.transforms)) if is_listed else pipeline._modules
    kept = {
        key: _without_standardising(step)
        for key, step in steps.items()
        if type(step).__name__ not in _STANDARDISERS
    }
    if all(kept.get(key) is step for key, step in steps.items()):
        return pipeline
    if not kept and isinstance(pipeline, nn.Module):  # torchvision cannot run an empty one
        return nn.Identity()
    trimmed = copy.copy(pipeline)
    vars(trimmed).update({"transforms": list(kept.values())} if is_listed else {"_modules": kept})
    return trimmed


@contextmanager
def _restoring_generators() -> Iterator[None]:
    with seeded(0):  # which also keeps other threads off the generators
        python, numpy = random.getstate(), np.random.get_state()
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


def _channels_last(item: Tensor) -> np.ndarray:
    return item.permute(1, 2, 0).contiguous().numpy()


def _channels_first(image: Any) -> Tensor:
    if isinstance(image, Tensor):  # the pipeline ended by making a tensor
        return image
    return torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1)


def _as_pillow(item: Tensor) -> Any:
    from PIL import Image

    pixels = _channels_last(to_bytes(item))
    return Image.fromarray(pixels[..., 0] if len(item) == 1 else pixels)


_CALLS: dict[str, Callable[[Callable[..., Any], Tensor], Any]] = {
    "tensor": lambda f, item: f(item),
    "batch": lambda f, item: f(item[None])[0],
    "albumentations": lambda f, item: _channels_first(f(image=_channels_last(item))["image"]),
    "numpy": lambda f, item: _channels_first(f(_channels_last(item))),
    "pil": lambda f, item: _channels_first(f(_as_pillow(item))),
}
