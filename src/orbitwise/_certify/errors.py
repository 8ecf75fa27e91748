"""Counting a stochastic classifier's errors, in ways that concentration bounds cover."""

import torch
from torch import Tensor

from orbitwise._certify.stochastic import Gaussians, Predictor
from orbitwise._core.dataset import Dataset
from orbitwise._core.progress import progress

ITEMS_PER_DRAW = 2

_CHUNK_VALUES = 2**21


def sampled_error(
    predictor: Predictor, weights: Gaussians, data: Dataset, draws: int, generator: torch.Generator
) -> float:
    """The mean of ``draws`` independent numbers in [0, 1], each unbiased for the error on ``data``.

    Each is the error of fresh weights on a few items taken with replacement. A whole pass over
    the data for each draw would cost far more, and earn the same bound.
    """
    rows = torch.randint(len(data), (draws, ITEMS_PER_DRAW), generator=generator)
    return count_errors(predictor, weights, data, rows, generator) / rows.numel()


def held_out_errors(
    predictor: Predictor, weights: Gaussians, data: Dataset, generator: torch.Generator
) -> int:
    """Each item meets weights of its own, so that on independent items the count is binomial."""
    return count_errors(predictor, weights, data, torch.arange(len(data))[:, None], generator)


@torch.no_grad()
def count_errors(
    predictor: Predictor,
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
