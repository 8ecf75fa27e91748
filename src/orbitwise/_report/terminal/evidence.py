"""The layout of ``evidence``."""

from orbitwise._evidence import Evidence
from orbitwise._report.parts import Blocks, counted, data_heading, note, table, text

CURVATURE_NOTES = {
    "exact": "every eigenvalue is computed",
    "kronecker": "KFAC, a rough form that can double the log-determinant",
    "lanczos": "leading eigenvalues are computed, and the rest estimated",
}

_NAMES_SHOWN = 12


def layout(result: Evidence) -> Blocks:
    yield from data_heading(result.data)
    figures = result.log_evidence, result.fit, result.complexity, result.log_determinant
    yield table(
        ("transformation", ">views", ">log evidence", ">fit", ">complexity", ">log det", ">σ²"),
        [
            (
                result.transform,
                result.views,
                *(f"{figure:,.2f}" for figure in figures),
                f"{result.prior_variance:.3g}",
            )
        ],
    )
    yield note(
        f"Laplace's approximation, in nats, with {result.over} averaged. Curvature "
        f"({result.matrix}): {CURVATURE_NOTES[result.curvature]}. It assumes that the weights are "
        f"at a mode; the log posterior's gradient there has length {result.slope:.3g}."
    )
    if result.omitted:
        yield note(
            f"Estimated part of log det: {result.omitted:,.1f} ± {result.omitted_error:.1f}."
        )
    more = len(result.counted) - _NAMES_SHOWN
    names = ", ".join(result.counted[:_NAMES_SHOWN]) + (f" and {more} more" if more > 0 else "")
    yield note(f"{counted(result.parameters, 'parameter')} counted: {names}.")
    yield from (text(remark, "yellow") for remark in result.notes)
