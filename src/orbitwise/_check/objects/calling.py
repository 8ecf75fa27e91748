"""Calling a step of the user's pipeline on images in the form that reaches it there."""

from __future__ import annotations

import copy
import inspect
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional

from orbitwise._core.errors import Error, is_out_of_memory
from orbitwise._core.form import Form, Shape
from orbitwise._core.randomness import seeded
from orbitwise._core.transformation import Transformation

Size = tuple[int, int]

_FIRST_NUMBER = 256  # the libraries fill a mask with 0 or with 255
_TARGET_KEYS = ("mask", "label", "target")
_BATCH = 16
_LONGEST_CAUSE = 120


class StepFailed(Error):
    """The user's code raised. The message is one short line."""


@dataclass(frozen=True)
class ImageFormat:
    """What the images are at one point of a pipeline."""

    kind: str
    """``pil``, ``array`` (H×W×C), ``tensor`` (C×H×W), ``batch`` (N×C×H×W) or ``signal`` (C×L)."""
    is_bytes: bool
    channels: int
    size: Size
    black: tuple[float, ...] = (0,)
    """The value that stands for black: one for all channels, or one for each."""
    white: tuple[float, ...] = (1,)

    @classmethod
    def of(cls, image: Any) -> ImageFormat:
        """With the usual black and white for its type."""
        planes = planes_of(image)
        kinds = {2: "signal", 3: "tensor", 4: "batch"}
        kind = kinds[image.ndim] if isinstance(image, Tensor) else "array"
        kind, is_bytes = (
            "pil" if isinstance(image, Image.Image) else kind,
            planes.dtype == torch.uint8,
        )
        _, channels, height, width = planes.shape
        return cls(kind, is_bytes, channels, (height, width), white=(255 if is_bytes else 1,))

    @property
    def is_rescaled(self) -> bool:
        """Whether these are floats that leave the range from 0 to 1, as normalised ones do."""
        return not self.is_bytes and (min(self.black) < -0.01 or max(self.white) > 1.01)

    def encoded(self, x: Tensor) -> list[Any]:
        """What to call a step with, for images from 0 to 1: each in turn, or one batch."""
        black, white = self._levels()
        x = torch.addcmul(black, with_channels(x, self.channels), white - black)
        x = x.round_().clamp_(0, 255).to(torch.uint8) if self.is_bytes else x
        if self.kind in ("batch", "tensor", "signal"):
            return [x] if self.kind == "batch" else list(x[:, :, 0] if self.kind == "signal" else x)
        arrays = list(x.permute(0, 2, 3, 1).squeeze(3).contiguous().numpy())
        return list(map(Image.fromarray, arrays)) if self.kind == "pil" else arrays

    def decoded(self, planes: Tensor) -> Tensor:
        black, white = self._levels()
        return (with_channels(planes.float(), self.channels) - black) / (white - black)

    def _levels(self) -> tuple[Tensor, Tensor]:
        return torch.tensor(self.black).view(-1, 1, 1), torch.tensor(self.white).view(-1, 1, 1)


def planes_of(image: Any) -> Tensor:
    """N×C×H×W with the values as they are, from whatever a step returned."""
    if isinstance(image, Image.Image | np.ndarray) and (array := np.array(image)).ndim in (2, 3):
        is_planar = array.ndim == 3 and array.shape[0] <= 4 < array.shape[2] and array.shape[1] > 4
        planes = torch.from_numpy(np.atleast_3d(array))
        return (planes if is_planar else planes.permute(2, 0, 1))[None]
    if isinstance(image, Tensor) and image.ndim in (2, 3, 4):
        planes = image.detach().cpu().as_subclass(Tensor)
        return planes[None, :, None] if image.ndim == 2 else planes.reshape(-1, *planes.shape[-3:])
    raise StepFailed(f"it returns {type(image).__name__}, and not one image")


def with_channels(x: Tensor, channels: int) -> Tensor:
    return x if x.shape[1] == channels else x.mean(1, keepdim=True).expand(-1, channels, -1, -1)


def resized(x: Tensor, size: Size) -> Tensor:
    """Enlarging by a whole factor and shrinking again gives back the same pixels."""
    if x.shape[-2:] == size:
        return x
    is_larger = size[0] >= x.shape[-2] and size[1] >= x.shape[-1]
    return functional.interpolate(x, size, mode="nearest-exact" if is_larger else "area")


def required_arguments(step: Any) -> int:
    try:
        signature = inspect.signature(step.forward if isinstance(step, nn.Module) else step)
    except (TypeError, ValueError):
        return 1
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    return sum(p.kind in positional and p.default is p.empty for p in signature.parameters.values())


@contextmanager
def restoring_generators() -> Iterator[None]:
    """Around calls of the user's code: seeded, quiet, and with all generators put back after."""
    with seeded(0), torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        python, numpy = random.getstate(), np.random.get_state()
        try:
            reseed(None, 0)
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)


@contextmanager
def failing_in_one_line() -> Iterator[None]:
    try:
        yield
    except StepFailed:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:_LONGEST_CAUSE].rstrip(".")
        raise StepFailed(f"it raises {type(error).__name__}: {cause}") from error


def reseed(step: Any, seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if (share := getattr(step, "set_random_state", None)) is not None:  # albumentations' own
        share(np.random.default_rng(seed), random.Random(seed))


@dataclass(frozen=True)
class Caller:
    """A step, and how it takes its arguments."""

    step: Any
    style: str
    """``keywords`` for albumentations, ``v2``, ``image``, or the user's own way to take a target:
    a ``mask``, ``none`` or an ``empty`` dictionary as a second argument, or one ``sample``."""
    needs_targets: bool = False
    """Whether it must be given a made-up mask and box, to run at all."""

    @property
    def carries_masks(self) -> bool:
        return self.style in ("keywords", "v2", "mask")

    def __call__(self, image: Any, seed: int, mask: Tensor | None = None) -> tuple[Any, Any]:
        """The image and the mask after one draw. Call it within ``restoring_generators``."""
        with failing_in_one_line():
            reseed(self.step, seed)
            if mask is None and (self.needs_targets or self.style == "mask"):
                mask = torch.ones(planes_of(image).shape[-2:], dtype=torch.uint8)
            if self.style == "keywords":
                more = {} if mask is None else {"mask": mask.numpy()}
                more |= (
                    {"bboxes": np.array([[0.25, 0.25, 0.75, 0.75, 0]])}
                    if self.needs_targets
                    else {}
                )
                result = self.step(image=image, **more)
                return result["image"], result.get("mask")
            if self.style == "v2" and mask is not None:
                image, target = self.step(image, _v2_target(mask, self.needs_targets))
                return image, target["masks"]
            if self.style == "mask" and mask is not None and isinstance(image, Image.Image):
                return tuple(self.step(image, Image.fromarray(mask.numpy()))[:2])
            if self.style == "mask" and mask is not None:
                second = mask.numpy() if isinstance(image, np.ndarray) else mask
                return tuple(self.step(image, second)[:2])
            if self.style == "sample":
                return self.step(
                    {"image": image} | dict.fromkeys(_TARGET_KEYS, _blank_like(image))
                )["image"], None
            if self.style in ("none", "empty"):
                return self.step(image, None if self.style == "none" else {})[0], None
            result = self.step(image)
            # Some steps take an optional target, and return it as None.
            is_pair = isinstance(result, tuple) and len(result) == 2 and result[1] is None
            return result[0] if is_pair else result, None


def _blank_like(image: Any) -> Any:
    if isinstance(image, Image.Image):
        return Image.new("L", image.size)
    return 0 * (np.atleast_3d(image)[..., 0] if isinstance(image, np.ndarray) else image[:1])


def _v2_target(mask: Tensor, with_box: bool) -> dict[str, Any]:
    from torchvision import tv_tensors

    if not with_box:
        return {"masks": tv_tensors.Mask(mask)}
    height, width = mask.shape
    corners = torch.tensor([[1, 1, 3, 3]]) * torch.tensor([width, height] * 2) / 4
    boxes = tv_tensors.BoundingBoxes(corners, format="XYXY", canvas_size=(height, width))
    return {"masks": tv_tensors.Mask(mask[None]), "boxes": boxes, "labels": torch.ones(1).long()}


class CalledStep(Transformation):
    """The real step. Items are enlarged to ``size`` and put in the format that reaches it, and
    what it returns is brought back. The parameter is the seed of one call."""

    def __init__(
        self,
        name: str,
        caller: Caller,
        before: ImageFormat,
        after: ImageFormat,
        size: Size,
        form: Form,
    ) -> None:
        self._spec, self.caller, self.before, self.after, self.size = (
            name,
            caller,
            before,
            after,
            size,
        )
        self.kind, self.keeps_range = form.kind, form.kind == "image" and form.unit_range
        self.keeps_places = self.acts_on_detail = False

    def in_a_window(self, zoom: float) -> CalledStep:
        """For items that show a part of the image, ``zoom`` times as large as the whole."""
        if not self.acts_on_detail:
            return self
        twin, factor = copy.copy(self), min(self.before.size) / min(self.size) / zoom
        twin.size = (max(1, round(self.size[0] * factor)), max(1, round(self.size[1] * factor)))
        return twin

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        return (uniform * 2**32).floor()

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        images = (x[:, :, None] if self.kind == "signal" else x).to("cpu", torch.float32)
        size, views = (images.shape[-2], images.shape[-1]), []
        with restoring_generators():
            for part, seeds in zip(images.split(_BATCH), params[:, 0].split(_BATCH), strict=True):
                inputs = self.before.encoded(resized(part, self._working(size)))
                for image, seed in zip(inputs, seeds.long().tolist(), strict=False):
                    views.append(resized(planes_of(self.caller(image, seed)[0]).float(), size))
        channels = self.after.channels
        result = self.after.decoded(torch.cat([with_channels(view, channels) for view in views]))
        if len(result) != len(x):
            raise StepFailed("it returns several images for each")
        result = with_channels(result, x.shape[1]).nan_to_num().reshape(x.shape)
        return (result.clamp(0, 1) if self.keeps_range else result).to(x)

    def _working(self, size: Size) -> Size:
        """Items that are larger than those that ``size`` was chosen for keep their detail."""
        return size if min(self.size) < min(size) <= min(self.before.size) else self.size

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor] | None:
        return [] if self.keeps_places else None

    def _sources(self, params: Tensor, shape: Shape) -> Tensor | None:
        """The same draws once more, with a mask of the pixels' numbers."""
        if not self.caller.carries_masks:
            return None
        size = (shape[1], shape[2])
        working, found = self._working(size), []
        numbers = _FIRST_NUMBER + torch.arange(size[0] * size[1], dtype=torch.float32)
        numbers = functional.interpolate(numbers.view(1, 1, *size), working, mode="nearest-exact")
        with restoring_generators():
            for seed in params[:, 0].long().tolist():
                (blank,) = self.before.encoded(torch.zeros(1, 1, *working))
                moved = self.caller(blank, seed, numbers[0, 0].clone())[1]
                with failing_in_one_line():
                    moved = torch.tensor(np.asarray(moved)).float().squeeze()[None, None]
                    found.append(functional.interpolate(moved, size, mode="nearest-exact")[0, 0])
        return (torch.stack(found).long() - _FIRST_NUMBER).clamp(-1, size[0] * size[1] - 1)
