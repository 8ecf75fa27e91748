"""Zhu's KL regulariser over λ on ETH-80's views, with both invariance metrics."""

from __future__ import annotations

import argparse
import statistics

import orbitwise as ow
from benchmarks.common import chart, dataset, print_table, spread

WEIGHTS = (0, 0.1, 1, 10, 100)


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--full", action="store_true", help="ResNet18, and 4 seeds")
    options = parser.parse_args(arguments)
    model, seeds = ("resnet18", 4) if options.full else ("cnn:12", options.seeds)
    data = ow.load(dataset("eth80"))
    cases = {
        f"λ = {weight:g}": {
            "method": "regularise",
            "weight": weight,
            "schedule": "zhu-strong" if weight == 100 else "zhu",
        }
        for weight in WEIGHTS
    }
    cases["augmentation"] = {"method": "augment", "schedule": "zhu"}
    shared = {"transforms": "views", "model": model, "epochs": 500, "validation": 0}
    figures = {}
    for name, settings in cases.items():
        runs = [ow.train(data, seed=seed, **shared, **settings) for seed in range(seeds)]
        audits = [ow.audit(run.model, data, transforms="views")["views"] for run in runs]
        figures[name] = {
            "Invariance loss": [run.invariance_loss for run in runs],
            "Consistency, %": [100 * run.consistency for run in runs],
            "Accuracy on view 0, %": [100 * run.test_accuracy for run in runs],
            "Accuracy on all views, %": [100 * audit.mean_accuracy for audit in audits],
        }
    headings = list(figures["augmentation"])
    rows = [
        (name, *(spread(values, digits=0 if "%" in key else 3) for key, values in found.items()))
        for name, found in figures.items()
    ]
    print(f"{model}, {seeds} seeds, on the test objects")
    print_table(("", *headings), rows)
    with chart("regulariser", panels=3) as panels:
        for axes, key in zip(panels, headings, strict=False):
            means = [statistics.fmean(found[key]) for found in figures.values()]
            axes.plot([f"{weight:g}" for weight in WEIGHTS], means[:-1], marker="o")
            axes.axhline(means[-1], linestyle="--", color="grey", label="augmentation")
            axes.set(xlabel="λ", ylabel=key)
        panels[0].legend()
