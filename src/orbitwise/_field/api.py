"""From two sets of images to the steps that close the gap between them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch

from orbitwise._core.dataset import Dataset, classes_or_one, in_content_order, keys_of
from orbitwise._core.errors import Error
from orbitwise._core.form import to_float
from orbitwise._core.orbit import Orbit
from orbitwise._core.result import NOT_IN_JSON, Record
from orbitwise._core.transformation import Transformation
from orbitwise._field.fitting import ShiftFinder
from orbitwise._field.gap import Gap
from orbitwise._field.shifts import FieldShift
from orbitwise._field.statistics import Statistics
from orbitwise._io import DataLike, Source
from orbitwise._samples.sampling import part_of
from orbitwise.transforms._grammar import parse, product
from orbitwise.transforms._steps import portable

FEWEST_IMAGES = 30
_MOST_IMAGES, _LARGEST_SIDE, _SMALLEST_SIDE = 500, 128, 12
_PIXELS, _FITTED_IMAGES = 2**20, (96, 500)  # for each shift that is tried
_VIEWS, _WITHIN_RADIUS, _EXAMPLES = 8, 0.95, 4


@dataclass(frozen=True, eq=False, kw_only=True)
class Field(Record):
    """How the images where the model will run differ from the training set. All is estimated."""

    source: str
    items: int
    differs: bool
    """Whether they differ beyond chance, and beyond what another mix of classes explains."""
    summary: str
    """One sentence, such as "Field images are darker and softer."."""
    steps: tuple[str, ...]
    """The specs that close the gap, the most useful first. The policy holds them."""
    covered: float
    """The share of the field images within the radius of a training image. That radius holds 95%
    of the training images' own nearest neighbours."""
    covered_with: float
    """The same, with views of the training images under ``steps``."""
    unexplained: float
    """The share of the gap, as a distance, that ``steps`` leave; 0 if that is within chance."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Steps that would close more of it, each with the reason against it."""
    clean_score: float | None = None
    """The score of ``steps`` on the training images, where below 0 is a cost."""
    examples: np.ndarray | None = field(default=None, metadata=NOT_IN_JSON)
    """Rows of a field image, its nearest training image, and its nearest view under the steps."""


class FieldStudy:
    """The shifts are found at once. Which of their steps the policy can hold is settled later."""

    def __init__(self, training: Dataset, images: Dataset, seed: int) -> None:
        self.training, self.images, self.seed = training, images, seed
        self.statistics = statistics = Statistics(training.x)
        self.gap = Gap(statistics(training.x), classes_or_one(training), statistics(images.x))
        rng = np.random.default_rng(seed)
        self.usual, self.limit = self.gap.by_chance(rng)
        count = int(np.clip(_PIXELS // math.prod(training.form.shape[1:]), *_FITTED_IMAGES))
        self._rows = rng.permutation(len(training))[:count]
        self._finder = ShiftFinder(training, self._rows, statistics, self.gap)
        self._shifts: dict[Transformation, FieldShift] = {
            parse(portable(shift.step, training.form.shape)): shift
            for shift in self._finder.find(self.usual, self.limit)
        }

    @property
    def steps(self) -> list[Transformation]:
        """The most useful first, with lengths as shares of the side."""
        return list(self._shifts)

    def unexplained(self, steps: Sequence[Transformation]) -> float:
        """See :attr:`Field.unexplained`."""
        left = self._finder.left([self._shifts[step] for step in steps])
        if min(left, self.gap.size) <= self.limit:
            return 0.0
        return math.sqrt(min((left - self.usual) / (self.gap.size - self.usual), 1))

    def result(self, left_out: dict[Transformation, str], clean_score: float | None) -> Field:
        steps = [step for step in self.steps if step not in left_out]
        differs = self.gap.size > self.limit
        covered, covered_with, examples = self._coverage(steps)
        return Field(
            source=self.images.source,
            items=len(self.images),
            differs=differs,
            summary=self._summary(differs),
            steps=tuple(step.spec for step in steps),
            covered=covered,
            covered_with=covered_with,
            unexplained=self.unexplained(steps),
            left_out={step.spec: why for step, why in left_out.items()},
            clean_score=clean_score,
            examples=examples,
        )

    def _summary(self, differs: bool) -> str:
        if not differs:
            return "Field images look like the training images."
        *others, last = dict.fromkeys(s.kind.words for s in self._shifts.values()) or [""]
        if not last:
            return "Field images differ in a way that no step imitates."
        return f"Field images are {' and '.join(filter(None, (', '.join(others), last)))}."

    def _coverage(self, steps: Sequence[Transformation]) -> tuple[float, float, np.ndarray]:
        """One way, as a cover is: how near is each field image to the training images' orbits?"""
        data, whitening = self.training, self.gap.whitening
        own, theirs = (torch.from_numpy(v @ whitening) for v in (self.gap.training, self.gap.field))
        radius = torch.cdist(own, own).fill_diagonal_(np.inf).amin(1).quantile(_WITHIN_RADIUS)
        before, nearest = torch.cdist(theirs, own).min(1)
        shown = before.argsort()[(torch.arange(_EXAMPLES) + 1) * len(before) // (_EXAMPLES + 1)]
        after, pictures = before.clone(), to_float(data.x[nearest[shown]]).float()
        orbit = Orbit.plan(product(*steps), data.form, most=_VIEWS, drawn=_VIEWS, seed=self.seed)
        views = orbit.evenly_spread().views(
            data.x[self._rows], keys_of(data)[self._rows], torch.float32
        )
        for view in list(views)[1:]:
            points = torch.from_numpy(self.statistics(view) @ whitening)
            distances, which = torch.cdist(theirs, points).min(1)
            is_nearer = (distances < after)[shown]
            pictures[is_nearer] = to_float(view[which[shown][is_nearer]]).float()
            after = after.minimum(distances)
        plain = (to_float(x).float() for x in (self.images.x[shown], data.x[nearest[shown]]))
        shares = (float((distances <= radius).double().mean()) for distances in (before, after))
        return next(shares), next(shares), torch.stack((*plain, pictures), 1).numpy()


def study_field(source: Source, sample: Dataset, images: DataLike, seed: int) -> FieldStudy:
    """The sample is read again, as large as it is stored, up to a limit."""
    if sample.form.kind != "image" or sample.has_views:
        raise Error(f"--field compares single images, and {sample.source} holds none. Drop it.")
    rows = np.sort(source.rows_of(part_of(sample, 2 * _MOST_IMAGES, seed)))
    sizes, side = set(source.sizes(rows)), min(source.side(sample), _LARGEST_SIDE)
    is_kept = len(sizes) == 1 and math.prod(*sizes) <= _LARGEST_SIDE**2
    training = in_content_order(source.decode(rows, sizes.pop() if is_kept else side))
    found = in_content_order(source.unlabelled(images, training, _MOST_IMAGES, seed))
    for data, name in ((found, "--field"), (training, "The training set")):
        if len(data) < FEWEST_IMAGES or side < _SMALLEST_SIDE:
            raise Error(
                f"{name} ({data.source}) has {len(data)} images of {side} pixels. To tell a shift "
                f"from chance, give at least {FEWEST_IMAGES}, of {_SMALLEST_SIDE} pixels or more."
            )
    return FieldStudy(training, found, seed)
