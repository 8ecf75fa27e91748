"""The advice of `rank` beside the fine-tunings of `benchmarks/truth`.

DATA is the folder that `truth build` wrote. `rank` is told only how the training sees the images,
and with --features, which backbone it starts from.
A policy that the truth lacks is printed, for `truth train --recipe`.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas

import orbitwise as ow
from benchmarks.common import OUT, print_table
from benchmarks.truth.cases import CASES, FIXED, SET_ASIDE, STOCK
from benchmarks.truth.gains import gains, trained_cases
from benchmarks.truth.tasks import KEYPOINTS
from benchmarks.truth.train import RESULTS
from orbitwise.transforms._moving import without_relabelling

AGREEING, LARGE_LOSS = 0.6, -5

Ranker = Callable[..., ow.Ranking]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--case", action="append", choices=CASES, help="By default, all trained.")
    parser.add_argument("--features", action="store_true", help="Ask for advice on fine-tuning.")
    parser.add_argument("--table", type=Path, default=RESULTS, help="The trainings to judge by.")
    options = parser.parse_args(arguments)
    names, truth = options.case or trained_cases(options.table), options.table
    rankers = {name: ranker(options.data, name, options.features) for name in names}
    tables = {name: predictions(name, rank, truth) for name, rank in rankers.items()}
    report_order(tables, truth)
    report_losses(pandas.concat(tables))
    report_policies({name: rank() for name, rank in rankers.items()}, truth)


def ranker(folder: Path, name: str, with_features: bool) -> Ranker:
    path, window = folder / name, CASES[name].window
    path = path if path.is_dir() else path.with_suffix(".npz")
    scale = {"train_crop": window} if window else {"train_size": np.load(path)["x"].shape[1]}
    features = CASES[name].backbone if with_features else None
    return partial(ow.rank, path, features=features, cache=OUT / "cache", **scale)


def predictions(name: str, rank: Ranker, truth: Path) -> pandas.DataFrame:
    """For each recipe: its score and verdict, and the points that it gained."""
    specs = asked = list(CASES[name].recipes[1:])
    if CASES[name].task is KEYPOINTS:  # the truth's flips swap the points
        flip = rank(transforms="hflip")["hflip"].relabel_spec
        asked = [spec.replace("hflip", flip) for spec in specs]
    result = rank(transforms=asked)
    rows = [(100 * result[spec].score, result[spec].verdict) for spec in asked]
    table = pandas.DataFrame(rows, specs, ["score", "verdict"])
    return table.assign(gain=gains(name, truth).mean(axis=1)).dropna()


def report_order(tables: dict[str, pandas.DataFrame], truth: Path) -> None:
    """By the loss that was saved, which moves less with the seed than the metric does."""
    saved = {name: gains(name, column="loss") for name in trained_cases()}
    rows = {}
    for name, table in tables.items():
        mine = gains(name, truth, "loss").reindex(table.index)
        others = [t.mean(axis=1) for n, t in saved.items() if n not in (name, *SET_ASIDE)]
        blind = pandas.concat(others, axis=1).median(axis=1)
        rows[name] = [mine.mean(axis=1).corr(by, "spearman") for by in (blind, table.score)]
        rows[name].append(mine[0].corr(mine[1], "spearman"))
    found = pandas.DataFrame(rows, ["Data-blind", "Score", "Another seed"]).T
    found.loc["Mean where seeds agree"] = found[found["Another seed"] >= AGREEING].mean()
    print_table(("Case", *found.columns), found.round(2).itertuples())


def report_losses(table: pandas.DataFrame) -> None:
    losses = table[table.gain < LARGE_LOSS]
    print(f"Of {len(losses)} large losses:", losses.verdict.value_counts().to_dict())
    print(losses[losses.verdict != "harms"].round(1).to_string())
    print("Said to harm, and gained:", table.query("verdict == 'harms' and gain > 2").round(1))


def report_policies(results: dict[str, ow.Ranking], truth: Path) -> None:
    rows = []
    for name, result in results.items():
        policy = without_relabelling(ow.transforms.parse(result.policy)).spec
        won = gains(name, truth).mean(axis=1)
        gain = 0 if policy == "none" else won.get(policy, np.nan)
        leads = (gain - won.get(other, np.nan) for other in (STOCK[CASES[name].task], FIXED))
        expected = (
            "{:+.1%} to {:+.1%}".format(*result.expected_gain) if result.expected_gain else ""
        )
        rows.append((name, f"`{policy}`", expected, *(f"{x:+.1f}" for x in (gain, *leads))))
    print_table(("Case", "Policy", "Expected", "Gained", "Over stock", "Over fixed"), rows)
