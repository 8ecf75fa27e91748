"""The covering number against sample size, as Zhu's Figure 4, on CIFAR-10 and ETH-80's views."""

from __future__ import annotations

import argparse

import orbitwise as ow
from benchmarks.common import chart, dataset, print_table
from benchmarks.papers.published import SPECS

PLANE = ("Base", "Flip", "Rotate", "Crop")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="up to 10,000 CIFAR-10 images")
    largest = (4000, 10_000) if parser.parse_args(arguments).full else ()
    studies = (
        ("cifar10", PLANE, (125, 250, 500, 1000, 2000, *largest), 7.6),
        ("eth80", (*PLANE, "3D-view"), (8, 16, 32, 56), None),
    )
    with chart("sample_size", panels=len(studies)) as panels:
        for axes, (name, rows, sizes, radius) in zip(panels, studies, strict=True):
            path, specs = dataset(name), [SPECS[row] for row in rows]
            # The paper has no radius for this data: take the middle one of those that it suggests.
            radius = radius or ow.cover(path, transforms="none")["none"].covers[1].epsilon
            results = [
                ow.cover(path, transforms=specs, epsilon=radius, views=50, samples=n) for n in sizes
            ]
            shares = {
                row: [r[SPECS[row]].covers[0].size / r.data.items for r in results] for row in rows
            }
            print(f"{name}: N({radius}) / n")
            table = [(row, *(f"{share:.2f}" for share in line)) for row, line in shares.items()]
            print_table(("n", *map(str, sizes)), table)
            for row, line in shares.items():
                axes.semilogx(sizes, line, marker="o", label=row)
            axes.set(title=f"{name}, ε = {radius}", xlabel="sample size n", ylabel="N / n")
            axes.legend()
