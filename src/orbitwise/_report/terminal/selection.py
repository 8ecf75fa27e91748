"""The layout of ``select``."""

import math

from orbitwise._evidence import Selection
from orbitwise._report.parts import Blocks, counted, data_heading, note, table, text
from orbitwise._report.terminal.evidence import CURVATURE_NOTES


def layout(result: Selection) -> Blocks:
    yield from data_heading(result.data)
    best = result.candidates[0]
    yield table(
        ("transformation", ">views", ">log evidence", ">spread", ">to best", ">fit", ">complexity"),
        [
            (
                c.transform,
                c.views,
                f"{c.log_evidence:,.1f}",
                "–" if c.spread is None else f"{c.spread:,.1f}",
                f"{c.log_evidence - best.log_evidence:,.1f}",
                f"{c.fit:,.1f}",
                f"{c.complexity:,.1f}",
            )
            for c in result.candidates
        ],
    )
    yield text(_verdict(result), "bold")
    first = best.trials[0]
    how = "Exact for the proxy model, a Gaussian process on fixed features, and not for yours."
    if first.curvature is not None:
        how = (
            f"Laplace's approximation for the {result.model} network, of {first.parameters:,} "
            f"parameters. Curvature: {CURVATURE_NOTES[first.curvature]}."
        )
    yield note(
        f"log evidence = fit − complexity, in nats; mean of {counted(len(best.trials), 'seed')}, "
        f"and spread is their standard deviation. {how}"
    )
    for candidate in result.candidates:
        for remark in dict.fromkeys(n for trial in candidate.trials for n in trial.notes):
            yield note(f"{candidate.transform}: {remark}")
    if result.failed:
        yield text(f"Not ranked, for lack of a finite value: {', '.join(result.failed)}.", "yellow")
    yield from (text(remark, "yellow") for remark in result.notes)


def _verdict(result: Selection) -> str:
    best, *others = result.candidates
    if others and best.spread is not None and others[0].spread is not None:
        error = math.hypot(best.spread, others[0].spread) / math.sqrt(len(best.trials))
        if best.log_evidence - others[0].log_evidence <= 2 * error:
            return f"{best.transform} leads {others[0].transform}, within the noise of the seeds."
    return f"The evidence favours {best.transform}."
