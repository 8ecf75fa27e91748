"""Covers of whole datasets, as commands, and how their cost grows."""

from __future__ import annotations

import argparse

import numpy as np
import torch
from scipy.optimize import nnls

import orbitwise as ow
from benchmarks.common import dataset, print_table, timed
from benchmarks.speed.processes import run_command

CROPS = ("-t", "crop:4:fill=zero", "--views", 50, "--epsilon", 6.2)
SIZES = (1250, 2500, 5000, 10_000)
IMAGENET = 1_280_000


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=["fashion-mnist", "cifar10"])
    sets = parser.parse_args(arguments).sets
    if "fashion-mnist" in sets:
        fashion()
    if "cifar10" in sets:
        cifar()


def describe(found: dict, seconds: float, peak: float) -> tuple[object, ...]:
    cover = found["candidates"][1]["covers"][0]
    sizes = found["data"]["items"], cover["size"], cover["lower_bound"]
    return *(f"{size:,}" for size in sizes), f"{seconds:.1f}", f"{peak:.2f}"


def fashion() -> None:
    path = dataset("fashion-mnist")
    ours = run_command("cover", path, "-t", "hflip", "--epsilon", 2.5, "--samples", "all")
    x = ow.load(path).x.float() / 255
    both, rows = (x.flatten(1), x.flip(-1).flatten(1)), 3000

    def some_distances() -> None:
        for part in both[0][:rows].split(500):
            torch.minimum(*(torch.cdist(part, view) for view in both))

    theirs = timed(some_distances)[1] * len(x) / rows
    print_table(
        ("Fashion-MNIST", "Cover", "Proven bound", "Seconds", "Peak GiB"), [describe(*ours)]
    )
    print(f"cdist alone, scaled up from {rows} rows: {theirs:.0f} s, {theirs / ours[1]:.1f} times")


def cifar() -> None:
    runs = [run_command("cover", dataset("cifar10"), *CROPS, "--samples", n) for n in SIZES]
    rows = [describe(*run) for run in runs]
    print_table(("CIFAR-10", "Cover", "Proven bound", "Seconds", "Peak GiB"), rows)
    thousands, seconds = np.array(SIZES) / 1000, np.array([run[1] for run in runs])
    terms, _ = nnls(np.stack([thousands**k for k in range(3)], axis=1), seconds)
    print("Seconds ≈ {:.1f} + {:.2f} k + {:.3f} k², for k thousand images".format(*terms))
    total = sum(term * (IMAGENET / 1000) ** k for k, term in enumerate(terms))
    print(f"Estimate for {IMAGENET:,}: {total * torch.get_num_threads() / 3600:.0f} core-hours")
