"""rank's policy, trained beside nothing, flip and crop, and TrivialAugment."""

from __future__ import annotations

import argparse
import statistics

import numpy as np

import orbitwise as ow
from benchmarks.advice.cases import MAIN
from benchmarks.common import dataset, print_table
from orbitwise._rank.effects import estimate

RECIPES = ("none", "hflip+crop:4", "trivialaugment")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=MAIN)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args(arguments)
    rows, leads = [], {recipe: [] for recipe in RECIPES}
    for name in options.datasets:
        data = ow.load(dataset(name))
        policy = ow.rank(data).policy
        result = ow.compare(
            data,
            transforms=[policy, RECIPES[1]],
            baseline="trivialaugment",
            samples=1000,
            seeds=options.seeds,
        )
        cells = []
        for recipe in RECIPES:
            paired = np.subtract(result[policy].accuracies, result[recipe].accuracies)
            lead = estimate(100 * paired, np.arange(options.seeds))
            leads[recipe].append(lead.mean)
            cells.append(f"{lead.mean:+.1f} ({lead.low:+.1f} to {lead.high:+.1f})")
        rows.append((name, f"`{policy}`", f"{100 * result[policy].test_accuracy:.1f}", *cells))
        print(*rows[-1], flush=True)
    rows.append(("Mean", "", "", *(f"{statistics.fmean(found):+.1f}" for found in leads.values())))
    print_table(("Data", "Policy", "Accuracy", *(f"Lead over `{r}`" for r in RECIPES)), rows)
