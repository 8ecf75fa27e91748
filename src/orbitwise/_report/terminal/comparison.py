"""The layout of ``compare``."""

from orbitwise._compare import Comparison, Trained
from orbitwise._report.parts import (
    Blocks,
    counted,
    data_heading,
    note,
    percent,
    points,
    span,
    table,
    text,
)

_OUTCOME_STYLES = {"hit": "green", "miss": "bold red"}


def layout(result: Comparison) -> Blocks:
    yield from data_heading(result.data)
    yield text(
        f"{result.architecture}, {result.method}, {counted(result.epochs, 'epoch')}, "
        f"{counted(result.seeds, 'seed')}, {counted(result.test_items, 'test item')}"
    )
    yield table(
        (
            "transformation",
            f">{result.metric}",
            ">gain",
            ">95% interval",
            "rank said",
            ">score",
            "outcome",
        ),
        map(_row, result.candidates),
    )
    if result.field:
        yield text(result.field.summary, "bold")
        if tested := [c for c in result.candidates if c.field_accuracy is not None]:
            rows = ((c.transform, percent(c.field_accuracy)) for c in tested)
            yield table(("transformation", f">{result.metric} in the field"), rows)
        else:
            yield note("The field images have no labels, so nothing was tested on them.")
    if result.seeds == 1:
        yield note("With one seed, the intervals cover the test items only, not luck in training.")
    else:
        yield note("Gains are in points, paired by seed. unclear: these runs cannot tell.")


def _row(entry: Trained) -> tuple[object, ...]:
    return (
        entry.transform,
        percent(entry.test_accuracy),
        points(entry.gain),
        span(entry.interval),
        entry.predicted_verdict or "–",
        "–" if entry.predicted_score is None else points(entry.predicted_score),
        text(entry.outcome or "–", _OUTCOME_STYLES.get(entry.outcome or "", "")),
    )
