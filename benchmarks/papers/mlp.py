"""Zhu's Table 10: a wide MLP at several sample sizes, on ETH-80's real views and on CIFAR-10."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any

import orbitwise as ow
from benchmarks.common import dataset, print_table, spread
from benchmarks.papers.published import SPECS, TABLE_10


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--full", action="store_true", help="10,000 units, 1000 a class, 4 seeds")
    options = parser.parse_args(arguments)
    model, seeds = ("mlp", 4) if options.full else ("mlp:500", options.seeds)
    sizes = (100, 1000) if options.full else (100,)
    report(ow.load(dataset("cifar10")), sizes, seeds, model=model, schedule="zhu")
    # An epoch is a single step here, so there are more than the paper's 110.
    report(ow.load(dataset("eth80")), (7,), seeds, model=model, epochs=400)


def report(data: ow.Dataset, sizes: Sequence[int], seeds: int, **training: Any) -> None:
    rows = []
    for name, theirs in TABLE_10.items():
        if SPECS[name] == "views" and not data.has_views:
            continue
        cells = []
        for size in sizes:
            runs = [_run(data, SPECS[name], size, seed, training) for seed in range(seeds)]
            cells.append(" / ".join(spread(column, 100) for column in zip(*runs, strict=True)))
        rows.append((name, *cells, "{:.1f} / {:.1f}".format(*theirs[0])))
    print(f"{data.source}, {training}, {seeds} seeds: accuracy / gap, by items a class")
    print_table(("", *map(str, sizes), "Published, 100"), rows)


def _run(data: ow.Dataset, spec: str, size: int, seed: int, training: dict) -> tuple[float, float]:
    """The test accuracy, and how far below that on augmented training items it lies."""
    sample = ow.load(data, samples=size * len(data.classes), seed=seed)
    run = ow.train(sample, transforms=spec, validation=0, views=2, seed=seed, **training)
    seen = ow.audit(run.model, sample, transforms=spec, split="train")[spec].mean_accuracy
    return run.test_accuracy, seen - run.test_accuracy
