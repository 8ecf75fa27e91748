"""Steps that go to half of the items, because variety regularises a network.

The score cannot see that gain, so it serves here only to pick a strength and to rule out harm.
"""

from collections.abc import Iterator, Sequence

from orbitwise._core.dataset import Dataset
from orbitwise._core.transformation import Transformation
from orbitwise._rank.policy.sweep import Sweep, up_to_safe_limit
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._registry import FAMILIES
from orbitwise.transforms._steps import Step, step_of, strength_of


def occasional_steps(sweeps: Sequence[Sweep], data: Dataset) -> Iterator[Transformation]:
    """Moves at their mildest, since they cost a network epochs; others at their best safe score."""
    for sweep in sweeps:
        family = FAMILIES[sweep.family]
        # Beyond the usual strengths a step can erase the item, and still cost the proxy nothing.
        usual = Step(family.name, None, {}).each(family.sweep, data)
        most = max((strength_of(step, data.form.shape) for step in usual), default=0)
        safe = [point for point in up_to_safe_limit(sweep.rungs) if point.strength <= most]
        if safe and family.adds_variety:
            point = safe[0] if family.is_geometric else max(safe, key=lambda p: p.score)
            step = step_of(parse(point.transform))
            assert step is not None
            yield step.with_chance(SETTINGS.chance).build()
