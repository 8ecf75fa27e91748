"""What ``rank`` would say, for ``compare`` to check."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from orbitwise._core.dataset import Dataset
from orbitwise._core.transformation import Transformation
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.search import PolicySearch
from orbitwise._rank.policy.sweep import sweep_all
from orbitwise._rank.scorer import Judge, reason_not_to_judge
from orbitwise.transforms._candidates import default_candidates, parse_candidates


@dataclass(frozen=True)
class Forecast:
    score: float
    verdict: str


class Advice:
    def __init__(self, data: Dataset, seed: int, device: torch.device) -> None:
        self.data = data
        self.judge = None if reason_not_to_judge(data) else Judge(data, seed, device)

    def forecast(self, candidates: Sequence[Transformation]) -> list[Forecast]:
        judge = self.judge
        if judge is None:
            return [Forecast(0.0, "unknown")] * len(candidates)
        judge.score_all(candidates)
        confidence = judge.confidence_among(candidates)
        found = [judge.effect(candidate, confidence) for candidate in candidates]
        learns = judge.learns_anything()
        return [Forecast(effect.mean, effect.verdict if learns else "unknown") for effect in found]

    def shortlist(self) -> list[Transformation]:
        """The baseline, the policy, the best three candidates and the worst."""
        judge, candidates = self.judge, default_candidates(self.data)
        if judge is None:
            return candidates[:4]
        judge.score_all(candidates)
        ranked = sorted(candidates[1:], key=lambda step: -judge.outcome(step).gains.mean())
        search = PolicySearch(judge, Constraints((), ()), self.data.form.shape)
        if judge.learns_anything():
            search.run(candidates, sweep_all(judge, candidates))
        specs = [search.whole.spec, *(step.spec for step in (*ranked[:3], *ranked[-1:]))]
        return parse_candidates(specs) or []
