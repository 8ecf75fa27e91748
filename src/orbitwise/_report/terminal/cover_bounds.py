"""The layout of the bounds that ``cover`` adds."""

from collections.abc import Sequence

from orbitwise._cover import CoverBounds
from orbitwise._report.parts import Blocks, note, table
from orbitwise.bounds import Bound


def bounds_blocks(candidates: Sequence[tuple[str, Sequence[CoverBounds]]]) -> Blocks:
    """For each transformation's spec, the bounds from its covers. Nothing if there are none."""
    rows = [
        (
            "" if i else transform,
            f"{entry.epsilon:g}",
            f"{entry.slack.value:.3g}",
            *map(_cell, (entry.dudley, entry.orbits, entry.direct, entry.gap)),
            "least" if len(found) > 1 and entry is min(found, key=lambda e: e.direct.value) else "",
        )
        for transform, found in candidates
        for i, entry in enumerate(found)
    ]
    if not rows:
        return
    first = next(entry for _, found in candidates for entry in found)
    yield table(("transformation", ">ε", ">slack", ">B.1", ">3.3", ">direct", ">gap", ""), rows)
    yield note(
        "! vacuous. slack: Theorem 3.4 of Zhu, An and Huang (2021). B.1, 3.3 (radius 0 only) and "
        "direct bound the Rademacher complexity on these items. gap bounds risk minus empirical "
        f"risk at δ = {first.gap.delta:g}, for independent items, a 1-Lipschitz loss in [0, 1] "
        "and a transformation chosen beforehand."
    )
    yield note(
        "Assumed, not checked: every function of the class is exactly constant on each orbit, "
        f"lies within ±{first.output_bound:g} and is {first.lipschitz:g}-Lipschitz. An observed "
        "gradient norm is no Lipschitz constant, and augmented training is not exactly invariant."
    )


def _cell(bound: Bound | None) -> str:
    return "– " if bound is None else f"{bound.value:.3g}{'!' if bound.vacuous else ' '}"
