"""rank's policy, trained beside the usual recipes. Finished runs are kept, and not repeated."""

import argparse
from collections.abc import Mapping

import pandas

import orbitwise as ow
from benchmarks.advice import truth
from benchmarks.advice.cases import BACKBONE, FINE_TUNING, FROM_SCRATCH, MAIN, PHOTOS
from benchmarks.common import print_table

SCRATCH_RECIPES = ("hflip+crop:4", "trivialaugment")
FINE_TUNING_RECIPES = ("none", "stock-imagenet", "stock-trivial")

Policies = Mapping[tuple[str, str], str]
"""By dataset, and by how it was asked for."""


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fine-tuning", action="store_true")
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args(arguments)
    seeds, policies = range(options.seeds), {}
    for name in PHOTOS if options.fine_tuning else MAIN:
        if options.fine_tuning:
            own = {(name, how): policy_for(name, how) for how in ("default", "--features")}
            truth.fine_tune(name, [*own.values(), *FINE_TUNING_RECIPES], seeds)
        else:
            own = {(name, "default"): policy_for(name, "default")}
            truth.train_from_scratch(name, [*own.values(), *SCRATCH_RECIPES], seeds, truth.POLICIES)
        policies |= own
    report(policies, fine_tuning=options.fine_tuning)


def policy_for(name: str, how: str) -> str:
    data = (FINE_TUNING if name in PHOTOS else FROM_SCRATCH)[name].load()
    result = ow.rank(data, **({"features": BACKBONE, "size": 96} if how == "--features" else {}))
    print(name, how, result.policy, "expecting", result.expected_gain, flush=True)
    return result.policy


def report(policies: Policies, *, fine_tuning: bool) -> None:
    runs = truth.runs(fine_tuning=True) if fine_tuning else pandas.read_csv(truth.POLICIES)
    recipes, rows = list(FINE_TUNING_RECIPES if fine_tuning else SCRATCH_RECIPES), []
    for (name, how), policy in policies.items():
        table = 100 * runs[runs.dataset == name].pivot_table("test_accuracy", "seed", "transform")
        leads = table[recipes].rsub(table[policy], axis=0).mean()
        rows.append((how, name, f"`{policy}`", table[policy].count(), table[policy].mean(), *leads))
    headings = ["How", "Data", "Policy", "Seeds", "Accuracy", *(f"Over `{r}`" for r in recipes)]
    found = pandas.DataFrame(rows, columns=headings).sort_values("How", kind="stable")
    print_table(headings, found.round(1).itertuples(index=False))
    print(found.groupby("How")[headings[5:]].mean().round(1))
