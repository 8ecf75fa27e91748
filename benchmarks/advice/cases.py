"""The datasets that advice is checked on, and their trained gains."""

from __future__ import annotations

import csv
import statistics
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import orbitwise as ow
from benchmarks.common import dataset

MAIN = ("cifar10", "eurosat", "mnist", "fashion-mnist")
WIDER_TRUTH = Path(__file__).with_name("wider_truth.csv")

_IMAGES = ("hflip", "rot90", "rotate:30", "crop:4", "cutout:0.05", "channels")


@dataclass(frozen=True)
class Case:
    data: str
    samples: int = 1000
    specs: tuple[str, ...] = _IMAGES
    planted: str = "none"
    """Applied at random to every item first, so that the data has this symmetry."""
    training: dict[str, Any] = field(default_factory=dict)

    def load(self) -> ow.Dataset:
        data = ow.load(dataset(self.data))
        if self.planted == "none":
            return data
        plant = ow.transforms.parse(self.planted)
        test = replace(data.test, x=plant(data.test.x, seed=0))
        return replace(data, x=plant(data.x, seed=0), test=test)


# No constant of the score was chosen with any of these in view.
WIDER = {
    "cifar100": Case("cifar100"),
    "flowers": Case("flowers", training={"seeds": 3, "epochs": 80}),
    "leaf outlines": Case(
        "swedish_leaf",
        specs=("shift", "shift:0.02", "shift:0.15", "reverse", "negate", "noise:0.1", "noise:0.5"),
        training={"seeds": 2},
    ),
    "mnist, turned": Case("mnist", specs=(*_IMAGES[:-1], "rot180"), planted="rot90"),
    "eurosat, 250 images": Case("eurosat", samples=250, training={"epochs": 120}),
    "cifar10, resnet18:16": Case("cifar10", training={"model": "resnet18:16", "epochs": 25}),
}
CASES = {**{name: Case(name) for name in MAIN}, **WIDER}


def read_gains(path: Path) -> dict[str, dict[str, float]]:
    """Per dataset and transformation, the mean gain over ``none`` in points."""
    runs: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            runs[row["dataset"]][row["transform"]].append(100 * float(row["test_accuracy"]))
    return {
        name: {t: statistics.fmean(a) - statistics.fmean(found["none"]) for t, a in found.items()}
        for name, found in runs.items()
    }
