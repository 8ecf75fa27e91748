"""The layout of ``rank``."""

from rich.text import Text

from orbitwise._rank import Candidate, Cause, Decision, Ranking
from orbitwise._report.parts import (
    Blocks,
    data_heading,
    note,
    percent,
    points,
    span,
    spec_in_lines,
    table,
    text,
)
from orbitwise._report.terminal.covering import range_note, size_cell

_NEAR_PERFECT = 0.98
_VERDICT_STYLES = {"helps": "bold green", "harms": "bold red", "unknown": "yellow"}


def layout(result: Ranking) -> Blocks:
    yield from data_heading(result.data)
    yield table(
        ("transformation", "verdict", ">score", ">95% interval", ">cover", ">normalised"),
        [_row(candidate, result.judged) for candidate in result.candidates],
    )
    if result.judged:
        lead = "Train with: "
        policy = spec_in_lines(result.policy, 80 - len(lead)).replace("\n", "\n" + " " * len(lead))
        yield Text.assemble(lead, (policy, "bold green"))
    for step in result.decisions:
        if step.included:
            yield text(f"  {step.transform}: {step.reason}")
    if result.chance_accuracy is not None:
        yield text(expectation(result))
    yield from map(note, policy_notes(result))
    if helpful := [s for s in result.sweeps if any(point.verdict == "helps" for point in s.rungs)]:
        rows = [(sweep.family, sweep.best, sweep.safe_limit or "–") for sweep in helpful]
        yield table(("family", "best strength", "safe up to"), rows)
    if unused := helpful_but_left_out(result):
        yield text("Helpful alone, and left out:")
        yield from (text(f"  {step.transform}: {step.reason}") for step in unused)
    for remark in (*result.notes, *cautions(result)):
        yield text(remark, "yellow")
    for candidate in result.candidates:
        if candidate.remark:
            yield text(f"{candidate.transform} {candidate.remark}.")
        elif candidate.verdict == "harms" and candidate.confuses:
            pairs = "; ".join(" with ".join(pair) for pair in candidate.confuses[:2])
            yield text(f"{candidate.transform} confuses {pairs}.")
    yield text("")
    if result.judged:
        yield note(
            "score: how much a cheap proxy model gains on left-out items; higher is better. "
            "It is an estimate, which compare checks by training. unknown: this sample cannot tell."
        )
    shown = [candidate.covers[-1] for candidate in result.candidates if candidate.covers]
    yield note(
        f"cover: the fewest of {len(result.cover_rows):,} items that bring the rest within "
        f"ε = {shown[0].epsilon:g}; it ignores labels. normalised: the same, with ε shrunk as far "
        "as the classes drew together."
    )
    yield from range_note(shown)


def expectation(result: Ranking) -> str:
    accuracy = (
        f"The proxy model gets {percent(result.stand_in_accuracy)} right, and chance "
        f"{percent(result.chance_accuracy)}."
    )
    if result.expected_gain is None:
        return f"This sample shows no gain to expect. {accuracy}"
    low, high = (f"{round(100 * end):+d}" for end in result.expected_gain)
    training = "fine-tuning" if result.features else "training from scratch"
    return (
        f"Expect {low} to {high} points of accuracy when {training} on {result.data.items:,} "
        f"items, and less on more. {accuracy}"
    )


def helpful_but_left_out(result: Ranking) -> list[Decision]:
    helpful = {c.transform for c in result.candidates if c.verdict == "helps"}
    out = (d for d in result.decisions if not d.included and d.cause != Cause.HALVED.key)
    return [decision for decision in out if decision.transform in helpful]


def policy_notes(result: Ranking) -> list[str]:
    remark = (
        "p=0.5: half of the items get that step. That such variety helps is a heuristic; the "
        "score only checks that it does little harm."
    )
    return [remark] if any(step.cause == Cause.VARIETY.key for step in result.decisions) else []


def cautions(result: Ranking) -> list[str]:
    """Why finding no gain may not mean that there is none."""
    if (result.stand_in_accuracy or 0) >= _NEAR_PERFECT:
        share = percent(result.stand_in_accuracy)
        return [f"The proxy model already gets {share} right, so there is little left to gain."]
    best = result.candidates[0]
    if (
        result.policy == "none"
        and best.verdict == "unknown"
        and best.score > 0
        and result.policy_score is not None
    ):
        return [
            "This sample is too small to show a gain, which does not rule one out. The best "
            f"guess is {best.transform}; more items, or compare, could settle it."
        ]
    return []


def _row(candidate: Candidate, judged: bool) -> tuple[object, ...]:
    verdict = text(candidate.verdict, _VERDICT_STYLES.get(candidate.verdict, ""))
    if not candidate.covers:
        return candidate.transform, verdict, "–", "–", "–", "–"
    cover = candidate.covers[-1]
    return (
        candidate.transform,
        verdict,
        points(candidate.score) if judged else "–",
        span(candidate.interval),
        size_cell(cover.size, cover.lower_bound),
        size_cell(cover.normalised, cover.normalised_lower_bound),
    )
