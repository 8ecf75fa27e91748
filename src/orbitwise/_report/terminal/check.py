"""The layout of ``check``."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from orbitwise._check import Change, Check, CheckedStep
from orbitwise._report.advice import basis, each_reason_once, in_the_field, objection, why_added
from orbitwise._report.parts import (
    Answer,
    Blocks,
    Line,
    counted,
    listed,
    note,
    opening,
    points,
    span,
    spec_in_lines,
    table,
    text,
)
from orbitwise._report.words import in_words

_COLOURS = {
    "keep": "green",
    "weaken": "yellow",
    "move": "yellow",
    "strengthen": "green",
    "drop": "red",
}


def layout(result: Check) -> Blocks:
    yield from opening(result, answers(result))
    yield from _diff(result.changes)
    yield table(("step", "read as", "action", ">score", ">95% interval"), map(_row, result.steps))
    yield from (note(f"{listed(names)}: {remark}.") for remark, names in remarks(result).items())
    yield note("score: what a step adds beside the others, once those are mended.")
    if result.changes or result.harmful or result.add:
        yield text("")
        yield from map(text, (result.code or f"Mended: {result.policy}").splitlines())


def diff_lines(change: Change) -> list[str]:
    """What to do, and under it the step before and after."""
    lines = [f"- {change.old}"] * bool(change.old) + [f"+ {change.new}"] * bool(change.new)
    return [change.text, *(f"  {line}" for line in lines)]


def _diff(changes: Sequence[Change]) -> Blocks:
    yield from [text(""), text("Changes", "bold")] * bool(changes)
    for change in changes:
        first, *others = diff_lines(change)
        yield text(f"  {first}", "" if change.done else "yellow")
        yield from (text(f"  {line}", "red" if line[2] == "-" else "green") for line in others)


def answers(result: Check) -> list[Answer]:
    """The first screen."""
    moved = [Line(step.step, str(step.reason)) for step in result.steps if step.action == "move"]
    if not result.judged:
        unsure = Line("Cannot tell, so every step is kept.")
        return [
            in_the_field(result),
            Answer("Move", moved, "unknown"),
            Answer("How sure", [unsure]),
        ]
    kept = list(dict.fromkeys(s.step for s in result.steps if s.action == "keep" and not s.cause))
    keep = Line(listed(kept), f"nothing in this data speaks against {'them' if kept[1:] else 'it'}")
    more = [Line(_words(a.transform, result), why_added(a.cause)) for a in result.additions]
    needed = [step for step in result.steps if step.cause == "field"]
    stronger = [
        Line(f"{s.step}, to {_words(s.to, result)}", why_added("field")) for s in needed if s.to
    ]
    for_the_field = [Line(s.step, why_added("field")) for s in needed if s.action == "keep"]
    return [
        in_the_field(result),
        Answer("Drop", [_against(s, result) for s in result.steps if s.action == "drop"], "harms"),
        Answer(
            "Weaken", [_against(s, result) for s in result.steps if s.action == "weaken"], "unknown"
        ),
        Answer("Move", moved, "unknown"),
        Answer("Strengthen", stronger, "helps"),
        Answer("Keep", for_the_field + [keep] * bool(kept), "helps"),
        Answer("Add", each_reason_once(more), "helps"),
        Answer("How sure", list(_certainty(result))),
    ]


def remarks(result: Check) -> dict[str, list[str]]:
    """On how steps were read, each with the steps that it holds for."""
    found = defaultdict(list)
    for step in result.steps:
        if step.reason and not step.cause:
            found[step.reason].append(step.step)
    return found


def _words(spec: str, result: Check) -> str:
    return in_words(spec, result.data.classes, result.data.kind)


def _against(step: CheckedStep, result: Check) -> Line:
    why = objection(step)
    if step.relabel_spec and step.action == "drop":
        why += f". With --relabel it stays, as {_words(step.relabel_spec, result)}"
    return Line(step.step + (f", to {_words(step.to, result)}" if step.to else ""), why)


def _certainty(result: Check) -> Iterator[Line]:
    if result.field and result.field.steps:
        level = "The scores are for the training images, and do not show what the field gains."
    elif result.gain_interval is None and (result.harmful or any(s.cause for s in result.steps)):
        level = "Nothing else clearly harms, and nothing is clearly missing."
    elif result.gain_interval is None:
        level = "Nothing clearly harms, and nothing is clearly missing."
    elif result.gain_interval[0] > 0:
        level = "Fairly sure that the mended pipeline is better, and less sure by how much."
    else:
        level = "Sure of each change alone. As a whole, the difference is too small to show."
    yield Line(level, basis(result))
    if unjudged := [step for step in result.steps if step.action == "not-judged"]:
        yield Line(f"Not judged, and left in: {listed([step.step for step in unjudged])}.")
    more = f"use more than {counted(result.data.items, result.data.kind)}, or "
    yield Line(f"To be surer, {more}train with both pipelines.")


def _row(step: CheckedStep) -> tuple[object, ...]:
    figures = ("", "") if step.interval is None else (points(step.score or 0), span(step.interval))
    spec = spec_in_lines(step.spec or "", 30) if step.spec != step.step else ""
    return (
        step.step,
        text(spec.replace("\n", " ")),
        text(step.action, _COLOURS.get(step.action, "dim")),
        *figures,
    )
