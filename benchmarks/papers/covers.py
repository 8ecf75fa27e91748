"""Zhu's covering numbers (Tables 9, 7 and 8) beside ours, with the spread over samples."""

from __future__ import annotations

import argparse

import orbitwise as ow
from benchmarks.common import dataset, print_table, spread
from benchmarks.papers.published import SPECS, TABLES, shown


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=3, help="samples of 1000 images")
    options = parser.parse_args(arguments)
    for number in options.tables:
        table = TABLES[number]
        path, specs = dataset(table.data), [SPECS[name] for name in table.rows]
        results = [
            ow.cover(path, transforms=specs, epsilon=table.radii, views=50, size=table.size, seed=s)
            for s in range(options.seeds)
        ]
        rows = []
        for name, row in table.rows.items():
            by_radius = list(zip(*(result[SPECS[name]].covers for result in results), strict=True))
            cells = [
                f"{spread([cover.size for cover in covers], digits=0)} ({shown(theirs)})"
                for covers, theirs in zip(by_radius, row.covers, strict=True)
            ]
            normalised = spread([cover.normalised for cover in by_radius[-1]], digits=0)
            rows.append((name, *cells, f"{normalised} ({shown((None, *row.normalised)[-1])})"))
        found = [cover for r in results for entry in r.candidates for cover in entry.covers]
        proven = sum(cover.status == "optimal" for cover in found)
        print(f"Table {number}, {table.data}: ours (theirs); {proven} of {len(found)} proven least")
        radii = [f"N({radius})" for radius in table.radii]
        print_table(("", *radii, f"Normalised {radii[-1]}"), rows)
