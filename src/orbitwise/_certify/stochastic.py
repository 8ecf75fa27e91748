"""A classifier whose weights are drawn anew for every prediction, and counts of its errors."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from orbitwise._core.dataset import Dataset, keys_of
from orbitwise._core.form import to_float
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress

ITEMS_PER_DRAW = 2

_CHUNK_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Gaussians:
    """A diagonal prior N(centre, deviation²), and a posterior given in the prior's units."""

    centre: Tensor
    deviation: Tensor
    shift: Tensor
    """The posterior's mean is ``centre + deviation * shift``."""
    log_ratio: Tensor
    """The posterior's deviation is ``deviation * exp(log_ratio)``."""

    def kl(self) -> Tensor:
        """KL(posterior ‖ prior) in nats, in float64."""
        shift, twice = self.shift.double(), 2 * self.log_ratio.double()
        return (shift.square() + twice.expm1() - twice).sum() / 2

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """``count`` independent weight vectors from the posterior."""
        noise = torch.randn(count, len(self.centre), generator=generator).to(self.centre)
        mean = self.centre + self.deviation * self.shift
        return torch.addcmul(mean, self.deviation * self.log_ratio.exp(), noise)


@dataclass(frozen=True, eq=False)
class AveragingClassifier:
    """For one weight vector: class probabilities, averaged over an item's views, in float32."""

    network: nn.Module
    orbit: Orbit
    device: torch.device

    def initial_weights(self) -> Tensor:
        return nn.utils.parameters_to_vector(self.network.parameters()).detach().to(self.device)

    def natural_scales(self) -> Tensor:
        """For each weight, 1/√(inputs of its unit)."""
        scales, fan_in = [], 1
        for weight in self.network.parameters():
            fan_in = weight[0].numel() if weight.ndim > 1 else fan_in  # a bias follows its weight
            scales.append(torch.full((weight.numel(),), fan_in**-0.5))
        return torch.cat(scales).to(self.device)

    def views(self, data: Dataset, rows: Tensor) -> Tensor:
        """N×V×…. An item's views depend on that item and the seed alone."""
        views = self.orbit.views(data.x[rows], keys_of(data)[rows.numpy()], torch.float32)
        return torch.stack([to_float(view) for view in views], dim=1)

    def log_probabilities(self, weights: Tensor, views: Tensor) -> Tensor:
        shapes = {name: weight.shape for name, weight in self.network.named_parameters()}
        pieces = weights.split([shape.numel() for shape in shapes.values()])
        named = {name: piece.view(shapes[name]) for name, piece in zip(shapes, pieces, strict=True)}
        logits = torch.func.functional_call(self.network, named, views.to(weights).flatten(0, 1))
        each = logits.log_softmax(1).unflatten(0, views.shape[:2])
        return each.logsumexp(1) - math.log(views.shape[1])


def sampled_error(
    predictor: AveragingClassifier,
    weights: Gaussians,
    data: Dataset,
    draws: int,
    generator: torch.Generator,
) -> float:
    """The mean of ``draws`` independent numbers in [0, 1], each unbiased for the error on ``data``.

    Each is the error of fresh weights on a few items taken with replacement. A whole pass over
    the data for each draw would cost far more, and earn the same bound.
    """
    rows = torch.randint(len(data), (draws, ITEMS_PER_DRAW), generator=generator)
    return count_errors(predictor, weights, data, rows, generator) / rows.numel()


def held_out_errors(
    predictor: AveragingClassifier, weights: Gaussians, data: Dataset, generator: torch.Generator
) -> int:
    """Each item meets weights of its own, so that on independent items the count is binomial."""
    return count_errors(predictor, weights, data, torch.arange(len(data))[:, None], generator)


@torch.no_grad()
def count_errors(
    predictor: AveragingClassifier,
    weights: Gaussians,
    data: Dataset,
    rows: Tensor,
    generator: torch.Generator,
) -> int:
    """Errors on a table of items, with one draw of the weights for each line of the table."""
    assert data.y is not None
    per_line = len(weights.centre) + 8 * rows.shape[1] * predictor.orbit.size * data.x[0].numel()
    errors = 0
    with progress("Drawing networks", len(rows)) as advance:
        for lines in rows.split(max(1, _CHUNK_VALUES // per_line)):
            views = predictor.views(data, lines.flatten()).unflatten(0, lines.shape)
            drawn = weights.draw(len(lines), generator)
            with torch.autocast(predictor.device.type, enabled=False):
                log_probs = torch.vmap(predictor.log_probabilities)(drawn, views).cpu()
            errors += int(((log_probs.argmax(2) != data.y[lines]) | log_probs.isnan().any(2)).sum())
            advance(len(lines))
    return errors
