"""What complete exports share: resizing first, fusing steps, and owning up to the differences."""

import itertools
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orbitwise._export.source import Call
from orbitwise._export.steps import WARPS, Step
from orbitwise._export.writer import Writer

COLOURS = ("jitter", "hue")


@dataclass(frozen=True)
class Input:
    """What the model takes. The default statistics are ImageNet's."""

    size: int
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


class Complete(Writer):
    """It comes before a library's exact writer, which serves wherever this has nothing shorter."""

    def __init__(self, model: Input, task: str | None = None) -> None:
        super().__init__(task)
        self.model, self._differences = model, dict[str, None]()
        self.is_square = True
        """Whether the images have the model's size by now. If not, a crop must find theirs."""

    @abstractmethod
    def resizing(self) -> list[Call]:
        """To a square: by a central crop, or with masks and boxes by squeezing."""

    @abstractmethod
    def central_crop(self, height: int, width: int) -> Call: ...

    @abstractmethod
    def sequence(self, calls: list[Call]) -> Call: ...

    @abstractmethod
    def composed(self, first: list[Call], steps: Sequence[Step]) -> Call:
        """The calls that resize, then the steps, and then normalising."""

    @abstractmethod
    def warp(self, steps: Sequence[Step]) -> Call:
        """At most one each of rotate, scale and shear, in one resampling."""

    @abstractmethod
    def colour(self, spans: dict[str, tuple[float, float]]) -> Call:
        """Of brightness, contrast, saturation and hue."""

    def pipelines(self, steps: Sequence[Step]) -> dict[str, Call]:
        rest, first = list(steps), self.resizing()
        # Cropping the photo itself keeps its detail, and saves a resampling.
        if crop := next((s for s in steps if s.family == "resized-crop" and s.chance == 1), None):
            if any(not step.is_exact for step in steps[: steps.index(crop)]):
                self.differs("the crop comes first")
            rest.remove(crop)
            first = self.calls(crop)
        return {
            "train_transform": self.composed(first, rest),
            "eval_transform": self.composed(self.resizing(), []),
        }

    def all_calls(self, steps: Sequence[Step]) -> list[Call]:
        found: list[Call] = []
        for run in _fused(steps):
            if _job(run[0]) is None:
                found += super().all_calls(run)
                continue
            call = self._one_warp(run) if run[0].family in WARPS else self._one_colour(run)
            found.append(call if run[0].chance == 1 else self.occasionally([call], run[0].chance))
        return found

    def differs(self, how: str) -> None:
        self._differences[how] = None

    def departures(self) -> list[str]:
        return [f"Unlike the spec, {'; '.join(self._differences)}."] * bool(self._differences)

    def _one_warp(self, run: Sequence[Step]) -> Call:
        if len(run) > 1:
            self.differs("warps are fused")
        return self.warp(run)

    def _one_colour(self, run: Sequence[Step]) -> Call:
        spans = {part: step.span for step in run for part in step.parts or ("hue",)}
        if len(spans) > 1:
            self.differs("colour steps come in random order")
        return self.colour(spans)


def _job(step: Step) -> tuple[str, ...] | None:
    is_warp = step.family in WARPS and step.spacing is None
    return WARPS if is_warp else COLOURS if step.family in COLOURS else None


def _fused(steps: Sequence[Step]) -> list[list[Step]]:
    """Runs that one call can make: neighbours with one job, that every image gets."""
    runs: list[list[Step]] = []
    for step in steps:
        last = runs[-1] if runs else [replace(step, chance=0)]
        taken = set(itertools.chain(*(other.parts or [other.family] for other in last)))
        is_alike = _job(step) and _job(step) == _job(last[0]) and step.chance == last[0].chance == 1
        if is_alike and taken.isdisjoint(step.parts or [step.family]):
            last.append(step)
        else:
            runs.append([step])
    return runs
