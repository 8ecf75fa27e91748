"""Progress bars on standard error, for terminals and notebooks, and for work that lasts."""

import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from orbitwise._core.text import printable

_QUIET_SECONDS = 0.5
_BAR = "{l_bar}{bar}| {remaining} left"  # amounts of work have no unit worth showing
_drawn: set[int] = set()


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount of work just done."""
    from tqdm import tqdm  # text, which every notebook shows; tqdm.auto needs ipywidgets

    with tqdm(
        desc=description,
        total=total,
        disable=_is_hidden(),
        delay=_QUIET_SECONDS,
        leave=False,
        bar_format=_BAR,
    ) as bar:
        if not bar.disable:
            _drawn.add(id(bar))
        try:
            yield bar.update
        finally:
            _drawn.discard(id(bar))


def _is_hidden() -> bool | None:
    """None leaves it to tqdm, which draws on terminals."""
    wish = os.environ.get("ORBITWISE_PROGRESS")
    is_main = threading.current_thread() is threading.main_thread()
    if wish == "0" or not is_main or sys.stderr is None:
        return True
    if type(sys.stderr).__module__.startswith("ipykernel"):
        return bool(_drawn)  # a cell can redraw its last line, and no other
    return False if wish == "1" else None


def is_watched() -> bool:
    """Whether bars are drawn, and so someone is likely to be waiting."""
    return sys.stderr.isatty() if (is_hidden := _is_hidden()) is None else not is_hidden


def announce(message: str) -> None:
    """Say what is about to take long. Unlike a bar, this reaches a log file too."""
    if os.environ.get("ORBITWISE_PROGRESS") != "0" and sys.stderr is not None:
        sys.stderr.write(printable(message) + "\n")
