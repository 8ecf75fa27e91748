"""From a spec or a policy to a module's text."""

import html
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from orbitwise._core.errors import Error, one_of, whole_number
from orbitwise._core.result import Result
from orbitwise._core.targets import KINDS
from orbitwise._export.fixed_pipelines import FixedPipeline, Timm, Ultralytics
from orbitwise._export.libraries import Albumentations, AlbumentationsX, Kornia, Torchvision
from orbitwise._export.planning import plan
from orbitwise._export.writer import Writer
from orbitwise.transforms._code import ModelInput
from orbitwise.transforms._grammar import (
    Spec,
    StoredPolicy,
    names_a_policy,
    parse,
    read_policy,
    spec_of,
)
from orbitwise.transforms._scale import LONGEST_SIDE, TrainingScale

WRITERS: dict[str, type[Writer]] = {
    writer.target: writer for writer in (Torchvision, Kornia, Albumentations, AlbumentationsX)
}
FIXED: dict[str, type[FixedPipeline]] = {"timm": Timm, "ultralytics": Ultralytics}

_ANALYSIS_SIZE, _USUAL_SIZE, _ULTRALYTICS_SIZE = 32, 224, 640


@dataclass(frozen=True, repr=False)
class Export(Result):
    """A Python module, or for Ultralytics a YAML file. ``str()`` gives its text."""

    code: str
    transform: str
    """The spec or the policy's path, as it was typed."""
    spec: str
    """The steps: what the policy holds, or else the same as ``transform``."""
    target: str
    """The library that the code is for."""
    size: int
    """The side that the strengths in pixels are set for."""
    analysis_size: int
    """The side that they were rescaled from."""

    def __repr__(self) -> str:
        return self.code

    __str__ = __repr__

    def __rich__(self) -> Any:
        from rich.text import Text

        return Text(self.code, no_wrap=True, overflow="ignore")

    def _repr_html_(self) -> str:
        return f"<pre><code>{html.escape(self.code)}</code></pre>"


def export(
    spec: Spec,
    *,
    to: str,
    size: int | None = None,
    complete: bool = False,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    task: str | None = None,
    train_size: int | None = None,
    train_crop: int | None = None,
) -> Export:
    """Code for another library that draws as ``spec`` does. By default it defines ``transform``.

    Args:
        to: ``torchvision``, ``kornia``, ``albumentations``, ``albumentationsx``, ``timm`` or
            ``ultralytics``.
        size: The side that the model gets. Strengths in pixels are rescaled to it from the
            analysis size, which a policy stores and which is 32 for a plain spec. By default it is
            the training crop or size; without those, the analysis size, or 224 for code that
            resizes, or 640 for Ultralytics.
        complete: Define ``train_transform`` and ``eval_transform``, which resize and normalise
            too. The code is short and quick, and a comment says where it departs from the spec.
            Code for timm is always complete.
        mean: For each channel, or one for all three. By default ImageNet's, as is ``std``.
        task: What the images come with, such as ``segmentation``. A policy knows its own.
        train_size: The side that training resizes a whole image to, as for :func:`rank`.
        train_crop: The side of the windows that it then cuts. Either replaces both of a policy's,
            and makes the pixels of a plain spec those that the model gets.

    >>> "pixels=28" in export("hflip+crop:4", to="kornia", size=224).code
    True
    """
    one_of("target", to, [*WRITERS, *FIXED])
    resizes = to == "timm" or (complete and to in WRITERS)
    if not resizes and (mean is not None or std is not None):
        raise Error("--mean and --std are for code that normalises. Add --complete, or drop them.")
    if task is not None:
        one_of("task", task, KINDS)
    transformation = parse(spec)
    stored = StoredPolicy(transformation.spec)
    if callable(spec):  # its name may be that of a policy file
        stored = StoredPolicy(spec_of(transformation) or stored.spec)
    elif names_a_policy(spec):
        stored = read_policy(spec)
    held, task = stored.spec, task or stored.task

    given = TrainingScale.given(train_size, train_crop)
    analysis_size = _side(stored.scale) or stored.size or _side(given) or _ANALYSIS_SIZE
    usual = _USUAL_SIZE if resizes else _ULTRALYTICS_SIZE if to == "ultralytics" else analysis_size
    side = whole_number("size", size, least=2) if size is not None else None
    side = side or _side(given or stored.scale) or usual
    if max(side, analysis_size) > LONGEST_SIDE:
        what = "--size" if size is not None and side > LONGEST_SIDE else f"The size in {spec}"
        raise Error(f"{what} is over the limit of {LONGEST_SIDE:,} pixels a side. Lower it.")
    if given and side != given.side:
        raise Error(f"--size is {side}, and training gives the model {given}. Leave out --size.")
    model = _input(side, mean, std, given or _resized(stored.scale, side))
    steps = plan(transformation, analysis_size, side)

    # !a escapes newlines and terminal codes, so the user's text cannot leave its comment.
    notes = [f"Steps: {held!a}"]
    if held != transformation.spec:
        notes.append(f"Policy: {transformation.spec!a}")
    writer = (FIXED[to] if to in FIXED else WRITERS[to])(model, task, resizes)
    return Export(writer.module(steps, notes), transformation.spec, held, to, side, analysis_size)


def _side(scale: TrainingScale | None) -> int | None:
    return scale.side if scale else None


def _resized(scale: TrainingScale | None, side: int) -> TrainingScale | None:
    """A policy's scale, for a model that takes this side. A crop stays a crop."""
    if scale is None or not scale.crop:
        return TrainingScale(side) if scale else None
    if scale.size and side > scale.size:
        raise Error(f"--size {side} is too large for the policy's {scale}. Give --train-size.")
    return scale._replace(crop=side)


def _input(side: int, mean: Any, std: Any, scale: TrainingScale | None) -> ModelInput:
    usual = ModelInput(side)
    means, stds = _per_channel("mean", mean) or usual.mean, _per_channel("std", std) or usual.std
    if len(means) != len(stds):
        raise Error("--mean and --std need a value for each channel. Give as many of each.")
    if min(stds) <= 0:
        raise Error(f"--std must be above 0, and is {min(stds):g}. Give the channels' deviations.")
    return ModelInput(side, means, stds, scale)


def _per_channel(name: str, given: Any) -> tuple[float, ...] | None:
    """A bare number stands for three channels, and a list of one for a grey image."""
    if given is None:
        return None
    try:
        values = tuple(map(float, [given] * 3 if isinstance(given, int | float) else given))
    except (TypeError, ValueError):
        values = ()
    if not values or not all(map(math.isfinite, values)):
        raise Error(f"--{name} must be numbers, as in 0.5,0.5,0.5, and is {given!r}.")
    return values
