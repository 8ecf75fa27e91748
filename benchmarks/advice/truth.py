"""Train whatever the truth tables lack, and append it to them. It takes hours."""

import argparse
import csv
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

import pandas

import orbitwise as ow
from benchmarks.advice.cases import FINE_TUNING, FROM_SCRATCH, MAIN
from benchmarks.common import dataset

SCRATCH, FINE_TUNED, POLICIES = (
    Path(__file__).with_name(f"{name}_truth.csv") for name in ("scratch", "finetuned", "policy")
)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    seeds = range(parser.parse_args(arguments).seeds)
    for name, case in FROM_SCRATCH.items():
        if name not in MAIN:
            train_from_scratch(name, ("none", *case.specs), seeds)
    for name, case in FINE_TUNING.items():
        fine_tune(name, ("none", *case.specs), seeds)


def runs(*, fine_tuning: bool) -> pandas.DataFrame:
    """Ours, and those that come with the data."""
    given = dataset("finetuned_accuracy.csv" if fine_tuning else "trained_accuracy.csv")
    return pandas.concat(map(pandas.read_csv, (given, FINE_TUNED if fine_tuning else SCRATCH)))


def gains(name: str, *, fine_tuning: bool, column: str = "test_accuracy") -> pandas.DataFrame:
    """Transformations×seeds, over ``none``, in points. A fall in Brier loss counts as a gain."""
    table = runs(fine_tuning=fine_tuning).query("dataset == @name")
    table = 100 * table.pivot_table(column, "transform", "seed")
    return (table - table.loc["none"]) * (-1 if column == "test_brier" else 1)


def train_from_scratch(
    name: str, specs: Iterable[str], seeds: Iterable[int], table: Path = SCRATCH
) -> None:
    case, done = FROM_SCRATCH[name], pandas.read_csv(table).query("dataset == @name")
    for seed in seeds:
        for spec in set(specs) - set(done.query("seed == @seed")["transform"]):
            options = {"samples": case.samples, "seed": seed, "validation": 0, "views": 1}
            result = ow.train(case.load(), transforms=spec, **options, **case.training)
            with table.open("a", newline="") as file:
                row = name, spec, seed, f"{result.test_accuracy:.4f}"
                csv.writer(file, lineterminator="\n").writerow(row)


def fine_tune(name: str, recipes: Iterable[str], seeds: Iterable[int]) -> None:
    """By the referee, a script beside the data that shares no training code with orbitwise."""
    done = runs(fine_tuning=True).query("dataset == @name")
    command = [sys.executable, dataset("../referee/finetune.py"), dataset(f"photos/{name}")]
    for seed in seeds:
        if missing := sorted(set(recipes) - set(done.query("seed == @seed")["transform"])):
            subprocess.run([*command, FINE_TUNED, *missing, "--seeds", str(seed)], check=True)
