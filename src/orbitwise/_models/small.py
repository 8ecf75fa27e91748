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
from orbitwise._core.randomness import seeded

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
    cells = min(max(2, width // 4), 4)
    left = [math.ceil(side / 8) for side in shape[1:]]  # after three halvings
    pool: nn.Module = nn.AdaptiveAvgPool1d(min(cells**2, left[0]))
    if is_image:
        pool = nn.AdaptiveAvgPool2d((min(cells, left[0]), min(cells, left[1])))
    return [*layers, pool, nn.Flatten()]


class StandardiseOverall(nn.Module):
    def __init__(self, offset: float, spread: float) -> None:
        super().__init__()
        self.offset, self.spread = offset, spread

    @classmethod
    def fitted_to(cls, x: Tensor) -> StandardiseOverall:
        spread, offset = torch.std_mean(to_float(x), correction=0)
        return cls(float(offset), float(spread) or 1.0)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.offset) / self.spread


class EdgeHistograms(nn.Module):
    """Local gradient directions, brightness and texture, after Dalal and Triggs (2005).

    Nothing here is learned, so a bound pays nothing for it.
    """

    def forward(self, x: Tensor) -> Tensor:
        grey = x.mean(1, keepdim=True)
        padded = functional.pad(grey, (1, 1, 1, 1), mode="replicate")
        left, right = padded[..., 1:-1, :-2], padded[..., 1:-1, 2:]
        above, below = padded[..., :-2, 1:-1], padded[..., 2:, 1:-1]
        across, down = right - left, below - above
        length = (across.square() + down.square()).sqrt()
        step = 2 * math.pi / _DIRECTIONS
        angles = torch.arange(_DIRECTIONS).to(x).view(-1, 1, 1) * step
        # A gradient votes for the directions within one step of its own; strong ones are damped.
        votes = (angles.cos() * across + angles.sin() * down - math.cos(step) * length).relu()
        edges = _cells(votes * (length + 1e-3).rsqrt())
        light, texture = _cells(x), _cells((left + right + above + below - 4 * grey).abs())
        parts = _unit(edges, (1,)), _unit(light, (1, 2, 3)) / 3, _unit(texture, (1, 2, 3)) / 3
        features = torch.cat(parts, dim=1)
        return features * math.sqrt(features.shape[1])


def _unit(cells: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Roots, centred and of length 1. What all items share would only carry the weights' noise."""
    roots = cells.sign() * cells.abs().sqrt()
    return functional.normalize((roots - roots.mean(axes, keepdim=True)).flatten(1))


def _cells(planes: Tensor) -> Tensor:
    """Means under overlapping triangular windows."""
    rows, columns = (_windows(side).to(planes) for side in planes.shape[-2:])
    return rows.T @ (planes @ columns)


def _windows(side: int) -> Tensor:
    cells = min(_CELLS, side)
    places = (torch.arange(side) + 0.5) * (cells / side) - 0.5
    weights = (1 - (places[:, None] - torch.arange(cells)).abs()).relu()
    return weights / weights.sum(0)
