"""The layout of ``certify``."""

import math

from orbitwise._certify import Certificate
from orbitwise._report.parts import Blocks, data_heading, note, table, text


def layout(result: Certificate) -> Blocks:
    yield from data_heading(result.data)
    claim = f"With probability {1 - result.delta:g}, the error is at most {_up(result.bound)}."
    warning = " That is vacuous: guessing does as well." if result.vacuous else ""
    yield text(claim + warning, "bold")
    prior = f"learned on {result.n_prior:,} other examples" if result.n_prior else "data-free"
    rows = [
        (
            "empirical error",
            f"{result.empirical_error:.2%}",
            f"estimated from {result.draws:,} draws",
        ),
        ("  corrected", _up(result.empirical_error_bound), "allows for that estimate's noise"),
        ("KL", f"{result.kl:,.1f}", f"nats; the prior is {prior}"),
        ("certificate", _up(result.bound), f"proven, from {result.n:,} original examples"),
    ]
    if result.test_error is not None and result.test_bound is not None:
        rows += [
            ("test error", f"{result.test_error:.2%}", f"measured on {result.n_test:,} items"),
            ("held-out bound", _up(result.test_bound), "binomial, with a δ of its own"),
        ]
    yield table(("figure", ">value", "kind"), rows)
    if result.test_error is None:
        yield note("There is no test set, so no held-out bound. Name one with --test.")
    yield note(result.predictor)
    yield note(
        f"Assumed: {'; '.join(result.assumptions)}. δ = {result.delta:g} is shared by the Monte "
        f"Carlo estimate and {result.choices} preset choices."
    )
    yield note("--save FILE keeps the posterior, and --check FILE works the figures out again.")


def _up(share: float) -> str:
    """An upper bound stays one when it is rounded."""
    return f"{math.ceil(share * 10_000) / 10_000:.2%}"
