"""Does select find the invariance that the data have, and refuse one that they lack?"""

from __future__ import annotations

import argparse
import functools

import orbitwise as ow
from benchmarks.common import dataset, print_table, save_json, timed

# The data, how they are turned, the candidate, and the right answer.
CASES = (("fashion-mnist", "rot90", "rot90", "rot90"), ("mnist", "none", "rot180", "none"))


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=3, help="independent samples of the data")
    parser.add_argument("--method", choices=["laplace", "kernel"], default="laplace")
    parser.add_argument("--full", action="store_true", help="select's default runs, not one each")
    options = parser.parse_args(arguments)
    rows = []
    for name, turn, candidate, right in CASES:
        for seed in range(options.seeds):
            data = ow.load(dataset(name), samples=options.samples, seed=seed)
            x = ow.transforms.parse(turn)(data.x, seed=seed)
            ask = functools.partial(ow.select, x, data.y, transforms=candidate, seed=seed)
            runs = {} if options.full else {"seeds": 1}
            result, seconds = timed(functools.partial(ask, method=options.method, **runs))
            chosen = result.candidates[0].transform
            rows.append(
                (
                    f"{name}, {'upright' if turn == 'none' else 'turned'}",
                    seed,
                    candidate,
                    *(f"{result[spec].log_evidence:.0f}" for spec in ("none", candidate)),
                    f"{chosen} ({'right' if chosen == right else 'wrong'})",
                    f"{seconds / len(result.candidates):.0f}",
                )
            )
    headings = "data", "seed", "candidate", "none", "with it", "chosen", "seconds a candidate"
    print_table(headings, rows)
    save_json("selection", [dict(zip(headings, row, strict=True)) for row in rows])
