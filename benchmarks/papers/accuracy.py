"""Zhu's accuracies and gaps (Tables 9, 7 and 8) beside ResNet18 trained on a sample."""

from __future__ import annotations

import argparse

import orbitwise as ow
from benchmarks.common import chart, dataset, print_table, spread
from benchmarks.papers.published import SPECS, TABLES, shown

IMAGES_SEEN = 45_000  # per run, at the small size


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--per-class", type=int, default=100)
    parser.add_argument("--model", default="resnet18:16", help="a quarter of the usual width")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--full", action="store_true", help="all data, full width, their schedule")
    options = parser.parse_args(arguments)
    for number in options.tables:
        table = TABLES[number]
        data = ow.load(dataset(table.data), size=table.size)
        samples = min(len(data), options.per_class * len(data.classes))
        small = {"model": options.model, "samples": samples, "validation": 0}
        small["epochs"] = max(1, IMAGES_SEEN // samples)
        settings = {"model": "resnet18", "schedule": "zhu"} if options.full else small
        seeds = range(max(options.seeds, 4) if options.full else options.seeds)
        rows = []
        with chart(f"accuracy_table_{number}") as (axes,):
            for name, row in table.rows.items():
                runs = [
                    ow.train(
                        data,
                        transforms=SPECS[name],
                        size=table.size,
                        views=2,
                        seed=seed,
                        **settings,
                    )
                    for seed in seeds
                ]
                accuracies, gaps = [r.test_accuracy for r in runs], [r.gap for r in runs]
                ours = spread(accuracies, 100), spread(gaps, 100)
                rows.append((name, *ours, shown(row.accuracy), shown(row.gap)))
                axes.scatter([row.accuracy] * len(runs), [100 * a for a in accuracies], label=name)
            axes.set(title=table.data, xlabel="published accuracy, %", ylabel="our accuracy, %")
            axes.legend()
        print(f"Table {number}, {table.data}: {settings}")
        print_table(("", "Accuracy", "Gap", "Published accuracy", "Published gap"), rows)
