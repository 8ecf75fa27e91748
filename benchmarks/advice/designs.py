"""Scores that could have done the ranking, each as a number per transformation."""

from __future__ import annotations

import numpy as np
import torch

import orbitwise as ow
from orbitwise._core.dataset import in_content_order
from orbitwise._rank.scorer import Scorer

SHIPPED = "score"


def all_designs(data: ow.Dataset, ranking: ow.Ranking, seed: int) -> dict[str, dict[str, float]]:
    scorer = Scorer(in_content_order(data), seed, torch.device("cpu"))
    clean_model = ow.train(data, validation=0, epochs=20, seed=seed).model
    found = {}
    for candidate in ranking.candidates:
        spec, cover = candidate.transform, candidate.covers[-1]
        orbit = scorer.orbit(ow.transforms.parse(spec))
        outcomes = scorer.outcomes(orbit.transformation)
        fit, complexity = scorer.proxy.log_evidence(orbit)
        audit = ow.audit(clean_model, data, transforms=spec, views=4, samples=500)
        found[spec] = {
            SHIPPED: candidate.score,
            "augmented kernel model alone": outcomes.augmented.gains.mean(),
            "invariant kernel model alone": outcomes.invariant.gains.mean(),
            "evidence of the invariant kernel": fit - complexity,
            "orbit nearest-neighbour margin": neighbour_margin(data, spec, seed),
            "affinity": audit[spec].mean_accuracy,
            "covering number": -cover.size,
            "normalised covering number": -(cover.normalised or len(data)),
        }
    return {design: {spec: found[spec][design] for spec in found} for design in found["none"]}


def neighbour_margin(data: ow.Dataset, spec: str, seed: int) -> float:
    """How much nearer an item is to its own class than to any other, relative to both."""
    distances = ow.distances(data, spec, views=6, seed=seed).direct + np.diag([np.inf] * len(data))
    same = (data.y[:, None] == data.y).numpy()
    own, other = (distances.min(1, where=mask, initial=1e9) for mask in (same, ~same))
    return float(np.mean((other - own) / (other + own + 1e-12)))
