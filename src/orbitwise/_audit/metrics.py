"""Accuracy and the invariance metrics of Zhu, An and Huang (2021), item by item."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.dataset import Dataset, keys_of
from orbitwise._core.errors import Error
from orbitwise._core.form import to_float
from orbitwise._core.modules import in_mode, log_probabilities, output_tensor
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress

_CPU_VALUES, _GPU_VALUES, _FEWEST_ITEMS = 2**18, 2**24, 8


@dataclass(frozen=True)
class Classifier:
    """Any model, as a map from stored items to float64 log-probabilities on the CPU."""

    model: Callable[[Tensor], Any]
    device: torch.device
    takes_views: bool = False
    """Whether it is averaged over pre-rendered views, and so wants them all."""
    prepare: Callable[[Tensor], Tensor] | None = None

    def __call__(self, x: Tensor) -> Tensor:
        batch = to_float(x.to(self.device)).to(torch.float32, copy=True)
        with torch.no_grad(), in_mode(self.model, training=False):
            try:
                output = self.model(self.prepare(batch) if self.prepare else batch)
            except Error:
                raise
            except Exception as error:
                cause = str(error).strip().partition("\n")[0].rstrip(".")
                raise Error(
                    f"The model fails on a float32 batch of shape {tuple(batch.shape)}: {cause}. "
                    "Check --size and the number of channels."
                ) from error
        scores = output_tensor(output).cpu()
        if (
            not scores.is_floating_point()
            or scores.shape[:1] != x.shape[:1]
            or scores.squeeze().ndim > 2
        ):
            raise Error(
                f"The model returned {scores.dtype} of shape {tuple(scores.shape)} for {len(x)} "
                "items. It must return a row of logits or probabilities for each."
            )
        if scores.isnan().any() or scores.isposinf().any():
            raise Error("The model returned NaN or infinity. Check --mean and --std.")
        rows = scores.reshape(len(x), -1).clamp(min=torch.finfo(scores.dtype).min)
        return log_probabilities(rows if rows.dtype.itemsize == 2 else rows.double()).double()

    def batches(self, data: Dataset) -> Iterator[slice]:
        values = _GPU_VALUES if self.device.type == "cuda" else _CPU_VALUES
        step = max(_FEWEST_ITEMS, values // math.prod(data.form.shape))
        return (slice(start, start + step) for start in range(0, len(data), step))

    def predict(self, data: Dataset) -> Tensor:
        """Log-probabilities of the untransformed items."""
        x = data.x[:, 0] if data.has_views and not self.takes_views else data.x
        return torch.cat([self(x[batch]) for batch in self.batches(data)])

    def hits(self, data: Dataset) -> np.ndarray:
        return np.asarray(self.predict(data).argmax(1) == data.y)


@dataclass(frozen=True)
class OrbitScores:
    """One value per item."""

    divergence: np.ndarray
    """The mean KL over ordered pairs of distinct views."""
    predictions: np.ndarray
    """items×views."""
    averaged: np.ndarray
    """The prediction with test-time augmentation."""

    @property
    def consistent(self) -> np.ndarray:
        return (self.predictions == self.predictions[:, :1]).all(1)


def score_orbits(classifier: Classifier, data: Dataset, orbit: Orbit) -> OrbitScores:
    parts = []
    with progress(f"Views under {orbit.transformation.spec}", len(data)) as advance:
        for batch in classifier.batches(data):
            views = _inputs(classifier, data, batch, orbit)
            parts.append(summarise_views(map(classifier, views)))
            advance(len(parts[-1].averaged))
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    return OrbitScores(*map(np.concatenate, columns))


def _inputs(classifier: Classifier, data: Dataset, batch: slice, orbit: Orbit) -> Iterator[Tensor]:
    x, keys = data.x[batch], keys_of(data)[batch]
    if not classifier.takes_views:
        return orbit.views(x, keys, torch.float32)
    # Such a model sees an item's views together: bring each to the front, or transform them all.
    if orbit.transformation._takes_views:
        return (x.roll(-step % x.shape[1], 1) for step in range(orbit.size))
    each = [orbit.views(x[:, [v]], keys, torch.float32) for v in range(x.shape[1])]
    return (torch.stack(views, dim=1) for views in zip(*each, strict=True))


def summarise_views(log_probabilities: Iterable[Tensor]) -> OrbitScores:
    """One pass, since Σₐ Σᵦ KL(a ‖ b) = V Σₐ pₐ·ln pₐ − (Σₐ pₐ)·(Σᵦ ln pᵦ)."""
    own, mass, logs = (torch.zeros((), dtype=torch.float64) for _ in range(3))
    predictions = []
    for view in log_probabilities:
        view = view.clamp(min=-1e4)  # an impossible class must not swamp the sums
        own, mass, logs = own + (view.exp() * view).sum(1), mass + view.exp(), logs + view
        predictions.append(view.argmax(1))
    count = len(predictions)
    total = (count * own - (mass * logs).sum(1)).clamp(min=0)
    return OrbitScores(
        divergence=(total / max(1, count * (count - 1))).numpy(),
        predictions=torch.stack(predictions, dim=1).numpy(),
        averaged=mass.argmax(1).numpy(),
    )
