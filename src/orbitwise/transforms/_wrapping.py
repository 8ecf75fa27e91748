"""Any callable, such as another library's pipeline, as a transformation."""

import copy
import inspect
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
from orbitwise._core.randomness import seeded
from orbitwise._core.transformation import Transformation

_STANDARDISERS = ("Normalize", "Denormalize")
_PIPELINES = ("Compose", "ReplayCompose", "Sequential")
_TRIAL_DRAWS = 8
_FIRST_NUMBER = 256


def wrap(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    takes: str = "auto",
    keeps_places: bool = False,
) -> Transformation:
    """A random augmentation from any library, called once per item with a seed of its own.

    ``takes`` says what it is called with: ``"tensor"`` (C×H×W floats in [0, 1], as torchvision
    takes), ``"batch"`` (1×C×H×W, kornia), ``"albumentations"`` (``image=`` H×W×C), ``"numpy"``
    (H×W×C floats) or ``"pil"``. ``"auto"`` knows those three libraries, and else gives a tensor.

    Analyses and training set views beside plain items, so they leave out a pipeline's
    ``Normalize``. A direct call keeps it.

    Masks and boxes follow a torchvision v2 or albumentations pipeline, to the pixel. Of any other
    callable, ``keeps_places`` says that it only changes values.
    """
    if not callable(function):
        raise Error(f"wrap() takes a callable, not {function!r}.")
    if one_of("takes", takes, ("auto", *_CALLS)) == "auto":
        libraries = {cls.__module__.partition(".")[0] for cls in type(function).__mro__}
        known = {"albumentations": "albumentations", "kornia": "batch"}
        takes = next((known[library] for library in known if library in libraries), "tensor")
    default_name = getattr(function, "__name__", type(function).__name__)
    return _Wrapped(function, takes, name or default_name, keeps_places)


class _Wrapped(Transformation):
    """The parameter is the seed of one call."""

    def __init__(self, function: Callable[..., Any], takes: str, name: str, keeps_places: bool):
        # albumentations keeps generators inside its objects, and those are the user's.
        self.function = copy.deepcopy(function) if takes == "albumentations" else function
        self.takes, self._spec, self.keeps_places = takes, name, keeps_places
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

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor] | None:
        return [] if self.keeps_places else None

    def _sources(self, params: Tensor, shape: Shape) -> Tensor | None:
        """The same draws once more, on a mask of the pixels' numbers."""
        modules = {cls.__module__ for cls in type(self.function).__mro__}
        is_v2 = any(module.startswith("torchvision.transforms.v2") for module in modules)
        if len(shape) != 3 or not (is_v2 or self.takes == "albumentations"):
            return None
        # The libraries fill a mask with 0 or with 255, so the numbers start above both.
        numbers = _FIRST_NUMBER + torch.arange(shape[1] * shape[2], dtype=torch.float32)
        blank, numbers, found = torch.zeros(shape), numbers.view(shape[1:]), []
        with _restoring_generators(), torch.no_grad():
            for seed in params[:, 0].long().tolist():
                self._seed(seed)
                if is_v2:
                    from torchvision import tv_tensors

                    moved = self.function(tv_tensors.Image(blank), tv_tensors.Mask(numbers))[1]
                else:
                    moved = self.function(image=_channels_last(blank), mask=numbers.numpy())["mask"]
                found.append(torch.tensor(np.array(moved)).long())
        return (torch.stack(found) - _FIRST_NUMBER).clamp(min=-1)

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
