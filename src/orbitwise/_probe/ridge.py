"""Held-out predictions of ridge regression, without refitting."""

from __future__ import annotations

import torch
from torch import Tensor

_STRENGTHS = torch.logspace(-3, 1.5, 10, dtype=torch.float64)


def held_out_predictions(features: Tensor, targets: Tensor, groups: Tensor) -> Tensor:
    """Each item's prediction by a model that saw nothing of its group, at the best strength."""
    centred = features.double() - features.double().mean(0)
    scaled = centred / centred.square().sum(1).mean().sqrt().clamp(min=1e-30)
    design = torch.cat((scaled, scaled.new_ones(len(scaled), 1)), dim=1)
    values, basis = torch.linalg.eigh(design @ design.T)
    sizes = groups.bincount()
    shared = [(groups == g).nonzero()[:, 0] for g in (sizes > 1).nonzero()[:, 0]]
    best = None
    for strength in _STRENGTHS:
        root = basis * (values.clamp(min=0) + strength).rsqrt()
        dual = root @ (root.T @ targets)
        residuals = dual / root.square().sum(1, keepdim=True)
        for rows in shared:
            residuals[rows] = torch.linalg.solve(root[rows] @ root[rows].T, dual[rows])
        if best is None or residuals.square().sum() < best.square().sum():
            best = residuals
    assert best is not None
    return targets - best
