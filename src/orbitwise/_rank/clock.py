"""A time budget."""

import math
import time

from orbitwise._core.errors import parse_budget


class Clock:
    """It starts when it is made. Without a budget it never runs out."""

    def __init__(self, budget: float | str | None = None) -> None:
        self.seconds = math.inf if budget is None else parse_budget(budget)
        self._end = time.monotonic() + self.seconds

    @property
    def is_set(self) -> bool:
        return self.seconds < math.inf

    @property
    def left(self) -> float:
        return self._end - time.monotonic()
