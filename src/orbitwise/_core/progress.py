"""Progress bars on standard error, for terminals and notebooks, and for work that lasts."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from orbitwise._core.text import printable

_QUIET_SECONDS = 0.5
_BAR = "{l_bar}{bar}| {remaining} left"  # amounts of work have no unit worth showing


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount of work just done."""
    from tqdm.auto import tqdm

    # None leaves it to tqdm, which draws on terminals and in notebooks.
    disable = {"0": True, "1": False}.get(os.environ.get("ORBITWISE_PROGRESS", ""))
    if threading.current_thread() is not threading.main_thread() or sys.stderr is None:
        disable = True
    with tqdm(
        desc=description,
        total=total,
        disable=disable,
        delay=_QUIET_SECONDS,
        leave=False,
        bar_format=_BAR,
    ) as bar:
        yield bar.update


def announce(message: str) -> None:
    """Say what is about to take long. Unlike a bar, this reaches a log file too."""
    if os.environ.get("ORBITWISE_PROGRESS") != "0" and sys.stderr is not None:
        sys.stderr.write(printable(message) + "\n")
