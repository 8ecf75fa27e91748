"""The default rank beside a training run, and rank on more and more items."""

from __future__ import annotations

import argparse
import tempfile
from pathlib import Path

from benchmarks.common import dataset, print_table
from benchmarks.speed.processes import run_command


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[15_000, 30_000, 60_000])
    sizes = parser.parse_args(arguments).sizes
    with tempfile.TemporaryDirectory() as scratch:
        out, path = Path(scratch), dataset("cifar10")
        runs = {
            "train, small CNN": ("train", path, "--samples", 1000, "--out", out),
            "rank, with sweeps, policy and report": ("rank", path, "--report", out / "r.html"),
        }
        found = {name: run_command(*command)[1:] for name, command in runs.items()}
    training = found["train, small CNN"][0]
    rows = [
        (name, f"{s:.0f}", f"{s / training:.1f}", f"{gib:.2f}") for name, (s, gib) in found.items()
    ]
    print_table(("1000 CIFAR-10 images", "Seconds", "Trainings", "Peak GiB"), rows)

    rows = []
    for n in sizes:
        ranked, seconds, peak = run_command(
            "rank", dataset("fashion-mnist"), "-t", "hflip", "--samples", n
        )
        rows.append((f"{ranked['data']['items']:,}", f"{seconds:.0f}", f"{peak:.2f}"))
    print_table(("rank -t hflip on Fashion-MNIST", "Seconds", "Peak GiB"), rows)
