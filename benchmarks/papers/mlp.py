"""Zhu's Table 10 on ETH-80's real views: a wide MLP at several sample sizes."""

from __future__ import annotations

import argparse
import statistics

import orbitwise as ow
from benchmarks.common import chart, dataset, print_table, spread
from benchmarks.papers.published import SPECS, TABLE_10

OBJECTS_PER_CLASS = (2, 4, 7)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--full", action="store_true", help="10,000 units a layer, and 4 seeds")
    options = parser.parse_args(arguments)
    model, seeds = ("mlp", 4) if options.full else ("mlp:500", options.seeds)
    data, rows = ow.load(dataset("eth80")), []
    with chart("mlp") as (axes,):
        for name, theirs in TABLE_10.items():
            cells, means = [], []
            for per_class in OBJECTS_PER_CLASS:
                # An epoch is a single step here, so there are more than the paper's 110.
                settings = {"model": model, "epochs": 400, "validation": 0, "views": 2}
                settings["samples"] = per_class * len(data.classes)
                runs = [
                    ow.train(data, transforms=SPECS[name], seed=seed, **settings)
                    for seed in range(seeds)
                ]
                accuracies = [run.test_accuracy for run in runs]
                gap = statistics.fmean(run.gap for run in runs)
                cells.append(f"{spread(accuracies, 100, 0)} / {100 * gap:.0f}")
                means.append(100 * statistics.fmean(accuracies))
            views = [
                ow.audit(r.model, data, transforms="views")["views"].mean_accuracy for r in runs
            ]
            rows.append((name, *cells, spread(views, 100, 0), "{:.1f} / {:.1f}".format(*theirs[0])))
            axes.plot(OBJECTS_PER_CLASS, means, marker="o", label=name)
        axes.set(xlabel="objects per class", ylabel="test accuracy from above, %")
        axes.legend()
    print(f"{model}, {seeds} seeds: accuracy / gap on view 0, by objects per class")
    sizes = map(str, OBJECTS_PER_CLASS)
    print_table(("", *sizes, "7, tested on all views", "Published, 100 per class"), rows)
