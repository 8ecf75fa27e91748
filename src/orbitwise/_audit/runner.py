"""Calling any model on stored items."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orbitwise._audit.model_inputs import Preprocessing
from orbitwise._core.dataset import Dataset, first_views, keys_of
from orbitwise._core.errors import Error, is_out_of_memory
from orbitwise._core.form import Shape, to_float
from orbitwise._core.modules import in_mode, log_probabilities, output_tensor
from orbitwise._core.orbit import Orbit
from orbitwise._models.files.loaded import LoadedModel

TRIAL_ITEMS = 8

_CPU_VALUES, _GPU_VALUES, _FEWEST_ITEMS = 2**18, 2**21, 8


class RejectedError(Error):
    """The model raised on its input."""


class NotProbabilityError(Error):
    """A single output that was taken for a probability left [0, 1]."""


@dataclass(frozen=True)
class ModelRunner:
    """Any model, as a map from stored items to float64 log-probabilities on the CPU."""

    model: Callable[[Tensor], Any]
    device: torch.device
    takes_views: bool = False
    """Whether it is averaged over pre-rendered views, and so wants them all."""
    prepare: Callable[[Tensor], Tensor] | None = None
    gives_probability: bool = False
    """Whether its single output is the probability of class 1, and not the logit."""
    read: Callable[[Any, Shape], Tensor] = lambda output, shape: output_tensor(output)
    """From what the model returns for a batch of some shape."""

    def __call__(self, x: Tensor) -> Tensor:
        return self.interpret(self.scores(x))

    @property
    def takes_channels_last(self) -> bool:
        return getattr(self.prepare, "channels_last", False)

    def outputs(self, x: Tensor) -> Tensor:
        found = self.read(self.call(x), x.shape).cpu()
        if found.isnan().any() or found.isposinf().any():
            raise Error("The model returned NaN or infinity. Check --mean and --std.")
        return found

    def call(self, x: Tensor) -> Any:
        batch = to_float(x if x.dtype != torch.uint8 else x.to(self.device))
        batch = batch.to(self.device, torch.float32, copy=True)
        with torch.no_grad(), in_mode(self.model, training=False):
            try:
                return self.model(self.prepare(batch) if self.prepare else batch)
            except Exception as error:
                if isinstance(error, Error) or is_out_of_memory(error):
                    raise
                cause = str(error).strip().partition("\n")[0].rstrip(".")
                raise RejectedError(
                    f"The model fails on a float32 batch of shape {tuple(batch.shape)}: {cause}. "
                    "Check --size and the number of channels."
                ) from error

    def scores(self, x: Tensor) -> Tensor:
        """A row for each item."""
        scores = self.outputs(x)
        if (
            not scores.is_floating_point()
            or scores.shape[:1] != x.shape[:1]
            or not scores.numel()
            or scores[0].squeeze().ndim > 1
        ):
            raise Error(
                f"The model returned {scores.dtype} of shape {tuple(scores.shape)} for {len(x)} "
                "items. It must return a row of logits or probabilities for each."
            )
        return scores.reshape(len(x), -1).clamp(min=torch.finfo(scores.dtype).min)

    def interpret(self, scores: Tensor) -> Tensor:
        if not self.gives_probability:
            is_coarse = scores.dtype.itemsize == 2
            return log_probabilities(scores if is_coarse else scores.double()).double()
        if not could_be_probability(scores):
            raise NotProbabilityError("The model's output is not a probability.")
        both = torch.cat((1 - scores.double(), scores.double()), dim=1)
        return both.clamp(2**-24, 1).log()  # a float32 sigmoid rounds to 1 there

    def batches(self, data: Dataset) -> Iterator[slice]:
        values = _GPU_VALUES if self.device.type == "cuda" else _CPU_VALUES
        step = max(_FEWEST_ITEMS, values // math.prod(data.form.shape))
        return (slice(start, start + step) for start in range(0, len(data), step))

    def views(self, data: Dataset, batch: slice, orbit: Orbit) -> Iterator[Tensor]:
        x, keys = data.x[batch], keys_of(data)[batch]
        if not self.takes_views:
            return orbit.views(x, keys, torch.float32)
        # Such a model sees an item's views together: bring each to the front, or change them all.
        if orbit.transformation._takes_views:
            return (x.roll(-step % x.shape[1], 1) for step in range(orbit.size))
        each = [orbit.views(x[:, [v]], keys, torch.float32) for v in range(x.shape[1])]
        return (torch.stack(views, dim=1) for views in zip(*each, strict=True))

    def clean_outputs(self, data: Dataset) -> Tensor:
        return torch.cat([self.outputs(first_views(data)[batch]) for batch in self.batches(data)])

    def clean_scores(self, data: Dataset) -> Tensor:
        x = data.x[:, 0] if data.has_views and not self.takes_views else data.x
        return torch.cat([self.scores(x[batch]) for batch in self.batches(data)])

    def hits(self, data: Dataset) -> np.ndarray:
        return np.asarray(self.interpret(self.clean_scores(data)).argmax(1) == data.y)


def could_be_probability(scores: Tensor) -> bool:
    """One column within [0, 1], give or take the error of a fast sigmoid."""
    return scores.shape[1] == 1 and bool(((scores.double() - 0.5).abs() <= 0.5 + 1e-5).all())


def first_call(
    loaded: LoadedModel, device: torch.device, feed: Preprocessing, data: Dataset
) -> tuple[ModelRunner, Preprocessing, Any]:
    """Also what it returns. One that wants its channels last may only say so by failing."""
    runner = ModelRunner(loaded.module, device, loaded.takes_views, feed)
    x = (data.x if loaded.takes_views else first_views(data))[:TRIAL_ITEMS]
    try:
        return runner, feed, runner.call(x)
    except RejectedError:
        if data.form.kind == "image" and not loaded.channels_first and not any(loaded.shape or ()):
            feed = replace(feed, channels_last=True)
            with suppress(Error):
                return (runner := replace(runner, prepare=feed)), feed, runner.call(x)
        raise
