"""Progress bars on standard error, for terminals and for work that lasts."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from orbitwise._core.text import printable

if TYPE_CHECKING:
    from rich.progress import Progress

_QUIET_SECONDS = 0.5

_display: Progress | None = None  # shared, so that nested bars stack


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount of work just done."""
    global _display
    if not _wanted():
        yield lambda amount: None
        return
    outermost = _display is None
    display = _display = _display or _new_display()
    task = display.add_task(description, total=total, visible=False)
    started = time.monotonic()

    def advance(amount: float) -> None:
        lasting = time.monotonic() - started > _QUIET_SECONDS
        display.update(task, advance=amount, visible=lasting)
        if lasting:
            display.start()

    try:
        yield advance
    finally:
        display.remove_task(task)
        if outermost:
            _display = None
            if display.live.is_started:
                display.stop()


def announce(message: str) -> None:
    """Say what is about to take long. Unlike a bar, this reaches a log file too."""
    if os.environ.get("ORBITWISE_PROGRESS") != "0" and sys.stderr is not None:
        sys.stderr.write(printable(message) + "\n")


def _wanted() -> bool:
    setting = os.environ.get("ORBITWISE_PROGRESS")
    if threading.current_thread() is not threading.main_thread() or setting == "0":
        return False
    return setting == "1" or (sys.stderr is not None and sys.stderr.isatty())


def _new_display() -> Progress:
    from rich import progress as bars
    from rich.console import Console

    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True, force_terminal=True),
        transient=True,
        redirect_stdout=False,
    )
