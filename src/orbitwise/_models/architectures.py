"""The built-in networks. Each takes items as they are stored, in [0, 1], and returns scores."""

import math
import os
from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor, nn

from orbitwise._core.errors import Error, one_of
from orbitwise._core.form import Form, Shape, to_float
from orbitwise._core.targets import KINDS
from orbitwise._models.unet import UNet

_MOST_PARAMETERS = 2**29


class Standardise(nn.Module):
    """Per channel. Being part of the model, it cannot be forgotten at test time."""

    mean: Tensor
    std: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        per_channel = (shape[0], *[1] * (len(shape) - 1))
        self.register_buffer("mean", torch.zeros(per_channel))
        self.register_buffer("std", torch.ones(per_channel))

    def fit(self, x: Tensor) -> None:
        sample = to_float(x[:: max(1, len(x) // 2000)]).float().transpose(0, 1).flatten(1)
        std, mean = torch.std_mean(sample, dim=1, correction=0)
        self.mean.copy_(mean.view_as(self.mean))
        self.std.copy_(torch.where(std > 0, std, 1).view_as(self.std))

    def forward(self, x: Tensor) -> Tensor:
        x = (x - self.mean) / self.std
        return x.contiguous(memory_format=torch.channels_last) if x.ndim == 4 else x


def _conv(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs)]


def _small_cnn(shape: Shape, width: int) -> tuple[list[nn.Module], int]:
    channels, height, length = shape
    layers: list[nn.Module] = []
    for outputs, may_halve in (
        (width, True),
        (2 * width, True),
        (4 * width, False),
        (4 * width, True),
    ):
        convolve, normalise = _conv(channels, outputs)
        layers.append(convolve)
        if may_halve and min(height, length) >= 6:  # pooling first quarters the work that follows
            layers.append(nn.MaxPool2d(2))
            height, length = height // 2, length // 2
        layers += [normalise, nn.ReLU(inplace=True)]
        channels = outputs
    if max(height, length) > 4:
        height, length = min(height, 4), min(length, 4)
        layers.append(nn.AdaptiveAvgPool2d((height, length)))
    return [*layers, nn.Flatten()], channels * height * length


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        first, second = _conv(inputs, outputs, stride), _conv(outputs, outputs)
        self.body = nn.Sequential(*first, nn.ReLU(inplace=True), *second)
        self.shortcut = nn.Sequential(*(_conv(inputs, outputs, 1, 1) if stride > 1 else ()))
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        # Sliced, since the gradient of oneDNN's strided 1×1 convolution crashes on few channels.
        return (self.body(x) + self.shortcut(x[..., :: self.stride, :: self.stride])).relu_()


def _resnet18(shape: Shape, width: int) -> tuple[list[nn.Module], int]:
    """He et al. (2016), with the 3×3 stem and no early pooling that small images need."""
    layers = [*_conv(shape[0], width), nn.ReLU(inplace=True)]
    layers += [_Residual(width, width, 1), _Residual(width, width, 1)]
    for wider in (2 * width, 4 * width, 8 * width):
        layers += [_Residual(wider // 2, wider, 2), _Residual(wider, wider, 1)]
    return [*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten()], 8 * width


def _mlp(shape: Shape, width: int) -> tuple[list[nn.Module], int]:
    if width * (math.prod(shape) + width) > _MOST_PARAMETERS:
        raise Error("That MLP would need over 2 GiB for its weights. Try mlp:1000, or --size.")
    first, second = nn.Linear(math.prod(shape), width), nn.Linear(width, width)
    return [nn.Flatten(), first, nn.ReLU(), second, nn.ReLU()], width


def _lyle(shape: Shape, width: int) -> tuple[list[nn.Module], int]:
    """Three convolutions and two dense layers. The paper gives no widths."""
    channels, height, length = shape
    layers: list[nn.Module] = []
    for outputs in (width, 2 * width, 2 * width):
        layers += [
            nn.Conv2d(channels, outputs, 3, padding=1),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.ReLU(),
        ]
        channels, height, length = outputs, -(-height // 2), -(-length // 2)
    dense = nn.Linear(channels * height * length, 4 * width)
    return [*layers, nn.Flatten(), dense, nn.ReLU()], 4 * width


def _cnn1d(shape: Shape, width: int) -> tuple[list[nn.Module], int]:
    channels, length = shape
    layers: list[nn.Module] = []
    for outputs in (width, 2 * width, 2 * width, 4 * width):
        layers += [nn.Conv1d(channels, outputs, 7, padding=3, bias=False), nn.BatchNorm1d(outputs)]
        if length >= 8:
            layers.append(nn.MaxPool1d(2))
            length //= 2
        layers.append(nn.ReLU())
        channels = outputs
    cells = min(length, 8)
    return [*layers, nn.AdaptiveAvgPool1d(cells), nn.Flatten()], channels * cells


def _unet(shape: Shape, width: int) -> tuple[list[nn.Module], int]:
    return [UNet(shape[0], width, min(shape[1:]))], width


_Builder = Callable[[Shape, int], tuple[list[nn.Module], int]]

# name: (builder, default width, the kind of item that it needs)
_MODELS: dict[str, tuple[_Builder, int, str | None]] = {
    "cnn": (_small_cnn, 24, "image"),
    "resnet18": (_resnet18, 64, "image"),
    "mlp": (_mlp, 10_000, None),
    "lyle": (_lyle, 16, "image"),
    "cnn1d": (_cnn1d, 24, "signal"),
    "unet": (_unet, 16, "image"),
}


def default_model(form: Form, task: str) -> str:
    if KINDS[task].has_places:
        return "unet"
    return "cnn" if form.kind == "image" else "cnn1d"


def names_backbone(spec: str) -> bool:
    """A Hugging Face name or a folder. A built-in name wins over a folder of that name."""
    if "/" in spec or os.sep in spec:
        return True
    return spec.partition(":")[0] not in ("", *_MODELS) and os.path.isdir(spec)  # noqa: PTH112


def parse_model(spec: str) -> tuple[str, int]:
    """The name and width in ``name[:width]``."""
    name, colon, width = spec.partition(":")
    try:
        one_of("model", name, _MODELS)
    except Error as error:
        raise Error(f"{error} A pretrained one has a name like timm/resnet18.a1_in1k.") from None
    most = 10_000 if name == "mlp" else 512
    if colon and not (width.isascii() and width.isdigit() and 0 < int(width[:9]) <= most):
        raise Error(f"Bad width in the model {spec!r}: give 1 to {most}, as in {name}:16.")
    return name, int(width) if colon else _MODELS[name][1]


def build_model(spec: str, form: Form, outputs: int, task: str) -> nn.Sequential:
    """A fresh network, from torch's global generator, with parts standardise, features and head."""
    name, width = parse_model(spec)
    build, _, kind = _MODELS[name]
    is_dense, usual = KINDS[task].has_places, default_model(form, task)
    if is_dense != (name == "unet"):
        gives = "one answer for each item" if is_dense else "a class for each pixel"
        raise Error(f"The model {name} gives {gives}. For {task} use {usual}.")
    if kind not in (None, form.kind):
        raise Error(f"The model {name} takes {kind}s. For {form.kind}s use {usual}.")
    layers, features = build(form.shape, width)
    values = KINDS[task].objective.head_width(outputs)
    parts = OrderedDict[str, nn.Module](
        standardise=Standardise(form.shape),
        features=nn.Sequential(*layers),
        head=nn.Conv2d(features, values, 1) if is_dense else nn.Linear(features, values),
    )
    return with_last_layers(nn.Sequential(parts), outputs, task)


def with_last_layers(network: nn.Sequential, outputs: int, task: str) -> nn.Sequential:
    """Those that give the answers in the targets' own terms, such as a regressor's units."""
    for name, layer in KINDS[task].objective.last_layers(outputs).items():
        network.add_module(name, layer)
    return network
