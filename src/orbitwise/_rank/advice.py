"""Verdicts and a policy for one sample. ``rank`` reports them, and ``compare`` checks them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from orbitwise._core.dataset import Dataset
from orbitwise._core.executor import Executor
from orbitwise._core.transformation import Transformation
from orbitwise._rank.effects import Estimate
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.search import PolicySearch
from orbitwise._rank.policy.sweep import Sweep, sweep_all
from orbitwise._rank.proxy.backbone import backbone_features
from orbitwise._rank.scorer import Scorer, reason_not_to_judge


@dataclass(frozen=True)
class Forecast:
    effect: Estimate
    verdict: str


class Advice:
    def __init__(
        self,
        data: Dataset,
        seed: int,
        device: torch.device,
        *,
        most: int | None = None,
        features: Any = None,
        executor: Executor = None,
    ) -> None:
        self.data, self.executor = data, executor
        self.obstacle = reason_not_to_judge(data)
        self.scorer: Scorer | None = None
        if self.obstacle is None:
            backbone = None if features is None else backbone_features(features, data.form, device)
            self.scorer = Scorer(data, seed, device, most=most, features=backbone)

    @property
    def informed(self) -> Scorer | None:
        """The scorer, if anything that it has scored so far beat chance."""
        return self.scorer if self.scorer and self.scorer.learns_anything() else None

    def forecast(self, candidates: Sequence[Transformation]) -> list[Forecast]:
        """The first candidate is the baseline."""
        if self.scorer is None:
            return [Forecast(Estimate(0.0, 0.0, 0.0), "unknown")] * len(candidates)
        self.scorer.score_all(candidates, self.executor)
        confidence, informed = self.scorer.confidence_among(candidates), self.informed
        found = [self.scorer.effect(candidate, confidence) for candidate in candidates]
        return [Forecast(effect, effect.verdict if informed else "unknown") for effect in found]

    def policy(
        self,
        candidates: Sequence[Transformation],
        constraints: Constraints | None = None,
        *,
        sweep: bool = True,
    ) -> tuple[PolicySearch, list[Sweep]]:
        """Call :meth:`forecast` on the candidates first."""
        scorer = self.informed
        sweeps = sweep_all(scorer, candidates, self.executor) if scorer and sweep else []
        search = PolicySearch(scorer, constraints or Constraints((), ()), self.data.form.shape)
        search.run(candidates, sweeps)
        return search, sweeps
