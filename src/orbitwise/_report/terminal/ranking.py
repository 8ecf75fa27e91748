"""The layout of ``rank``."""

import shlex
from collections.abc import Mapping

from rich.text import Text

from orbitwise._core.targets import KINDS
from orbitwise._rank import Candidate, Ranking
from orbitwise._report.advice import answers, left_out, not_applicable
from orbitwise._report.parts import (
    TONES,
    Blocks,
    note,
    opening,
    points,
    span,
    spec_in_lines,
    table,
    text,
)
from orbitwise._report.terminal.covering import range_note, size_cell
from orbitwise._report.words import steps_in


def layout(result: Ranking) -> Blocks:
    yield from opening(result, answers(result))
    if result.judged:
        lead = "Train with: "
        policy = spec_in_lines(result.policy, 80 - len(lead)).replace("\n", "\n" + " " * len(lead))
        yield Text.assemble("\n", lead, (policy, "bold green"))
    yield from _ranking(result)


def next_steps(result: Ranking, written: Mapping[str, str]) -> Blocks:
    """``written`` has the path of each file that was written, by its flag."""
    if not result.judged:
        return
    if result.policy != "none" and result.data.kind == "image" and steps_in(result.policy):
        command = ["orbitwise", "export", written.get("policy", result.policy)]
        command += ["--to", "torchvision", "--complete"]
        if "policy" not in written:  # a policy file holds these
            command += ["--task", result.data.task] * KINDS[result.data.task].has_places
            command += ["--train-size", str(result.train_size)] * bool(result.train_size)
            command += ["--train-crop", str(result.train_crop)] * bool(result.train_crop)
        yield text(f"As code:   {shlex.join(command)}")
    if "policy" in written:
        yield text(f"In Python: augment = orbitwise.transforms.parse({written['policy']!r})")
    if "report" not in written:
        yield text("Pictures:  --report why.html")


def _ranking(result: Ranking) -> Blocks:
    usable = [c for c in result.candidates if c.verdict != "not-applicable"]
    covers = [candidate.covers[-1] for candidate in usable if candidate.covers]
    headings = ["transformation", "verdict", ">score", ">95% interval"]
    headings += [">cover", ">normalised"] if covers else []
    rows = [row[: len(headings)] for c in usable for row in _rows(c, result.judged)]
    yield table(headings, rows)
    helpful = [candidate for candidate in usable if candidate.verdict == "helps"]
    if unused := left_out(result, helpful):
        yield text("Helpful alone, and left out:")
        yield from (text(f"  {', '.join(specs)}: {why}") for why, specs in unused.items())
    if safe := [s.safe_limit for s in result.sweeps if s.safe_limit and s.best]:
        yield text(f"Safe up to: {', '.join(safe)}")
    for obstacle, specs in not_applicable(result).items():
        yield text(f"Not applicable: {', '.join(specs)} ({obstacle})")
    if result.left_out:
        yield text(f"Not tried, for lack of time: {', '.join(result.left_out)}")
    if result.judged:
        yield note(
            "score: what the proxy model gains on left-out items; higher is better. "
            "unknown: this sample cannot tell."
        )
    if covers:
        yield note(
            f"cover: the fewest of {len(result.cover_rows):,} items that bring the rest within "
            f"ε = {covers[0].epsilon:g}; it ignores labels. normalised: the same, with ε shrunk as "
            "far as the classes drew together."
        )
        yield from range_note(covers)


def _rows(candidate: Candidate, judged: bool) -> list[tuple[object, ...]]:
    """A relabelling gets a row of its own, under its step's."""
    sizes = "–", "–"
    for cover in candidate.covers[-1:]:
        sizes = (
            size_cell(cover.size, cover.lower_bound),
            size_cell(cover.normalised, cover.normalised_lower_bound),
        )
    score = points(candidate.score) if judged else "–"
    rows: list[tuple[object, ...]] = [
        (candidate.transform, _verdict(candidate.verdict), score, span(candidate.interval), *sizes)
    ]
    if candidate.relabel_interval:
        figures = points(candidate.relabel_score or 0), span(candidate.relabel_interval)
        rows.append(("  relabelled", _verdict(str(candidate.relabel_verdict)), *figures, "", ""))
    return rows


def _verdict(verdict: str) -> Text:
    return text(verdict, TONES.get(verdict, ""))
