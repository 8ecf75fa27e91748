"""Train on the wider cases with compare, and write their accuracies as out/wider_truth.csv."""

from __future__ import annotations

import argparse
import csv

import orbitwise as ow
from benchmarks.advice.cases import WIDER
from benchmarks.common import output_path


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="five seeds for every case")
    is_full = parser.parse_args(arguments).full
    with output_path("wider_truth.csv").open("w", newline="", buffering=1) as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(("dataset", "transform", "seed", "test_accuracy"))
        for name, case in WIDER.items():
            settings = {"seeds": 1, **case.training, **({"seeds": 5} if is_full else {})}
            result = ow.compare(
                case.load(), transforms=case.specs, samples=case.samples, **settings
            )
            print(name, result, sep="\n", flush=True)
            for entry in result.candidates:
                for seed, accuracy in enumerate(entry.accuracies):
                    table.writerow((name, entry.transform, seed, f"{accuracy:.4f}"))
