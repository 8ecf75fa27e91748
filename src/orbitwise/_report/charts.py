"""The chart of each result."""

import functools
from collections.abc import Sequence

from orbitwise._audit import Audit
from orbitwise._check import Check
from orbitwise._compare import Comparison
from orbitwise._core.result import Result
from orbitwise._cover import Covered, Covering, Distances
from orbitwise._evidence import Selection
from orbitwise._io import Inspection
from orbitwise._rank import Ranking
from orbitwise._report.canvas import BLUE, GREY, INK, VERDICT_COLOURS, Chart, canvas
from orbitwise._report.overlays import as_rgb, with_targets
from orbitwise._report.parts import spec_in_lines
from orbitwise._train import Training

_NAMED_CURVES, _SHORT_LABEL = 7, 14

Row = tuple[str, float, tuple[float, float], str]
"""A label, a value, its interval and a colour."""


@functools.singledispatch
def main_chart(result: Result) -> Chart:
    raise NotImplementedError(type(result).__name__)


@main_chart.register
def _(result: Ranking) -> Chart:
    shown = [candidate for candidate in result.candidates if candidate.verdict != "not-applicable"]
    if not result.judged:
        return covering_curves(shown)
    rows = [(c.transform, c.score, c.interval, VERDICT_COLOURS.get(c.verdict, GREY)) for c in shown]
    return _intervals(rows, "score, with its 95% interval", scale=100)


@main_chart.register
def _(result: Check) -> Chart:
    rows = [
        (
            s.step,
            s.score or 0,
            s.interval or (0, 0),
            VERDICT_COLOURS["harms"] if s in result.harmful else GREY,
        )
        for s in result.steps
    ]
    return _intervals(rows, "score within the pipeline, with its 95% interval", scale=100)


@main_chart.register
def _(result: Inspection) -> Chart:
    """The items side by side; or of an older result, which has none, the classes' counts."""
    with canvas(8, 4.5) as (chart, axes):
        if result.pictures is None:
            axes.barh(result.data.classes, result.data.counts, color=BLUE)
            return chart
        axes.set_axis_off()
        items = with_targets(result.pictures, result.example_masks, result.example_boxes)
        for at, (item, example) in enumerate(zip(items, result.gallery, strict=True)):
            row, column = divmod(at, 4)
            cell = axes.inset_axes(
                (column / 4, 1 - (row + 1) / 3, 0.23, 0.27), xticks=[], yticks=[]
            )
            cell.imshow(as_rgb(item)) if item.ndim == 3 else cell.plot(item.T)
            cell.set_title((example.label or "")[:30], fontsize=8)
    return chart


@main_chart.register
def _(result: Comparison) -> Chart:
    rows = [(c.transform, c.gain, c.interval, BLUE) for c in result.candidates]
    return _intervals(rows, "gain in points, with its 95% interval", scale=100)


@main_chart.register
def _(result: Selection) -> Chart:
    best = result.candidates[0].log_evidence
    gaps = [(c.transform, c.log_evidence - best) for c in result.candidates]
    return _intervals([(n, gap, (gap, gap), BLUE) for n, gap in gaps], "log evidence less the best")


@main_chart.register
def _(result: Audit) -> Chart:
    labels = [spec_in_lines(candidate.transform) for candidate in result.candidates]
    with canvas(6, _height_for(labels)) as (chart, axes):
        places = range(len(labels))
        axes.barh(places, [100 * c.consistency for c in result.candidates], color=BLUE)
        axes.set_yticks(places, labels)
        axes.set(xlim=(0, 100), xlabel="consistency, %")
        axes.invert_yaxis()
    return chart


@main_chart.register
def _(result: Covering) -> Chart:
    return covering_curves(result.candidates)


@main_chart.register
def _(result: Distances) -> Chart:
    with canvas(5, 4) as (chart, axes):
        chart.colorbar(axes.imshow(result.matrix), label="distance")
        axes.set(title=spec_in_lines(result.transform), xlabel="item", ylabel="item")
    return chart


@main_chart.register
def _(result: Training) -> Chart:
    with canvas(6, 3.4) as (chart, axes):
        axes.plot([e.epoch for e in result.history], [e.loss for e in result.history], color=INK)
        axes.axvline(result.chosen_epoch, color=GREY, linestyle=":")
        axes.set(xlabel="epoch (dotted: the one kept)", ylabel="training loss")
        points = [
            (e.epoch, 100 * a) for e in result.history if (a := e.validation_accuracy) is not None
        ]
        if points:
            other = axes.twinx()
            other.plot(*zip(*points, strict=True), color=BLUE)
            other.set_ylabel(f"validation {result.metric}, %", color=BLUE)
    return chart


def covering_curves(candidates: Sequence[Covered], *, normalised: bool = False) -> Chart:
    """The baseline and the first few are named; the rest stay grey."""
    with canvas(4.6, 3.8) as (chart, axes):
        for number, candidate in enumerate(candidates):
            sizes = {c.epsilon: c.normalised if normalised else c.size for c in candidate.covers}
            points = sorted((radius, size) for radius, size in sizes.items() if size is not None)
            if not points:
                continue
            x, y = zip(*points, strict=True)
            if candidate.views == 1:
                axes.plot(x, y, "o--", color=INK, markersize=3, label=candidate.transform, zorder=3)
            elif number < _NAMED_CURVES:
                axes.plot(x, y, "o-", markersize=3, label=spec_in_lines(candidate.transform))
            else:
                axes.plot(x, y, color=GREY, linewidth=0.5, alpha=0.6, zorder=1)
        axes.set(
            xlabel="radius ε", ylabel=("normalised " if normalised else "") + "covering number"
        )
        if labels := axes.get_legend_handles_labels()[1]:
            columns = 4 if max(map(len, labels)) <= _SHORT_LABEL else 2
            chart.legend(fontsize=8, loc="outside lower center", ncols=columns)
    return chart


def _intervals(rows: Sequence[Row], label: str, scale: float = 1) -> Chart:
    labels = [spec_in_lines(row[0]) for row in rows]
    with canvas(6, _height_for(labels)) as (chart, axes):
        axes.axvline(0, color=GREY, linewidth=0.8)
        for place, (_, value, (low, high), colour) in enumerate(rows):
            axes.hlines(place, scale * low, scale * high, color=colour)
            axes.plot(scale * value, place, "o", color=colour)
        axes.set_yticks(range(len(rows)), labels)
        axes.set_xlabel(label)
        axes.invert_yaxis()
    return chart


def _height_for(labels: Sequence[str]) -> float:
    """In inches, for evenly spaced rows."""
    return 1 + len(labels) * (0.27 + 0.1 * max((label.count("\n") for label in labels), default=0))
