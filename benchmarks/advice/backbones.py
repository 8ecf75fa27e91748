"""Advice beside short fine-tunings, for another backbone or size."""

import argparse

import orbitwise as ow
from benchmarks.common import dataset

SPECS = ("rot90", "crop:0.125", "noise:0.1")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="facebook/dinov2-small")
    parser.add_argument("--size", type=int, default=56)
    parser.add_argument("--samples", type=int, default=96)
    parser.add_argument("--epochs", type=int, default=8)
    options, data = parser.parse_args(arguments), ow.load(dataset("photos/bloodcells"), size=96)
    test = ow.load(data.test, samples=240, size=96)
    print(ow.compare(data, transforms=SPECS, seeds=1, test=test, **vars(options)))
