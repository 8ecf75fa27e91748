"""Budgets: the time that the user allows, and the work that a backbone does in minutes."""

import math
import time

import torch

from orbitwise._core.errors import parse_budget
from orbitwise._models.backbones import Backbone
from orbitwise._rank.settings import SETTINGS

_SMALLER_SIDES = (160, 128, 96)
_FEWEST_ITEMS, _ENOUGH_ITEMS = 100, 240


class Clock:
    """It starts when it is made. Without a budget it never runs out."""

    def __init__(self, budget: float | str | None = None) -> None:
        self.is_set = budget is not None
        self._end = math.inf if budget is None else time.monotonic() + parse_budget(budget)

    @property
    def left(self) -> float:
        return self._end - time.monotonic()


def affordable_items(backbone: Backbone, side: int, candidates: int) -> int:
    """Counted in operations and not timed, so that a run can be repeated."""
    blank = backbone.mean.new_zeros(1, 3, side, side)
    from torch.utils.flop_counter import FlopCounterMode

    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        backbone(blank)
    passes = candidates * SETTINGS.backbone_views
    items = SETTINGS.backbone_operations / (passes * max(1, counter.get_total_flops()))
    return max(_FEWEST_ITEMS, int(items))


def affordable_side(backbone: Backbone, native: int, items: int, candidates: int) -> int:
    """Its own side or the images', or less where that would leave too few items to judge by."""
    own = min(backbone.size, native)
    sides = [own, *(side for side in _SMALLER_SIDES if backbone.side_for(side) < own)]
    wanted = min(items, _ENOUGH_ITEMS)
    fitting = (side for side in sides if affordable_items(backbone, side, candidates) >= wanted)
    return next(fitting, sides[-1])
