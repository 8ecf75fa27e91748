"""How much a step loosens boxes: the box round a turned box is wider than the object in it."""

import functools

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, keys_of
from orbitwise._core.orbit import Orbit
from orbitwise._core.targets import Boxes


def looseness(data: Dataset, orbit: Orbit) -> float:
    """The mean of (1 − IoU)³ between a moved box and the tight one, if objects are ellipses.

    It is 0 for other targets, and for the user's own code, whose moves are not known exactly.
    """
    if not isinstance(data.targets, Boxes):
        return 0.0
    boxes, losses = torch.cat(data.targets.values).double(), []
    owners = torch.tensor([len(each) for each in data.targets.values])
    for params in orbit.parameters(keys_of(data)):
        if not (moves := orbit.transformation._moves(params, data.form.shape)):
            return 0.0
        total = functools.reduce(lambda first, then: then @ first, moves)[:, :2, :2]
        reach = total.repeat_interleave(owners, 0) * (boxes[:, 2:4] - boxes[:, :2])[:, None]
        overlap = (reach.norm(dim=2) / reach.abs().sum(2)).prod(1)
        losses.append(float((1 - overlap).pow(3).mean()))
    return float(np.mean(losses))
