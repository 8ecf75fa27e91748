"""Whether the policy's families stay the same from one sample to the next."""

import argparse

import orbitwise as ow
from benchmarks.advice.cases import MAIN
from benchmarks.common import dataset
from orbitwise.transforms._products import leaves
from orbitwise.transforms._steps import step_of


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="+", default=MAIN)
    for name in parser.parse_args(arguments).datasets:
        policies = [ow.rank(dataset(name), samples=500, seed=seed).policy for seed in range(3)]
        families = [{step_of(s).name for s in leaves(ow.transforms.parse(p))} for p in policies]
        unsteady = set.union(*families) - set.intersection(*families)
        print(name, *policies, f"in some and not all: {sorted(unsteady)}", sep="\n  ", flush=True)
