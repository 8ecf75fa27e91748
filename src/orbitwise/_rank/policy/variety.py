"""Steps that go to half of the items, because variety regularises a network.

The score cannot see that gain, so it serves here only to pick a strength and to rule out harm.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from orbitwise._core.dataset import Dataset
from orbitwise._core.transformation import Transformation
from orbitwise._rank.policy.order import MOVES
from orbitwise._rank.policy.sweep import Sweep, strongest_usual, up_to_safe_limit
from orbitwise.transforms._grammar import parse, split_step

FOR_VARIETY = "safe, and adds variety"

_CHANCE = 0.5
# Not blur or noise, whose harm the blurred features understate, nor hue, which often is the class.
_FAMILIES = (*MOVES, "jitter", "gamma", "cutout")


def occasional_steps(sweeps: Sequence[Sweep], data: Dataset) -> Iterator[Transformation]:
    """Moves at their mildest, since they cost a network epochs; others at their best safe score."""
    for sweep in (sweep for sweep in sweeps if sweep.family in _FAMILIES):
        # Beyond the usual strengths a step can erase the item, and still cost the stand-in nothing.
        most = strongest_usual(sweep.family, data)
        safe = [rung for rung in up_to_safe_limit(sweep.rungs) if rung.strength <= most]
        if safe:
            rung = safe[0] if sweep.family in MOVES else max(safe, key=lambda r: r.score)
            yield _occasional(rung.transform)


def _occasional(spec: str) -> Transformation:
    step, options = split_step(spec, without=["p"])
    return parse(":".join([step, *options, f"p={_CHANCE}"]))
