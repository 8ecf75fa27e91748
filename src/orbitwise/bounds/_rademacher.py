"""From covering numbers to Rademacher complexity, and from there to the risk."""

import math
from collections.abc import Callable

import numpy as np

from orbitwise._core.errors import Error, non_negative, whole_number
from orbitwise.bounds._bound import INDEPENDENT, Bound, stated
from orbitwise.bounds._checks import failure_chance, positive

COMPLEXITY = "Rademacher complexity"

_POINTS = 2000


def dudley(
    log_covering: Callable[[float], float],
    *,
    n: int,
    output_bound: float,
    alpha: float | None = None,
) -> Bound:
    """Dudley's integral, 4α + 12 ∫ √(ln M(τ)/n) dτ from α up (Lemma A.1 of Zhu et al.).

    Args:
        log_covering: ln M(τ), for the class in L2 of the sample. It must not rise with τ.
        output_bound: A bound on |h|. The integral ends there, since one function then covers all.
        alpha: By default, the best.

    >>> round(dudley(lambda tau: 25, n=100, output_bound=1, alpha=0.25).value, 6)
    5.5
    """
    n, top = whole_number("n", n, least=1), positive("output_bound", output_bound)
    start = max(non_negative("alpha", 0 if alpha is None else alpha), 1e-12 * top)
    value = 4 * start
    if start < top:
        radii = np.union1d(np.geomspace(start, top, _POINTS), np.linspace(start, top, _POINTS))
        entropy = np.array([log_covering(float(radius)) for radius in radii[:-1]], dtype=float)
        if not (entropy >= 0).all() or (entropy[1:] > entropy[:-1] * (1 + 1e-9)).any():
            raise Error("log_covering must be at least 0, and must not rise with the radius.")
        # Left endpoints of a falling function: the sum never undercuts the integral.
        strips = np.append(np.sqrt(entropy / n) * np.diff(radii), 0)
        values = 4 * radii + 12 * np.cumsum(strips[::-1])[::-1]
        value = values.min() if alpha is None else values[0]
    covers = "log_covering bounds the class's log covering number"
    return stated("Dudley's integral", COMPLEXITY, value, top, bounded_by(top), covers)


def generalisation(
    empirical_risk: float,
    *,
    rademacher: float | Bound,
    n: int,
    loss_bound: float = 1.0,
    loss_lipschitz: float = 1.0,
    delta: float = 0.05,
    choices: int = 1,
) -> Bound:
    """Bound the risk on new data, from the empirical risk and a Rademacher complexity.

    This is Theorem A.2 of Zhu et al., corrected: risk ≤ empirical + 2 Rad + 3B √(ln(2K/δ)/2n).

    Args:
        rademacher: Of the loss class on this sample; or of a class with one output, if
            ``loss_lipschitz`` gives the loss's Lipschitz constant in that output.
        choices: K, the number of preset classes among which the data chose.

    >>> round(generalisation(0, rademacher=0, n=1000).value, 6)
    0.128841
    """
    top, delta = positive("loss_bound", loss_bound), failure_chance("delta", delta)
    confidence = math.log(2 * whole_number("choices", choices, least=1) / delta)
    is_bound = isinstance(rademacher, Bound)
    complexity = non_negative("rademacher", float(rademacher) if is_bound else rademacher)
    value = (
        non_negative("empirical_risk", empirical_risk)
        + 2 * non_negative("loss_lipschitz", loss_lipschitz) * complexity
        + 3 * top * math.sqrt(confidence / (2 * whole_number("n", n, least=1)))
    )
    return stated(
        "generalisation bound",
        "risk",
        value,
        top,
        INDEPENDENT,
        f"the loss lies in [0, {top:g}]",
        f"the class is among {choices} fixed without these examples",
        *(rademacher.assumptions if isinstance(rademacher, Bound) else ()),
        delta=delta,
    )


def bounded_by(top: float) -> str:
    return f"every function of the class lies within ±{top:g}"
