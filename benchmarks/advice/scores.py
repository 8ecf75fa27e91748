"""rank's scores and verdicts against trained gains, beside other designs and the baselines."""

from __future__ import annotations

import argparse
import statistics
from collections import defaultdict

from scipy.stats import spearmanr

import orbitwise as ow
from benchmarks.advice.cases import CASES, MAIN, WIDER, WIDER_TRUTH, read_gains
from benchmarks.advice.designs import SHIPPED, all_designs
from benchmarks.common import dataset, print_table

FIRST_SEED = 10  # the score was designed on samples with smaller seeds

Figures = dict[str, dict[str, list[float]]]
"""Per design and dataset, a value for each sample."""


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2, help="samples of each dataset")
    parser.add_argument("--sets", nargs="+", choices=["main", "wider"], default=["main", "wider"])
    parser.add_argument("--designs", action=argparse.BooleanOptionalAction, default=True)
    options = parser.parse_args(arguments)
    if "main" in options.sets:
        check(
            MAIN,
            read_gains(dataset("trained_accuracy.csv")),
            options.draws,
            with_designs=options.designs,
        )
    if "wider" in options.sets:
        check(tuple(WIDER), read_gains(WIDER_TRUTH), options.draws, with_designs=False)


def check(
    names: tuple[str, ...], truth: dict[str, dict[str, float]], draws: int, *, with_designs: bool
) -> None:
    correlations: Figures = defaultdict(lambda: defaultdict(list))
    losses: Figures = defaultdict(lambda: defaultdict(list))
    verdicts = []
    for name in names:
        gains, whole = truth[name], CASES[name].load()
        for seed in range(FIRST_SEED, FIRST_SEED + draws):
            data = ow.load(whole, samples=CASES[name].samples, seed=seed)
            ranking = ow.rank(data, transforms=list(gains), seed=seed)
            verdicts += [
                (name, c.transform, c.verdict, gains[c.transform]) for c in ranking.candidates
            ]
            shipped = {SHIPPED: {c.transform: c.score for c in ranking.candidates}}
            for design, scores in (
                all_designs(data, ranking, seed) if with_designs else shipped
            ).items():
                ordered = [scores[spec] for spec in gains]
                correlations[design][name].append(spearmanr(ordered, list(gains.values()))[0])
                losses[design][name].append(
                    max(gains.values()) - gains[max(scores, key=scores.get)]
                )

    rows = [
        (
            design,
            *(f"{mean(found, [name]):.2f}" for name in names),
            f"{mean(found, names):.2f}",
            f"{mean(losses[design], names):.1f}",
        )
        for design, found in correlations.items()
    ]
    print_table(("Spearman correlation", *names, "Mean", "Points lost by the top pick"), rows)
    print("Points lost by dataset:", {n: round(mean(losses[SHIPPED], [n]), 1) for n in names})
    if with_designs:
        leave_one_out(names, correlations, losses)
    report_verdicts(verdicts)


def mean(figures: dict[str, list[float]], names: list[str] | tuple[str, ...]) -> float:
    return statistics.fmean(value for name in names for value in figures[name])


def leave_one_out(names: tuple[str, ...], correlations: Figures, losses: Figures) -> None:
    """Pick the design on the other datasets, and scorer it on the one left out."""
    picks = {}
    for name in names:
        others = [other for other in names if other != name]
        picks[name] = max(correlations, key=lambda d, o=others: mean(correlations[d], o))
    correlation, lost = (
        statistics.fmean(mean(figures[design], [name]) for name, design in picks.items())
        for figures in (correlations, losses)
    )
    print(f"Leaving one dataset out: Spearman {correlation:.2f}, {lost:.1f} points lost; {picks}")


def report_verdicts(verdicts: list[tuple[str, str, str, float]]) -> None:
    wrong = [v for v in verdicts if v[2] == ("helps" if v[3] < -2 else "harms" if v[3] > 2 else "")]
    large = [v for v in verdicts if abs(v[3]) > 4]
    missed = [v for v in large if v[2] != ("helps" if v[3] > 0 else "harms")]
    print(f"Wrong verdicts on effects over 2 points: {len(wrong)}", wrong)
    print(f"Effects over 4 points with their verdict: {len(large) - len(missed)} of {len(large)}")
    print("Without it:", sorted({v[:2] for v in missed}), flush=True)
