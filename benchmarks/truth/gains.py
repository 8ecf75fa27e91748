"""Print what each recipe gained over `none`, seed by seed."""

import argparse
from pathlib import Path

import pandas

from benchmarks.common import print_table
from benchmarks.truth.cases import SET_ASIDE
from benchmarks.truth.train import RESULTS


def gains(name: str, table: Path = RESULTS, column: str = "metric") -> pandas.DataFrame:
    """Specs×seeds, and more is better: points of ``metric``, or per cent of ``loss`` saved."""
    runs = _latest(table).query("case == @name")
    found = runs.pivot_table(column, "spec", "seed", sort=False)
    plain = found.loc["none"]
    return 100 * (found - plain if column == "metric" else 1 - found / plain).drop("none")


def trained_cases(table: Path = RESULTS) -> list[str]:
    return list(pandas.read_csv(table).case.unique())


def _latest(table: Path) -> pandas.DataFrame:
    """Rows compare only within a setup, so each case keeps the one that it was last run with."""
    runs = pandas.read_csv(table)
    return runs[runs.setup == runs.groupby("case").setup.transform("last")]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, default=RESULTS)
    parser.add_argument("--set-aside", action="store_true", help="Show the final test's cases.")
    options = parser.parse_args(arguments)
    for name, runs in _latest(options.table).groupby("case", sort=False):
        if (name in SET_ASIDE) != options.set_aside:
            continue
        plain = 100 * runs.query("spec == 'none'").metric.mean()
        metric, loss = (gains(name, options.table, column) for column in ("metric", "loss"))
        rows = (
            [
                f"`{spec}`",
                *(" ".join(f"{x:+.1f}" for x in t.loc[spec].dropna()) for t in (metric, loss)),
            ]
            for spec in metric.index
        )
        title = f"{name}: {plain:.1f} with none, {runs.seconds.median():.0f} s a training"
        print_table([title, "Points gained", "Loss saved, %"], rows)
