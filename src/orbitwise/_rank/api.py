"""Which transformations help?"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from typing_extensions import Unpack

from orbitwise._core.dataset import Dataset, keys_of, subset
from orbitwise._core.device import resolve_device
from orbitwise._core.errors import check_views
from orbitwise._core.executor import Executor
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.result import NOT_IN_JSON, Reported
from orbitwise._core.storage import PathLike
from orbitwise._core.transformation import Transformation, require_applicable
from orbitwise._cover import Covered, Resources, Solver, check_radii, cover_each
from orbitwise._io import DataLike, Reading
from orbitwise._rank import effects, explain
from orbitwise._rank.policy.constraints import Constraints
from orbitwise._rank.policy.search import Decision, PolicySearch
from orbitwise._rank.policy.sweep import Sweep, sweep_all
from orbitwise._rank.proxy.backbone import backbone_features
from orbitwise._rank.resolution import detail_warning, read_for_analysis
from orbitwise._rank.scorer import Judge, reason_not_to_judge
from orbitwise._samples.sampling import balanced_sample
from orbitwise._samples.summary import DataSummary, summarise
from orbitwise.transforms._candidates import Specs, default_candidates, parse_candidates
from orbitwise.transforms._policy_file import write_policy

_MOST_COVERED_ITEMS = 2000
_LISTED_COVER_VIEWS, _DRAWN_COVER_VIEWS = 48, 8
_SECONDS_PER_COVER = 0.25

_NO_SIGNAL = (
    "Cannot tell: the stand-in model does no better than chance on these labels. Check them, or "
    "raise --samples or --size."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate(Covered):
    """One transformation's verdict, beside its covers."""

    verdict: str = "unknown"
    """``helps``, ``neutral``, ``harms``, ``unknown`` or ``not-applicable``."""
    score: float = 0.0
    """Higher is better, and ``none`` is 0. Only the sign and the order are promised."""
    interval: tuple[float, float] = (0.0, 0.0)
    """95%, widened to allow for the number of candidates."""
    score_views: int = 0
    class_scores: tuple[float, ...] = ()
    """The score within each of ``data.classes``."""
    confuses: tuple[tuple[str, str], ...] = ()
    """Pairs of classes that it makes harder to tell apart, worst first."""
    collisions: tuple[explain.Collision, ...] = ()
    remark: str | None = None
    """Why it is not applicable, or that it helps most classes and merges others."""
    examples: np.ndarray | None = field(default=None, metadata=NOT_IN_JSON)
    """A few of the items, transformed."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Ranking(Reported):
    """What :func:`orbitwise.rank` returns. ``result["hflip"]`` finds a candidate."""

    data: DataSummary
    candidates: tuple[Candidate, ...]
    """Best first."""
    policy: str
    """The spec to train with."""
    decisions: tuple[Decision, ...]
    """Why each step is in the policy or out of it."""
    sweeps: tuple[Sweep, ...]
    judged: bool
    """False where the labels allow no scores; ``notes`` says why."""
    stand_in_accuracy: float | None
    """Held out, and without any transformation."""
    features: str | None
    """The backbone that scored, if not the built-in features."""
    cover_rows: np.ndarray
    """The rows that the covers are of: ``data.rows``, or a part of a large sample."""
    notes: tuple[str, ...]

    def __getitem__(self, transform: str) -> Candidate:
        return {candidate.transform: candidate for candidate in self.candidates}[transform]

    def save_policy(self, path: PathLike) -> None:
        """Write the policy as JSON. Whatever takes a spec takes that file."""
        size = min(self.data.shape[1:]) if self.data.kind == "image" else None
        write_policy(path, self.policy, size, [asdict(decision) for decision in self.decisions])


def rank(
    data: DataLike,
    labels: Any = None,
    *,
    transforms: Specs | None = None,
    sweep: bool | None = None,
    forbid: Specs | None = None,
    require: Specs | None = None,
    features: PathLike | Callable[[Tensor], Any] | None = None,
    epsilon: float | Iterable[float] | None = None,
    views: int | None = None,
    samples: int | Literal["all"] = 1000,
    seed: int = 0,
    size: int | Literal["native"] | None = None,
    device: str | torch.device = "cpu",
    executor: Executor = None,
    **reading: Unpack[Reading],
) -> Ranking:
    """Rank transformations by how much a model gains from ignoring them. No network is trained.

    Args:
        transforms: Specs, transformations or callables. By default, those that suit the data.
        sweep: Also try other strengths. By default, unless ``transforms`` or ``features`` is set.
        forbid: Never in the policy, even as the result of two other steps.
        require: Always in the policy.
        features: Score with a pretrained backbone: a Hugging Face name or folder, or a module.
        views: The most views of an item. By default the score uses 8, and more on small samples.
        size: The analysed side in pixels. By default 32, or up to 64 for a few large images.
        executor: A ``concurrent.futures`` executor or a Dask client to spread candidates over.

    The other arguments are those of :func:`cover`.
    """
    given, radii, most = parse_candidates(transforms), check_radii(epsilon), check_views(views)
    constraints, place = Constraints.parse(forbid, require), resolve_device(device)
    sample, larger = read_for_analysis(
        data, labels, samples=samples, seed=seed, size=size, **reading
    )
    for step in constraints.required:
        require_applicable(step, sample.form)
    constraints.check(sample.form.shape)
    tried = given or default_candidates(sample)
    usable = [t for t in tried if t.obstacle(sample.form) is None]

    judge, notes, sweeps = None, [], []
    if reason := reason_not_to_judge(sample):
        notes.append(reason)
    else:
        backbone = None if features is None else backbone_features(features, sample.form, place)
        judge = Judge(sample, seed, place, most=most, features=backbone)
    covered = _part_to_cover(sample, seed)
    candidates = _with_covers(covered, usable, radii, most, seed, place)
    informed = None
    if judge is not None:
        judge.score_all(usable, executor)
        confidence = judge.confidence_among(usable)
        candidates = [
            _scored(c, t, judge, confidence) for c, t in zip(candidates, usable, strict=True)
        ]
        if judge.learns_anything():
            informed = judge
        else:
            blank: dict[str, Any] = {"confuses": (), "collisions": (), "remark": None}
            candidates = [replace(c, verdict="unknown", **blank) for c in candidates]
            notes.append(_NO_SIGNAL)
        notes += detail_warning(judge, larger if features is None else None, place)
    if informed and (given is None and features is None if sweep is None else sweep):
        sweeps = sweep_all(informed, usable, executor)
    search = PolicySearch(informed, constraints, sample.form.shape)
    search.run(usable, sweeps)

    candidates.sort(key=lambda candidate: -candidate.score)
    candidates += [_not_applicable(t, sample) for t in tried if t not in usable]
    return Ranking(
        data=summarise(sample, seed),
        candidates=tuple(candidates),
        policy=search.spec,
        decisions=tuple(search.decisions),
        sweeps=tuple(sweeps),
        judged=judge is not None,
        stand_in_accuracy=None if judge is None else float(judge.plain_hits().mean()),
        features=None if features is None else _name_of(features),
        cover_rows=np.sort(covered.rows),
        notes=tuple(notes),
    )


def _name_of(features: Any) -> str:
    return (
        getattr(features, "__name__", type(features).__name__)
        if callable(features)
        else str(features)
    )


def _part_to_cover(data: Dataset, seed: int) -> Dataset:
    """Covers cost the square of the sample, and do not decide the ranking."""
    if len(data) <= _MOST_COVERED_ITEMS:
        return data
    labels = None if data.y is None else data.y.numpy()
    return subset(data, balanced_sample(keys_of(data), labels, _MOST_COVERED_ITEMS, seed))


def _with_covers(
    data: Dataset,
    transformations: Sequence[Transformation],
    radii: Sequence[float],
    most: int | None,
    seed: int,
    device: torch.device,
) -> list[Candidate]:
    orbits = [
        Orbit.plan_small(
            t, data.form, most=most, listed=_LISTED_COVER_VIEWS, drawn=_DRAWN_COVER_VIEWS, seed=seed
        )
        for t in transformations
    ]
    solver, items = (
        Solver("exact", _SECONDS_PER_COVER, Resources(device)),
        explain.example_items(data),
    )
    candidates = []
    with progress("Covering", len(orbits)) as advance:
        for orbit, covered in zip(orbits, cover_each(data, orbits, radii, solver), strict=True):
            examples = explain.example_views(items, orbit)
            candidates.append(Candidate(**vars(covered), examples=examples))
            advance(1)
    return candidates


def _scored(
    candidate: Candidate, step: Transformation, judge: Judge, confidence: float
) -> Candidate:
    effect, outcome, orbit = judge.effect(step, confidence), judge.outcome(step), judge.orbit(step)
    found, names = effects.confusions(outcome, judge.labels, judge.groups), judge.data.classes
    by_class = explain.class_gains(outcome, judge.labels)
    return replace(
        candidate,
        verdict=effect.verdict,
        score=effect.mean,
        interval=(effect.low, effect.high),
        score_views=orbit.size,
        class_scores=by_class,
        confuses=tuple((names[c.first], names[c.second]) for c in found),
        collisions=explain.collisions(judge, orbit, found),
        remark=explain.mixed_effect(by_class, found, names),
    )


def _not_applicable(transformation: Transformation, data: Dataset) -> Candidate:
    return Candidate(
        transform=transformation.spec,
        views=0,
        whole_orbit=False,
        class_distance=None,
        kernel=None,
        plan=None,
        covers=(),
        verdict="not-applicable",
        remark=transformation.obstacle(data.form),
    )
