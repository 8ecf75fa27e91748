"""Train with masks, boxes and numbers, and append what the table lacks. It takes an hour."""

import argparse
import csv
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import pandas

import orbitwise as ow
from benchmarks.advice.cases import FROM_SCRATCH
from benchmarks.advice.detector import trained_precision
from benchmarks.common import dataset, print_table

TABLE = Path(__file__).with_name("targets_truth.csv")

STEPS = ("hflip", "vflip", "rot90", "rotate:10", "rotate:180", "crop:0.125", "resized-crop:0.35")
STEPS += ("jitter:0.4", "hue:0.3", "noise:0.15")
SWAP = "hflip:relabel=0/1,2/3,4/5,6/7,8/9"


def _load(name: str, size: int, samples: int | str = "all") -> ow.Dataset:
    return ow.load(dataset(f"targets/{name}"), size=size, samples=samples)


def _mirrored_digits() -> ow.Dataset:
    return ow.load(FROM_SCRATCH["mnist, mirrored"].load(), samples=50)


CASES: dict[str, Callable[[], ow.Dataset]] = {
    "camvid": partial(_load, "camvid", 48, 150),
    "steering": partial(_load, "steering", 32),
    "wbc": partial(_load, "wbc", 48, 80),
    "bccd": partial(_load, "bccd", 64),
    "mirrored digits": _mirrored_digits,
}
"""The very items that every seed trains on. Each has the test set that came with the data."""

SPECS = {
    **dict.fromkeys(CASES, STEPS),
    "steering": (*STEPS, "hflip:relabel=negate"),
    "mirrored digits": ("hflip", SWAP),
}


def _trained(data: ow.Dataset, spec: str, seed: int, **options: object) -> float:
    fixed = {"validation": 0, "views": 1, "size": "native", "device": "cpu"}
    return ow.train(data, transforms=spec, seed=seed, **fixed, **options).test_accuracy


_TRAINERS = {
    "camvid": partial(_trained, epochs=40),
    "steering": partial(_trained, model="cnn:16", epochs=30),
    "wbc": partial(_trained, epochs=60),
    "bccd": partial(trained_precision, epochs=50),
    "mirrored digits": partial(_trained, model="cnn:16", epochs=100),
}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--case", action="append", choices=CASES, help="By default, all.")
    parser.add_argument("--table", type=Path, default=TABLE)
    options = parser.parse_args(arguments)
    names = options.case or list(CASES)
    for seed in range(options.seeds):
        for name in names:
            train_missing(name, ("none", *SPECS[name]), seed, options.table)
    for name in names:
        found = gains(name, options.table)
        rows = ([spec, *(f"{gain:+.1f}" for gain in row)] for spec, row in found.iterrows())
        print_table([name, *(f"seed {seed}" for seed in found)], rows)


def runs(table: Path = TABLE) -> pandas.DataFrame:
    """``metric`` is a share: of mean IoU, R², AP at an IoU of 0.5, or accuracy."""
    return pandas.read_csv(table)


def gains(name: str, table: Path = TABLE) -> pandas.DataFrame:
    """Specs×seeds, over ``none``, in points."""
    found = 100 * runs(table).query("case == @name").pivot_table("metric", "spec", "seed")
    return found - found.loc["none"]


def train_missing(name: str, specs: Iterable[str], seed: int, table: Path = TABLE) -> None:
    done = set(runs(table).query("case == @name and seed == @seed")["spec"])
    if not (missing := [spec for spec in specs if spec not in done]):
        return
    data = CASES[name]()
    for spec in missing:
        metric = _TRAINERS[name](data, spec, seed)
        with table.open("a", newline="") as file:
            csv.writer(file, lineterminator="\n").writerow((name, spec, seed, f"{metric:.4f}"))
