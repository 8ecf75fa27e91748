"""The datasets that advice is checked on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

import orbitwise as ow
from benchmarks.common import dataset
from orbitwise._core.dataset import subset

BACKBONE = "timm/resnet18.a1_in1k"
MAIN = ("cifar10", "eurosat", "mnist", "fashion-mnist")
PHOTOS = ("signdigits", "trashnet", "bloodcells", "dtd")

_FEW = ("hflip", "rot90", "rotate:30", "crop:4", "cutout:0.05")
_MORE = (*_FEW, "vflip", "invert")
_ALL = (*_MORE, "rotate:10", "rotate:180", "crop:2", "scale:0.2", "jitter:0.25", "channels")
_FINE_TUNED = ("hflip", "vflip", "rot90", "rotate:20", "crop:0.125", "scale:0.3", "jitter:0.4")
_FINE_TUNED += ("hue:0.3", "cutout:0.15", "noise:0.1")

Change = Callable[[ow.Dataset, bool], ow.Dataset]
"""Applied to the training items, and with True to the test items."""


@dataclass(frozen=True)
class Case:
    data: str
    specs: tuple[str, ...] = _ALL
    samples: int = 1000
    size: int | None = None
    change: Change | None = None
    training: dict[str, Any] = field(default_factory=dict)

    @property
    def origin(self) -> str:
        """Cases of one origin are left out together."""
        return self.data.replace("cifar100", "cifar10")

    def load(self) -> ow.Dataset:
        data = ow.load(dataset(self.data), size=self.size)
        if self.change is None:
            return data
        return replace(self.change(data, False), test=self.change(data.test, True))


def _turned(part: ow.Dataset, is_test: bool) -> ow.Dataset:
    """A planted symmetry."""
    return replace(part, x=ow.transforms.parse("rot90")(part.x, seed=0))


def _mirrored(part: ow.Dataset, is_test: bool) -> ow.Dataset:
    """A planted direction: five digits, and their mirror images as classes of their own."""
    digits = (2, 3, 4, 5, 7)
    part = subset(part, np.flatnonzero(np.isin(part.y, digits)))
    odd = torch.arange(len(part)) % 2 == 1
    return replace(
        part,
        x=torch.where(odd.view(-1, 1, 1, 1), part.x.flip(-1), part.x),
        y=2 * torch.searchsorted(torch.tensor(digits), part.y) + odd,
        classes=tuple(f"{digit}{how}" for digit in digits for how in ("", " mirrored")),
    )


def _on_photos(part: ow.Dataset, is_test: bool) -> ow.Dataset:
    """Clutter that a network learns to ignore, and a proxy model does not."""
    photos = ow.load(dataset("cifar10"))
    behind = (photos.test if is_test else photos).x[: len(part)]
    return replace(part, x=(behind.short() - part.x.short()).abs().byte())


def _nine_to_one(part: ow.Dataset, is_test: bool) -> ow.Dataset:
    counts = (300, 300) if is_test else (270, 30)
    rows = [np.flatnonzero(part.y == label)[:count] for label, count in enumerate(counts)]
    return replace(subset(part, np.sort(np.concatenate(rows))), classes=part.classes[:2])


_SMALL = {"epochs": 120}
FROM_SCRATCH = {
    **{name: Case(name) for name in MAIN},
    **{name: Case(f"photos/{name}", size=32, training=_SMALL) for name in PHOTOS[:3]},
    "dtd": Case("photos/dtd", _MORE, size=32, training=_SMALL),
    "mnist on photos": Case("mnist", change=_on_photos),
    "mnist, turned": Case("mnist", (*_FEW, "rot180"), change=_turned),
    "mnist, mirrored": Case("mnist", _MORE, 250, change=_mirrored, training={"epochs": 100}),
    "cifar10, 9 to 1": Case("cifar10", _MORE, change=_nine_to_one, training={"epochs": 80}),
    "cifar10, resnet18:16": Case(
        "cifar10", (*_FEW, "channels"), training={"model": "resnet18:16", "epochs": 25}
    ),
    "cifar100": Case("cifar100", (*_FEW, "channels")),
    "eurosat, 250 images": Case("eurosat", (*_FEW, "channels"), 250, training=_SMALL),
    "flowers": Case("flowers", (*_FEW, "channels"), size=32, training={"epochs": 80}),
    "leaf outlines": Case(
        "swedish_leaf",
        ("shift", "shift:0.02", "shift:0.15", "reverse", "negate", "noise:0.1", "noise:0.5"),
    ),
}
FINE_TUNING = {name: Case(f"photos/{name}", _FINE_TUNED, size=96) for name in PHOTOS}
