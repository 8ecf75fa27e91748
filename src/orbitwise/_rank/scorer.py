"""Scoring transformations on one sample, each against the same baseline."""

import functools
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from orbitwise._core.executor import Executor, Workers, on_all_cores
from orbitwise._core.progress import progress
from orbitwise._core.storage import PathLike
from orbitwise._core.transformation import Transformation
from orbitwise._rank import effects
from orbitwise._rank.budget import Clock
from orbitwise._rank.cache import Cache
from orbitwise._rank.effects import Confusion, Estimate
from orbitwise._rank.meter import Measurement, Meter, Trial, is_product, may_shift
from orbitwise._rank.proxy.two_scales import acts_on_detail
from orbitwise._rank.settings import SETTINGS
from orbitwise._rank.terms import Terms, damped, expected_gain, variety
from orbitwise._samples.intervals import for_each_of
from orbitwise.transforms._grammar import product, spec_of
from orbitwise.transforms._moving import relabelled, relabels
from orbitwise.transforms._products import leaves

_SIDE_BY_SIDE = 8


class Scorer:
    """It asks its meter for each measurement once, and answers questions from those."""

    def __init__(
        self,
        meter: Meter,
        executor: Executor = None,
        clock: Clock | None = None,
        cache: PathLike | None = None,
    ) -> None:
        self.meter, self.data, self.groups = meter, meter.data, meter.groups
        self.as_trained = replace(meter.data)
        """Only for reading strengths against: its ``form`` is that of the items in training."""
        vars(self.as_trained)["form"] = replace(meter.data.form, shape=meter.trained)
        self.objective, self.is_fine_tuning = meter.task.objective, meter.features is not None
        self.weights = SETTINGS.fine_tuning if self.is_fine_tuning else meter.task.weights
        self.accuracy = self.objective.skill(torch.from_numpy(meter.proxy.plain.probabilities))
        """Or mean AP or R²: of the proxy model on left-out examples, with no transformation."""
        self.clock, self.executor = clock or Clock(), executor
        self._workers = Workers(executor, meter)
        self._cache = None if cache is None else Cache(cache, meter)
        self._known: dict[object, Measurement] = {}
        self._resizes = functools.cache(meter.resizes)
        self._pace = 0.0

    @functools.cached_property
    def width(self) -> int:
        """How many measurements are made at once."""
        if self.executor is not None:
            return self._workers.width
        # A large sample keeps all cores busy by itself, and needs the memory.
        return min(torch.get_num_threads(), _SIDE_BY_SIDE) if self.meter.proxy.model.is_exact else 1

    def has_time(self, rounds: float = 1, *, keeping: float = 0) -> bool:
        """For so many rounds of ``width`` measurements at the pace so far, with seconds to keep."""
        return self.clock.left - keeping > rounds * self._pace

    def score_all(self, steps: Sequence[Transformation], *, as_whole: bool = False) -> None:
        """Measure them side by side: on the executor, or else on the local cores."""
        wanted = {_key(r): r for step in steps for r in self._needs(step, as_whole)}
        for key, trial in wanted.items():
            if key not in self._known and self._cache and (kept := self._cache.load(trial)):
                self._known[key] = kept
        if not (missing := [r for key, r in wanted.items() if key not in self._known]):
            return
        started = time.monotonic()
        missing.sort(key=lambda trial: not trial.as_whole)  # so that no worker ends alone
        with progress("Scoring", len(missing)) as advance:
            for trial, found in self._measure(missing):
                self._known[_key(trial)] = found
                if self._cache:
                    self._cache.save(trial, found)
                advance(1)
        pace = (time.monotonic() - started) / -(-len(missing) // self.width)
        self._pace = max(pace, (pace + self._pace) / 2)

    def is_scored(self, step: Transformation, *, as_whole: bool = False) -> bool:
        return all(_key(trial) in self._known for trial in self._needs(step, as_whole))

    def measurement(self, step: Transformation, *, as_whole: bool = False) -> Measurement:
        self.score_all([step], as_whole=as_whole)
        return self._known[_key(next(self._needs(step, as_whole)))]

    def terms(self, step: Transformation, *, as_whole: bool = False) -> Terms:
        """``as_whole`` gives a single step as many views as the products that it is set beside."""
        if len(parts := _parts(step)) > 1:
            return functools.reduce(Terms.plus, (self.terms(p, as_whole=as_whole) for p in parts))
        found = self.measurement(step, as_whole=as_whole)
        patches, shift, spread = found.patches, np.zeros_like(found.shift), found.spread
        if self.data.form.kind == "image" and not is_product(step) and acts_on_detail(step):
            # The proxy model's fixed filters gain from any smoothing. No trained network did.
            patches, spread = patches - max(0, patches.mean()), 0
        if self.is_fine_tuning:
            measured = (patches + found.backbone) / 2
        else:
            if is_product(step):  # so that a translation stays free within a product
                shift = sum((self.terms(s).shift for s in leaves(step) if may_shift(s)), shift)
            elif found.shift.mean() < 0:
                shift = damped(found.shift)
            measured, patches = patches + shift / 2, damped(patches)
        credit = variety(spread, max(0, self.accuracy), float(measured.mean()))
        loss = SETTINGS.looseness * found.looseness
        blind_spots = self._resizes(step), self.looks_strange(step)
        return Terms(patches, shift, found.backbone, credit, found.outcome, loss, *blind_spots)

    def gains(self, transformation: Transformation) -> np.ndarray:
        """Per example. Their mean is the score."""
        return self.terms(transformation).gains(self.weights)

    def score(self, step: Transformation, *, as_whole: bool = False) -> float:
        return float(self.terms(step, as_whole=as_whole).gains(self.weights).mean())

    def effect(self, transformation: Transformation, confidence: float = 0.95) -> Estimate:
        return self.terms(transformation).effect(self.weights, self.groups, confidence)

    def expected_gain(self, step: Transformation) -> tuple[float, float] | None:
        factors = SETTINGS.gain_fine_tuning if self.is_fine_tuning else self.meter.task.gain
        return expected_gain(self.score(step), factors)

    def lead(
        self,
        step: Transformation,
        other: Transformation,
        confidence: float,
        *,
        as_whole: bool = False,
    ) -> Estimate:
        """In what is measured: the credit for variety would favour any further step."""
        self.score_all([step, other], as_whole=as_whole)
        measured = self.weights._replace(variety=0)
        mine, theirs = (self.terms(s, as_whole=as_whole).gains(measured) for s in (step, other))
        return effects.estimate(mine - theirs, self.groups, confidence)

    def merged(self, step: Transformation, *, or_nearly: bool = False) -> list[Confusion]:
        """Among the data's own classes, which "no object here" is not."""
        if (labels := self.objective.labels) is None:
            return []
        outcome = self.terms(step).outcome
        found = effects.confusions(outcome, labels, self.groups)
        found = effects.most_confused(outcome, labels) if or_nearly and not found else found
        numbers = self.objective.numbers.tolist()
        found = [Confusion(numbers[c.first], numbers[c.second], c.share) for c in found]
        return [pair for pair in found if pair.second < len(self.data.classes)]

    def harmed(self, gains: np.ndarray) -> list[int]:
        """The classes or tags that clearly lose."""
        numbers = self.objective.numbers
        members = self.objective.members[: np.searchsorted(numbers, len(self.data.classes))]
        return [int(numbers[c]) for c in effects.harmed_classes(gains, members, self.groups)]

    def looks_strange(self, step: Transformation) -> bool:
        """Whether the views of a group are clearly unlike the data."""
        if not step.is_group or (found := self.measurement(step).strangeness) is None:
            return False
        return effects.estimate(found, self.groups[: len(found)], SETTINGS.strange).low > 0

    def relabelled(self, step: Transformation) -> Transformation | None:
        """The step with the change of labels that goes with it, if that clearly does better."""
        if is_product(step) or (found := self.measurement(step).relabelling) is None:
            return None
        changed = relabelled(step, found)
        return changed if self.lead(changed, step, SETTINGS.preference).low > 0 else None

    def confidence_among(self, steps: Sequence[Transformation]) -> float:
        """For each interval in a table of these steps."""
        self.score_all(steps)
        return effects.allowing_for_many([self.gains(step) for step in steps], self.groups)

    def learns_anything(self, steps: Sequence[Transformation], among: int = 0) -> bool:
        """Whether the model beats chance with any of them. If not, differences mean nothing.

        They may be the first ``among`` so many.
        """
        self.score_all(steps)
        confidence = for_each_of(among or len(steps), SETTINGS.above_chance)
        found = (torch.from_numpy(self.terms(step).outcome.probabilities) for step in steps)
        evidence = map(self.objective.evidence, found)
        return any(effects.estimate(e, self.groups, confidence).low > 0 for e in evidence)

    def _needs(self, step: Transformation, as_whole: bool) -> Iterator[Trial]:
        for part in _parts(step):
            yield Trial(part, is_product(part) or (as_whole and not part.is_group))
            if is_product(part) and not self.is_fine_tuning:
                yield from map(Trial, filter(may_shift, leaves(part)))

    def _measure(self, trials: Sequence[Trial]) -> Iterator[tuple[Trial, Measurement]]:
        if self.executor is not None:
            return self._workers.run(Meter.measure, trials)
        return zip(trials, on_all_cores(self.meter.measure, trials, self.width), strict=True)


def _key(trial: Trial) -> object:
    return spec_of(trial.step) or tuple(leaves(trial.step)), trial.as_whole


def _parts(step: Transformation) -> list[Transformation]:
    """A step that changes labels is measured alone, and its gain is added to the others'."""
    if not (is_product(step) and relabels(step)):
        return [step]
    plain = [leaf for leaf in leaves(step) if not relabels(leaf)]
    return [product(*plain), *filter(relabels, leaves(step))]
