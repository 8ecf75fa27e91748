"""A sample of the data and its scorer, from which ``rank``, ``check`` and ``compare`` start."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from orbitwise._core.dataset import Dataset
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import check_views
from orbitwise._core.executor import Executor
from orbitwise._core.storage import PathLike
from orbitwise._core.transformation import Transformation
from orbitwise._field import Field, FieldStudy, study_field
from orbitwise._io import DataLike, Source, open_source
from orbitwise._models.backbones import Backbone
from orbitwise._rank import notes
from orbitwise._rank.advice import Advice, for_the_field
from orbitwise._rank.budget import Clock
from orbitwise._rank.explain import policy_pictures
from orbitwise._rank.meter import Meter, Trial
from orbitwise._rank.policy.field import FieldNeeds
from orbitwise._rank.policy.order import by_priority
from orbitwise._rank.proxy.backbone import open_features
from orbitwise._rank.proxy.tasks import task_of
from orbitwise._rank.proxy.two_scales import in_a_window
from orbitwise._rank.resolution.choice import Resolution, choose_resolution
from orbitwise._rank.resolution.meters import MeterFactory
from orbitwise._rank.resolution.sample import Sample, sample_for_backbone, sample_for_patches
from orbitwise._rank.scorer import Scorer
from orbitwise._rank.settings import DEFAULT_SAMPLES, SETTINGS
from orbitwise._samples.near_copies import related_groups
from orbitwise._samples.sampling import part_of
from orbitwise._samples.summary import summarise
from orbitwise.transforms._candidates import default_candidates
from orbitwise.transforms._grammar import parse, product
from orbitwise.transforms._registry import STOCK_RECIPES
from orbitwise.transforms._scale import TrainingScale
from orbitwise.transforms._steps import family_of

_USUAL_CANDIDATES, _POLICY_TRIALS = 22, 10  # about, for the budget of a backbone
_PILOT_ITEMS, _FEWEST_ITEMS, _FEWEST_MEASURES = 32, 100, 14
_SHARE_FOR_CANDIDATES = 0.7  # of the time that is left; the policy gets the rest


@dataclass(frozen=True, kw_only=True)
class Analysis:
    source: Source
    data: Dataset
    scorer: Scorer | None
    """None where the targets allow no scores."""
    native_side: int
    seed: int
    device: torch.device
    clock: Clock
    balance: bool
    features: str | None
    resolution: Resolution
    field: FieldStudy | None

    @property
    def as_trained(self) -> Dataset:
        """The sample that strengths in pixels are read against."""
        return self.scorer.as_trained if self.scorer else self.data

    def as_analysed(self, step: Transformation) -> Transformation:
        """What the step comes to on the sample's shrunk images."""
        return self.scorer.meter.as_analysed(step) if self.scorer else step

    def usual_candidates(self) -> list[Transformation]:
        """The baseline, the single steps and the stock recipes that suit the data."""
        stock = [t for t in map(parse, STOCK_RECIPES) if t.obstacle(self.data.form) is None]
        singles = default_candidates(self.as_trained)
        if self.features is not None:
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

    def with_field(self, advice: Advice, **options: Any) -> Advice:
        """``options`` are those of :func:`for_the_field`."""
        if self.field is None:
            return advice
        steps = self.field.steps
        needs = FieldNeeds(steps, self.as_trained.form.shape, self.field.unexplained(steps))
        return for_the_field(advice, self.scorer, needs, **options)

    def _field_result(self, study: FieldStudy, advice: Advice) -> Field:
        left_out = {s: str(advice.left_out[s]) for s in study.steps if s in advice.left_out}
        held, score = [step for step in study.steps if step not in left_out], None
        if held and self.scorer and advice.is_informed:
            score = self.scorer.lead(product(*held), parse("none"), 0.95).mean
        return study.result(left_out, score)

    def shared_fields(self, advice: Advice) -> dict[str, Any]:
        """What the results of ``rank`` and ``check`` both hold."""
        scorer, remarks = self.scorer, list(self.resolution.notes)
        if scorer is None:
            remarks += (warnings := [str(self.resolution.obstacle)])
        else:
            warnings = [] if advice.is_informed else [notes.cannot_tell(scorer)]
            remarks += [
                *warnings,
                *notes.remarks(self.data, scorer, self.balance, self.native_side),
            ]
            warnings[:0] = notes.wrong_pairs(scorer.meter) + notes.hidden_groups(scorer.meter)
            warnings += notes.harmful_requirements(scorer, advice)
            if self.resolution.larger and scorer.has_time(4):
                remarks += (detail := notes.hidden_detail(scorer.meter, self.resolution.larger()))
                warnings += detail
        warnings += notes.little_visible(visible := self.resolution.visible)
        summary = replace(summarise(self.data, self.seed), visible=visible and visible.objects)
        pictured, pipeline = self.data, self.as_analysed(advice.pipeline)
        if scorer and (windows := self.resolution.windows):
            pictured, pipeline = (
                windows,
                in_a_window(pipeline, windows.form.shape, scorer.meter.zoom),
            )
        return {
            "data": summary,
            "field": self.field and self._field_result(self.field, advice),
            "stand_in_accuracy": scorer and scorer.accuracy,
            "chance_accuracy": scorer and scorer.objective.chance,
            "metric": scorer.meter.task.metric if scorer else "accuracy",
            "features": self.features,
            "notes": tuple(remarks),
            "warnings": (*summary.warnings, *warnings),
            "native_side": self.native_side,
            "train_size": self.resolution.scale.size,
            "train_crop": self.resolution.scale.crop,
            **policy_pictures(pictured, pipeline, self.seed),
        }


def analyse(
    data: DataLike,
    labels: Any = None,
    *,
    candidates: int | None = None,
    features: Any = None,
    balance: bool = True,
    views: int | None = None,
    samples: Any = DEFAULT_SAMPLES,
    seed: int = 0,
    size: Any = None,
    field: DataLike = None,
    train_size: int | None = None,
    train_crop: int | None = None,
    usual_scale: Callable[[int], tuple[int | None, int | None]] | None = None,
    in_training_pixels: bool = False,
    device: str | torch.device = "cpu",
    executor: Executor = None,
    budget: float | str | None = None,
    cache: PathLike | None = None,
    **reading: Any,
) -> Analysis:
    """With ``rank``'s arguments, and about how many ``candidates`` will be scored.

    Strengths in pixels are for the sample's own shape, unless they are ``in_training_pixels``.
    ``usual_scale`` gives the training size and crop for images of a side, where none is stated.
    """
    scale, may_assume = TrainingScale.given(train_size, train_crop), not (size or features)
    if scale and (features is not None or scale.side <= SETTINGS.larger_sides[-1]):
        size = size or scale.side
    clock, most, place = Clock(budget), check_views(views), resolve_device(device)
    network = None if features is None else open_features(features, place)
    source = open_source(data, labels, **reading)
    if isinstance(network, Backbone):
        count = (candidates or _USUAL_CANDIDATES) + _POLICY_TRIALS
        may_shrink = samples is DEFAULT_SAMPLES and place.type == "cpu"
        sample = sample_for_backbone(
            source, samples, seed, size, network, count, may_shrink=may_shrink
        )
    else:
        sample = sample_for_patches(source, samples, seed, size)
    if clock.is_set and notes.reason_not_to_judge(sample.data, related_groups(sample.data)) is None:
        sample = _affordable(sample, clock, seed, place, network)
    study = None if field is None else study_field(source, sample.data, field, seed)
    is_shrunk = sample.native_side > min(sample.data.form.shape[1:]) and not sample.data.has_views
    if usual_scale and is_shrunk and may_assume and not scale:
        scale = TrainingScale.given(*usual_scale(sample.native_side))
    factory = MeterFactory(
        sample=sample.data, seed=seed, device=place, balance=balance, most=most, network=network
    )
    resolution = choose_resolution(source, sample, factory, scale, may_assume, in_training_pixels)
    name = getattr(features, "__name__", type(features).__name__)
    return Analysis(
        source=source,
        data=resolution.data,
        scorer=Scorer(resolution.meter, executor, clock, cache) if resolution.meter else None,
        resolution=resolution,
        field=study,
        native_side=sample.native_side,
        seed=seed,
        device=place,
        clock=clock,
        balance=balance,
        features=None if features is None else name if callable(features) else str(features),
    )


def _affordable(
    sample: Sample, clock: Clock, seed: int, device: torch.device, network: Any
) -> Sample:
    """Fewer items, where a trial on a few shows that not even the usual steps would fit."""
    data = sample.data
    if len(data) <= _FEWEST_ITEMS:
        return sample
    task = task_of(part_of(data, _PILOT_ITEMS, seed), seed, balance=True)
    if task.is_dense:  # its cost is in the points, which fewer images would not lessen
        return sample
    groups = task.examples.owners.numpy()
    meter = Meter(
        task, groups, seed, device, sample=data, most=SETTINGS.backbone_views, network=network
    )
    started = time.monotonic()
    meter.measure(Trial(parse("noise")))
    each = (time.monotonic() - started) / _PILOT_ITEMS
    each *= 1 if network else SETTINGS.fewest_views / SETTINGS.backbone_views
    count = max(_FEWEST_ITEMS, int(clock.left / (_FEWEST_MEASURES * each)))
    if count >= len(data):
        return sample
    note = f"To fit the budget, {count:,} of the {len(data):,} items were used."
    return Sample(part_of(data, count, seed), sample.native_side, (*sample.notes, note))
