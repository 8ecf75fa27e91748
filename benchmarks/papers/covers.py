"""Zhu's covering numbers (Tables 9, 7 and 8) beside the least covers, and their own fast ones."""

from __future__ import annotations

import argparse
import math
from collections.abc import Sequence

import numpy as np

import orbitwise as ow
from benchmarks.common import dataset, print_table, spread
from benchmarks.papers.published import SPECS, TABLES, Table, shown
from orbitwise._cover.solvers.kmedoids import alternate


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seeds", type=int, default=3, help="samples of 1000 images")
    options = parser.parse_args(arguments)
    for number in options.tables:
        table, seeds = TABLES[number], range(options.seeds)
        path = dataset(table.data)
        samples = [ow.load(path, samples=1000, size=table.size, seed=seed) for seed in seeds]
        print(f"Table {number}, {table.data}: least, fast (published)")
        # Table 7's header seems misprinted: see the errata.
        report(table, samples, [TABLES[9].radii] * (number == 7) + [table.radii])


def report(
    table: Table, samples: Sequence[ow.Dataset], readings: Sequence[Sequence[float]]
) -> None:
    """A table for each reading of the radii."""
    gaps = {
        name: [
            gaps_to_medoids(ow.distances(data, SPECS[name], views=50, seed=n).matrix)
            for n, data in enumerate(samples)
        ]
        for name in table.rows
    }
    for radii in readings:
        rows, errors = [], []
        for name, row in table.rows.items():
            options = {"transforms": SPECS[name], "epsilon": radii, "views": 50}
            results = (ow.cover(data, seed=n, **options) for n, data in enumerate(samples))
            by_radius = list(zip(*(result[SPECS[name]].covers for result in results), strict=True))
            cells = []
            for radius, covers, theirs in zip(radii, by_radius, row.covers, strict=True):
                least = np.mean([cover.size for cover in covers])
                fast = np.mean([fast_cover(each, radius) for each in gaps[name]])
                unproven = "*" * any(cover.status != "optimal" for cover in covers)
                cells.append(f"{least:.0f}{unproven}, {fast:.0f} ({shown(theirs)})")
                errors += [(least - theirs, fast - theirs)] if theirs else []
            normalised = spread([cover.normalised for cover in by_radius[-1]], digits=0)
            rows.append((name, *cells, f"{normalised} ({shown((None, *row.normalised)[-1])})"))
        print_table(("", *(f"N({r})" for r in radii), f"Normalised N({radii[-1]})"), rows)
        if errors:
            print("Mean error: least {:.1f}, fast {:.1f}".format(*np.abs(errors).mean(0)))


def fast_cover(gaps: np.ndarray, radius: float) -> int:
    """The authors' shortcut: the medoids, and a centre for each item that is too far from them."""
    return len(gaps) // 10 + int((gaps > radius).sum())


def gaps_to_medoids(distances: np.ndarray) -> np.ndarray:
    """Each item's distance to the nearest of n/10 medoids.

    The medoids start as in greedy k-means++ (Arthur and Vassilvitskii 2007).
    """
    rng, count = np.random.default_rng(0), len(distances)
    squares, medoids = distances**2, [int(rng.integers(count))]
    while len(medoids) < count // 10:
        gaps = squares[medoids].min(0)
        tried = rng.choice(count, 2 + int(math.log(count // 10)), p=gaps / gaps.sum())
        medoids.append(int(tried[np.minimum(squares[tried], gaps).sum(1).argmin()]))
    return alternate(distances, np.array(medoids))[2]
