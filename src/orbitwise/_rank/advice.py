"""Verdicts and a policy for one sample. ``rank`` reports them, and ``compare`` checks them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from orbitwise._core.dataset import Dataset
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import check_views
from orbitwise._core.executor import Executor
from orbitwise._core.transformation import Transformation
from orbitwise._io import DataLike
from orbitwise._models.backbones import Backbone
from orbitwise._rank.effects import Estimate
from orbitwise._rank.notes import fine_tuning_hint, remarks
from orbitwise._rank.policy.admission import Admission
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.decisions import Cause, Decision, Why
from orbitwise._rank.policy.order import in_order
from orbitwise._rank.policy.search import PolicySearch
from orbitwise._rank.policy.sweep import Sweep, sweep_all, swept_steps
from orbitwise._rank.proxy.backbone import open_features
from orbitwise._rank.resolution import (
    detail_warning,
    native_side,
    read_for_analysis,
    read_for_backbone,
)
from orbitwise._rank.scorer import Scorer, reason_not_to_judge
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._candidates import default_candidates
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._registry import STOCK_RECIPES
from orbitwise.transforms._steps import family_of

_DEFAULT_SAMPLES = 1000
_USUAL_CANDIDATES, _POLICY_TRIALS = 22, 10  # about, for the budget of a backbone


@dataclass(frozen=True)
class Forecast:
    effect: Estimate
    verdict: str


@dataclass(frozen=True)
class Policy:
    whole: Transformation
    decisions: Sequence[Decision]
    sweeps: Sequence[Sweep] = ()
    score: float | None = None
    expected_gain: tuple[float, float] | None = None


class Advice:
    def __init__(
        self,
        data: Dataset,
        seed: int,
        device: torch.device,
        *,
        most: int | None = None,
        features: Any = None,
        balance: bool = True,
        executor: Executor = None,
    ) -> None:
        self.data, self.executor, self.device, self.balance = data, executor, device, balance
        self.native_side = min(data.form.shape[1:])
        self._notes: list[str] = []
        self._read_larger: Callable[[], Dataset] | None = None
        self.obstacle = reason_not_to_judge(data)
        self.scorer: Scorer | None = None
        if self.obstacle is None:
            network = None if features is None else open_features(features, device)
            self.scorer = Scorer(data, seed, device, most=most, network=network, balance=balance)

    @classmethod
    def read(
        cls,
        data: DataLike,
        labels: Any = None,
        *,
        candidates: int | None = None,
        features: Any = None,
        balance: bool = True,
        views: int | None = None,
        samples: Any = _DEFAULT_SAMPLES,
        seed: int = 0,
        size: Any = None,
        device: str | torch.device = "cpu",
        executor: Executor = None,
        **reading: Any,
    ) -> Advice:
        """With ``rank``'s arguments, and about how many ``candidates`` will be scored."""
        most, place = check_views(views), resolve_device(device)
        network = None if features is None else open_features(features, place)
        options: dict[str, Any] = {"samples": samples, "seed": seed, "size": size, **reading}
        if isinstance(network, Backbone):
            count = (candidates or _USUAL_CANDIDATES) + _POLICY_TRIALS
            may_shrink, larger = samples == _DEFAULT_SAMPLES and place.type == "cpu", None
            sample, notes = read_for_backbone(
                data, labels, network, count, may_shrink=may_shrink, **options
            )
        else:
            (sample, larger), notes = read_for_analysis(data, labels, **options), []
        advice = cls(
            sample, seed, place, most=most, features=network, balance=balance, executor=executor
        )
        advice.native_side = native_side(data, sample)
        advice._notes, advice._read_larger = notes, larger
        return advice

    def notes(self) -> list[str]:
        """What a reader should know. It follows the scoring."""
        if (scorer := self.scorer) is None:
            return [*self._notes, str(self.obstacle)]
        found = remarks(scorer, informed=self.informed is not None, balance=self.balance)
        if scorer.features is None:
            found += fine_tuning_hint(self.data, self.native_side)
            found += detail_warning(scorer, self._read_larger, self.device)
        return self._notes + found

    @property
    def informed(self) -> Scorer | None:
        """The scorer, if anything that it has scored so far beat chance."""
        return self.scorer if self.scorer and self.scorer.learns_anything() else None

    def usual_candidates(self) -> list[Transformation]:
        """The single steps and the stock recipes that suit the data."""
        stock = [t for t in map(parse, STOCK_RECIPES) if t.obstacle(self.data.form) is None]
        singles = default_candidates(self.data)
        if self.scorer and self.scorer.features:
            singles = [t for t in singles if (family := family_of(t)) and not family.is_rare]
        return singles + stock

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
        sweep: bool | None = None,
        typed: bool = False,
    ) -> Policy:
        """Follows :meth:`forecast`. Unless swept, ``typed`` candidates enter only as they are."""
        scorer, constraints = self.informed, constraints or Constraints((), ())
        if scorer is None:
            kept = constraints.required
            reasons = [Why(Cause.REQUIRED).decision(step, included=True) for step in kept]
            return Policy(in_order(kept), reasons)
        sweep = not typed and scorer.features is None if sweep is None else sweep
        sweeps = sweep_all(scorer, candidates, self.executor) if sweep else []
        search = PolicySearch(Admission(scorer, constraints, adapts=sweep or not typed))
        stock = [candidate for candidate in candidates if candidate.spec in STOCK_RECIPES]
        search.run([*candidates, *swept_steps(sweeps)], stock)
        whole = in_order(list(search.steps))
        score = scorer.score(whole)
        factors = SETTINGS.gain_fine_tuning if scorer.features else SETTINGS.gain_from_scratch
        return Policy(whole, search.decisions, sweeps, score, expected_gain(score, factors))


def expected_gain(score: float, factors: tuple[float, float]) -> tuple[float, float] | None:
    """In accuracy. None where there is none to expect."""
    if score <= SETTINGS.negligible:
        return None
    return factors[0] * score - SETTINGS.gain_slack, factors[1] * score + SETTINGS.gain_slack
