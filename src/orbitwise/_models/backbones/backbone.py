"""What every backbone does, whichever library built it."""

import contextlib
from collections import OrderedDict
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

_LEAST_SIDES = (32, 64, 96, 128)


class Backbone(nn.Module):
    """A network without its head. It takes N×C×H×W floats in [0, 1], grey or colour.

    Attributes:
        blueprint: JSON from which, with the weights, ``rebuild_backbone`` makes it again.
        size: The side that it was trained at.
        width: The length of an embedding.
        needs_low_rate: Whether it has attention, or no batch normalisation. Such networks
            lose what they know at the learning rate that suits a ResNet.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, network: nn.Module, blueprint: dict[str, Any], *, patch: int, resizable: bool
    ) -> None:
        super().__init__()
        self.network, self.blueprint, self.size = network, blueprint, int(blueprint["size"])
        layers = " ".join(type(module).__name__ for module in network.modules())
        self.needs_low_rate = "Attention" in layers or "BatchNorm" not in layers
        for name in ("mean", "std"):
            values = torch.tensor(blueprint[name], dtype=torch.float32).view(-1, 1, 1)
            self.register_buffer(name, values, persistent=False)
        self._patch = patch
        self.eval()
        self._least = self._find_least_side() if resizable else None
        with torch.no_grad():
            self.width = int(self(torch.zeros(1, 3, 1, 1)).shape[1])

    def side_for(self, side: int) -> int:
        """The side that images of this side are resized to before the first layer."""
        if self._least is None:
            return self.size
        return max(self._least, self._whole_patches(side))

    def forward(self, x: Tensor) -> Tensor:
        """The pooled embeddings, N×width."""
        return self._embed(self._pixels(x))

    def stages(self, x: Tensor) -> list[Tensor]:
        """Three N×C×h×w feature maps, from shallow to deep."""
        maps = self._maps(self._pixels(x))
        depth = len(maps)
        if maps[0].shape == maps[-1].shape:  # blocks of one size, and no stages
            return [maps[max(0, -(-depth * quarters // 4) - 1)] for quarters in (2, 3, 4)]
        return [maps[max(0, depth - back)] for back in (3, 2, 1)]

    def weights(self) -> dict[str, Tensor]:
        """What to store beside the blueprint."""
        return dict(self.network.state_dict())

    def _embed(self, pixels: Tensor) -> Tensor:
        raise NotImplementedError

    def _maps(self, pixels: Tensor) -> list[Tensor]:
        """The output of each stage, or of each block where there are no stages."""
        raise NotImplementedError

    def _pixels(self, x: Tensor) -> Tensor:
        sides = [self.side_for(side) for side in x.shape[-2:]]
        if sides != list(x.shape[-2:]):
            x = functional.interpolate(x, sides, mode="bilinear", antialias=True)
        if len(self.mean) == 1:
            x = x.mean(1, keepdim=True)
        x = (x - self.mean) / self.std
        return x.flip(1) if self.blueprint.get("blue_first") else x

    def _whole_patches(self, side: int) -> int:
        return (side + self._patch // 2) // self._patch * self._patch

    def _find_least_side(self) -> int | None:
        """Found by trial, since few configurations say. None if only its own side works."""
        sides = {self._whole_patches(max(side, 2 * self._patch)) for side in _LEAST_SIDES}
        for side in sorted(sides - {self.size}):
            with contextlib.suppress(AssertionError, RuntimeError, ValueError), torch.no_grad():
                self._embed(torch.zeros(1, len(self.mean), side, side))
                return min(side, self.size)
        return None


def per_channel(values: Any, channels: int) -> list[float]:
    """A mean or a deviation from a configuration, with one entry for each input channel."""
    given = [float(v) for v in values] if isinstance(values, list | tuple) else [float(values)]
    return given if len(given) == channels else [sum(given) / len(given)] * channels


def with_head(backbone: Backbone, classes: int) -> nn.Sequential:
    """Its parts are features and head. The head is drawn from torch's global generator."""
    head = nn.Linear(backbone.width, classes)
    if backbone.needs_low_rate:  # a random head's gradients would disturb it
        for parameter in head.parameters():
            nn.init.zeros_(parameter)
    return nn.Sequential(OrderedDict(features=backbone, head=head))
