"""What can be said of the usual steps while the other candidates still wait."""

from collections.abc import Iterator, Sequence

from orbitwise._core.transformation import Transformation
from orbitwise._rank.policy.order import by_priority
from orbitwise._rank.scorer import Scorer
from orbitwise._samples.intervals import for_each_of

_FIRST = 4


def first_verdicts(scorer: Scorer, steps: Sequence[Transformation]) -> Iterator[str]:
    """Lines that the whole table will bear out, since no interval there is wider than these."""
    first = sorted(by_priority(steps)[1:], key=lambda step: not step.is_group)[:_FIRST]
    for start in range(0, len(first), scorer.width):
        batch = first[start : start + scorer.width]
        if scorer.learns_anything(batch, among=len(steps)):
            said = {s.spec: scorer.effect(s, for_each_of(len(steps))).verdict for s in batch}
            if clear := [
                f"{spec} {said[spec]}" for spec in said if said[spec] in ("helps", "harms")
            ]:
                yield f"So far: {', '.join(clear)}."
