"""Advice beside short fine-tunings, for a vision transformer and at 224 pixels."""

import orbitwise as ow
from benchmarks.advice.cases import BACKBONE
from benchmarks.common import dataset

SPECS = ("rot90", "crop:0.125", "noise:0.1")
CASES = (
    ("photos/bloodcells", {"model": "facebook/dinov2-small", "size": 56}),
    ("photos/bloodcells", {"model": BACKBONE, "size": 224}),
)


def main(arguments: list[str]) -> None:
    for name, options in CASES:
        data = ow.load(dataset(name))
        test = ow.load(data.test, samples=240)
        small = {"samples": 96, "epochs": 10, "seeds": 1, "test": test}
        print(ow.compare(data, transforms=SPECS, **small, **options), flush=True)
