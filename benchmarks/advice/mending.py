"""Pipelines with and without a planted harmful step, trained beside what check makes of them."""

import argparse

import pandas
from torchvision.transforms import v2

import orbitwise as ow
from benchmarks.advice import truth
from benchmarks.advice.cases import FROM_SCRATCH
from benchmarks.common import print_table

_SHIFT, _FLIP = v2.RandomCrop(32, padding=4), v2.RandomHorizontalFlip()
PIPELINES = {
    "mnist": ([_SHIFT], v2.RandomRotation(180)),
    "eurosat": ([_FLIP, _SHIFT], v2.ColorJitter(hue=0.5)),
    "cifar10": ([_FLIP, _SHIFT], v2.GaussianNoise(sigma=0.3)),
}
"""A usual pipeline, and the step that is planted in it."""


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    seeds, rows = range(parser.parse_args(arguments).seeds), []
    for name, (usual, planted) in PIPELINES.items():
        for pipeline in ([*usual, planted], usual):
            result = ow.check(FROM_SCRATCH[name].load(), pipeline=pipeline)
            specs = ["+".join(step.spec for step in result.steps), result.policy]
            specs = [spec.replace("crop:0.125", "crop:4") for spec in specs]  # as the table has it
            truth.train_from_scratch(name, specs, seeds, truth.POLICIES)
            runs = pandas.read_csv(truth.POLICIES)
            accuracy = 100 * runs[runs.dataset == name].groupby("transform").test_accuracy.mean()
            rows.append((name, *(f"`{spec}`: {accuracy[spec]:.1f}" for spec in specs)))
            print(rows[-1], flush=True)
    print_table(("Data", "Original", "Mended"), rows)
