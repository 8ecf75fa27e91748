"""Small networks for the methods that put a distribution on every weight.

They hold no batch statistics, so one weight vector defines one function. Saved certificates name
these networks: a changed architecture needs a new name.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from orbitwise._core.errors import Error
from orbitwise._core.form import Shape, to_float
from orbitwise._core.seeding import seeded

NETWORKS = ("cnn", "mlp", "linear", "edges")

_DIRECTIONS = 8
_CELLS = 7


def small_network(name: str, shape: Shape, classes: int, *, width: int, seed: int) -> nn.Module:
    """A network that returns logits. Its weights depend on the seed alone."""
    if name == "edges" and len(shape) != 3:
        raise Error("--model edges needs images, and the items are signals. Use --model linear.")
    with seeded(seed):
        front = _front(name, shape, width)
        inputs = nn.Sequential(*front)(torch.zeros(1, *shape)).shape[1]
        hidden = {"cnn": 3 * width, "mlp": 4 * width}.get(name)
        if hidden is None:
            network = nn.Sequential(*front, nn.Linear(inputs, classes))
        else:
            dense = nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, classes)
            network = nn.Sequential(*front, *dense)
    generator = torch.Generator().manual_seed(seed % 2**63)
    for weight in network.parameters():
        # A lone linear layer has no symmetry to break, and zero is its best uninformed guess.
        if weight.ndim == 1 or hidden is None:
            nn.init.zeros_(weight)
        else:
            nn.init.kaiming_normal_(weight, nonlinearity="relu", generator=generator)
    return network


def _front(name: str, shape: Shape, width: int) -> list[nn.Module]:
    if name == "edges":
        return [EdgeHistograms()]
    if name != "cnn":
        return [nn.Flatten()]
    is_image = len(shape) == 3
    conv = nn.Conv2d if is_image else nn.Conv1d
    layers: list[nn.Module] = []
    channels = shape[0], width, 2 * width, 2 * width
    for inputs, outputs, side in zip(channels, channels[1:], (5, 3, 3), strict=False):
        layers += [conv(inputs, outputs, side, stride=2, padding=side // 2), nn.ReLU()]
    cells = max(2, width // 4)
    pool = nn.AdaptiveAvgPool2d(cells) if is_image else nn.AdaptiveAvgPool1d(cells**2)
    return [*layers, pool, nn.Flatten()]


class Standardise(nn.Module):
    def __init__(self, offset: float, spread: float) -> None:
        super().__init__()
        self.offset, self.spread = offset, spread

    @classmethod
    def fitted_to(cls, x: Tensor) -> Standardise:
        spread, offset = torch.std_mean(to_float(x), correction=0)
        return cls(float(offset), float(spread) or 1.0)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.offset) / self.spread


class EdgeHistograms(nn.Module):
    """Local gradient directions and brightness, after Dalal and Triggs (2005).

    Nothing here is learned, so a bound pays nothing for it.
    """

    def forward(self, x: Tensor) -> Tensor:
        grey = functional.pad(x.mean(1, keepdim=True), (1, 1, 1, 1), mode="replicate")
        across = grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2]
        down = grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1]
        angles = torch.arange(_DIRECTIONS).to(x).view(-1, 1, 1) * (2 * math.pi / _DIRECTIONS)
        length = (across.square() + down.square()).sqrt()
        # A gradient votes for the directions within one step of its own.
        votes = angles.cos() * across + angles.sin() * down
        votes = (votes - math.cos(2 * math.pi / _DIRECTIONS) * length).relu()
        edges, light = _cells(votes).sqrt(), _cells(x)
        edges = edges - edges.mean(1, keepdim=True)
        light = light.sign() * light.abs().sqrt()
        light = light - light.mean((1, 2, 3), keepdim=True)
        parts = [functional.normalize(part.flatten(1)) for part in (edges, light)]
        features = torch.cat((parts[0], parts[1] / 2), dim=1)
        return features * math.sqrt(features.shape[1])


def _cells(planes: Tensor) -> Tensor:
    """Means under overlapping triangular windows."""
    rows, columns = (_windows(side).to(planes) for side in planes.shape[-2:])
    return rows.T @ (planes @ columns)


def _windows(side: int) -> Tensor:
    cells = min(_CELLS, side)
    places = (torch.arange(side) + 0.5) * (cells / side) - 0.5
    weights = (1 - (places[:, None] - torch.arange(cells)).abs()).relu()
    return weights / weights.sum(0)
