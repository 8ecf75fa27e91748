"""Verdicts and a policy for one sample. ``rank`` reports them, and ``compare`` checks them."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch

from orbitwise._core.dataset import Dataset, Rows
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import check_views
from orbitwise._core.executor import Executor
from orbitwise._core.storage import PathLike
from orbitwise._core.transformation import Transformation
from orbitwise._io import DataLike
from orbitwise._models.backbones import Backbone
from orbitwise._rank.clock import Clock
from orbitwise._rank.effects import Estimate
from orbitwise._rank.explain import policy_pictures
from orbitwise._rank.meter import Meter, Request
from orbitwise._rank.notes import fine_tuning_hint, reason_not_to_judge, remarks
from orbitwise._rank.policy.admission import Admission
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.decisions import Cause, Decision, Why
from orbitwise._rank.policy.order import by_priority, in_order
from orbitwise._rank.policy.search import PolicySearch
from orbitwise._rank.policy.sweep import Sweep, sweep_all, swept_steps
from orbitwise._rank.proxy.backbone import open_features
from orbitwise._rank.proxy.tasks import task_of
from orbitwise._rank.resolution import (
    detail_warning,
    native_side,
    read_for_analysis,
    read_for_backbone,
)
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import SETTINGS
from orbitwise._samples.near_copies import related_groups
from orbitwise._samples.sampling import part_of
from orbitwise._samples.scenes import scenes
from orbitwise.transforms._candidates import default_candidates
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._registry import STOCK_RECIPES
from orbitwise.transforms._steps import family_of

_DEFAULT_SAMPLES = 1000
_USUAL_CANDIDATES, _POLICY_TRIALS = 22, 10  # about, for the budget of a backbone
_PILOT_ITEMS, _FEWEST_ITEMS, _FEWEST_MEASURES = 32, 100, 14
_SHARE_FOR_CANDIDATES = 0.7  # of the time that is left; the policy gets the rest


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
        clock: Clock | None = None,
        cache: PathLike | None = None,
    ) -> None:
        self.seed, self.device, self.balance = seed, device, balance
        self.executor, self.clock, self._most, self._cache = executor, clock or Clock(), most, cache
        self._network = None if features is None else open_features(features, device)
        self.native_side = min(data.form.shape[1:])
        self._notes: list[str] = []
        self._read_larger: Callable[[], Dataset] | None = None
        self.data = self._affordable(data) if self.clock.is_set else data
        self.informed: Scorer | None = None
        """The scorer, once a :meth:`forecast` has shown that its model beats chance."""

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
        budget: float | str | None = None,
        cache: PathLike | None = None,
        **reading: Any,
    ) -> Advice:
        """With ``rank``'s arguments, and about how many ``candidates`` will be scored."""
        clock, most, place = Clock(budget), check_views(views), resolve_device(device)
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
        how = {"most": most, "features": network, "balance": balance, "executor": executor}
        advice = cls(sample, seed, place, **how, clock=clock, cache=cache)
        advice.native_side = native_side(data, sample)
        advice._notes, advice._read_larger = notes + advice._notes, larger
        return advice

    @cached_property
    def scorer(self) -> Scorer | None:
        """None where the targets allow no scores."""
        if reason_not_to_judge(self.data):
            return None
        return Scorer(self._meter(self.data), self.executor, self.clock, self._cache)

    def account(self, features: Any, policy: Transformation) -> dict[str, Any]:
        """The fields that the results of ``rank`` and ``check`` share."""
        scorer, name = self.scorer, getattr(features, "__name__", type(features).__name__)
        return {
            "stand_in_accuracy": scorer and scorer.accuracy,
            "chance_accuracy": scorer and scorer.objective.chance,
            "metric": scorer.meter.task.metric if scorer else "accuracy",
            "features": None if features is None else name if callable(features) else str(features),
            "notes": tuple(self._all_notes()),
            "native_side": self.native_side,
            **policy_pictures(self.data, policy, self.seed),
        }

    def _all_notes(self) -> list[str]:
        """What a reader should know. It follows the scoring."""
        if (scorer := self.scorer) is None:
            return [*self._notes, str(reason_not_to_judge(self.data))]
        found = remarks(scorer, informed=self.informed is not None, balance=self.balance)
        if self._scenes is not None:
            found.append(
                f"The images look like frames of footage, so each of {self._scenes.max() + 1} "
                "scenes was left out whole. If you know the recordings, name them with --group."
            )
        if not scorer.is_fine_tuning:
            found += fine_tuning_hint(self.data, self.native_side)
            if self._read_larger and scorer.has_time(4):
                found += detail_warning(scorer.meter, self._read_larger(), self._meter)
        return self._notes + found

    def usual_candidates(self) -> list[Transformation]:
        """The single steps and the stock recipes that suit the data."""
        stock = [t for t in map(parse, STOCK_RECIPES) if t.obstacle(self.data.form) is None]
        singles = default_candidates(self.data)
        if self._network is not None:
            singles = [t for t in singles if (family := family_of(t)) and not family.is_rare]
        return singles + stock

    def within_budget(
        self, candidates: Sequence[Transformation], *, typed: bool
    ) -> list[Transformation]:
        """Those that there is time for: ``typed`` ones in their order, or the most usual first."""
        if (scorer := self.scorer) is None or not self.clock.is_set:
            return list(candidates)
        kept = self.clock.left * (1 - _SHARE_FOR_CANDIDATES)
        baseline, *waiting = candidates if typed else by_priority(candidates)
        for start in range(0, len(waiting), scorer.width):
            scorer.score_all(waiting[start : start + scorer.width])
            if not scorer.has_time(keeping=kept):
                break
        return [step for step in candidates if step is baseline or scorer.is_scored(step)]

    def forecast(self, candidates: Sequence[Transformation]) -> list[Forecast]:
        """The first candidate is the baseline."""
        if (scorer := self.scorer) is None:
            return [Forecast(Estimate(0.0, 0.0, 0.0), "unknown")] * len(candidates)
        scorer.score_all(candidates)
        if scorer.learns_anything(candidates):
            self.informed = scorer
        confidence = scorer.confidence_among(candidates)
        found = [scorer.effect(candidate, confidence) for candidate in candidates]
        return [Forecast(e, e.verdict if self.informed else "unknown") for e in found]

    def relabellings(self, steps: Sequence[Transformation]) -> dict[Transformation, Transformation]:
        """For each step that does better with a change of labels, the step with that."""
        if (scorer := self.scorer) is None:
            return {}
        return {step: found for step in steps if (found := scorer.relabelled(step))}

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
        is_swept = not (typed or scorer.is_fine_tuning) if sweep is None else sweep
        sweeps = sweep_all(scorer, candidates, whole=bool(sweep)) if is_swept else []
        search = PolicySearch(Admission(scorer, constraints, adapts=is_swept or not typed))
        stock = [candidate for candidate in candidates if candidate.spec in STOCK_RECIPES]
        search.run([*candidates, *swept_steps(sweeps)], stock)
        whole = in_order(list(search.steps))
        score = scorer.score(whole)
        return Policy(whole, search.decisions, sweeps, score, self.expected_gain(score))

    def expected_gain(self, score: float) -> tuple[float, float] | None:
        assert self.scorer is not None
        is_fine_tuning, task = self.scorer.is_fine_tuning, self.scorer.meter.task
        return expected_gain(score, SETTINGS.gain_fine_tuning if is_fine_tuning else task.gain)

    @cached_property
    def _scenes(self) -> Rows | None:
        """With classes, the frames of a scene could not be told from a class of its own."""
        return None if self.data.targets is None else scenes(self.data)

    def _meter(self, data: Dataset) -> Meter:
        task = task_of(data, self.seed, self.balance)
        groups = related_groups(data) if (cut := self._scenes) is None else cut
        groups = groups[task.examples.owners.numpy()]
        return Meter(task, groups, self.seed, self.device, most=self._most, network=self._network)

    def _affordable(self, data: Dataset) -> Dataset:
        """Fewer items, where a trial on a few shows that not even the usual steps would fit."""
        if len(data) <= _FEWEST_ITEMS or reason_not_to_judge(data):
            return data
        task = task_of(part_of(data, _PILOT_ITEMS, self.seed), self.seed, self.balance)
        if task.is_dense:  # its cost is in the points, which fewer images would not lessen
            return data
        options = {"most": SETTINGS.backbone_views, "network": self._network}
        meter = Meter(task, task.examples.owners.numpy(), self.seed, self.device, **options)
        started = time.monotonic()
        meter.measure(Request(parse("noise")))
        each = (time.monotonic() - started) / _PILOT_ITEMS
        each *= 1 if self._network else SETTINGS.fewest_views / SETTINGS.backbone_views
        count = max(_FEWEST_ITEMS, int(self.clock.left / (_FEWEST_MEASURES * each)))
        if count >= len(data):
            return data
        self._notes.append(f"To fit the budget, {count:,} of the {len(data):,} items were used.")
        return part_of(data, count, self.seed)


def expected_gain(score: float, factors: tuple[float, float]) -> tuple[float, float] | None:
    """In the task's metric. None where there is none to expect."""
    if score <= SETTINGS.negligible:
        return None
    return factors[0] * score - SETTINGS.gain_slack, factors[1] * score + SETTINGS.gain_slack
