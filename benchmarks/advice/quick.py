"""rank and its rivals beside real trainings, very small, on the built-in digits."""

import pandas

import orbitwise as ow
from benchmarks.advice.rivals import compared
from benchmarks.common import print_table

SPECS = ("none", "crop:2", "rotate:180")


def main(arguments: list[str]) -> None:
    data = ow.load("digits", samples=60)
    runs = {spec: ow.train(data, transforms=spec, epochs=5, views=1) for spec in SPECS}
    gains = pandas.Series(
        {s: r.test_accuracy - runs["none"].test_accuracy for s, r in runs.items()}
    )
    table = compared(data, 100 * gains, steps=10)
    print_table(("Method", *table.columns), table.round(2).itertuples())
