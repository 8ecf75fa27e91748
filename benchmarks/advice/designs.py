"""Simpler scores that could have done the ranking, the papers' among them."""

from collections import defaultdict

import numpy as np
import pandas

import orbitwise as ow
from benchmarks.advice import truth
from benchmarks.advice.cases import FROM_SCRATCH, MAIN
from benchmarks.common import print_table
from orbitwise._rank import KernelEvidence, analyse

SEEDS = (10, 11)


def main(arguments: list[str]) -> None:
    found = defaultdict(list)
    for name in MAIN:
        gains = truth.gains(name, fine_tuning=False).mean(axis=1)
        for seed in SEEDS:
            data = ow.load(FROM_SCRATCH[name].load(), samples=1000, seed=seed)
            for design, scores in all_designs(data, list(gains.index), seed).iterrows():
                lost = gains.max() - gains[scores.idxmax()]
                found[design].append((gains.corr(scores, "spearman"), lost))
    rows = [(design, *np.mean(figures, 0).round(2)) for design, figures in found.items()]
    print_table(("Score", "Spearman", "Points lost by the top pick"), rows)


def all_designs(data: ow.Dataset, specs: list[str], seed: int) -> pandas.DataFrame:
    analysis = analyse(data, samples="all", size="native", seed=seed)
    evidence = KernelEvidence(analysis.data, analysis.scorer.groups, seed, analysis.device)
    found = {}
    for candidate in ow.rank(data, transforms=specs, seed=seed).candidates:
        spec, cover = candidate.transform, candidate.covers[-1]
        fit, complexity = evidence(analysis.scorer.meter.orbit(ow.transforms.parse(spec)))
        found[spec] = {
            "evidence of the invariant kernel": fit - complexity,
            "orbit nearest-neighbour margin": neighbour_margin(data, spec, seed),
            "covering number": -cover.size,
            "normalised covering number": -(cover.normalised or len(data)),
        }
    return pandas.DataFrame(found)


def neighbour_margin(data: ow.Dataset, spec: str, seed: int) -> float:
    """How much nearer an item is to its own class than to any other, relative to both."""
    distances = ow.distances(data, spec, views=6, seed=seed).direct + np.diag([np.inf] * len(data))
    same = (data.y[:, None] == data.y).numpy()
    own, other = (distances.min(1, where=mask, initial=1e9) for mask in (same, ~same))
    return float(np.mean((other - own) / (other + own + 1e-12)))
