"""Printing and saving a result."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from orbitwise._core.result import Result

R = TypeVar("R", bound="Result")


def answer(question: Callable[..., R], *, as_json: bool, save: str | None, **arguments: Any) -> R:
    """Ask the library, and show what it says."""
    from rich.console import Console

    from orbitwise._core.storage import check_destination

    if save is not None:
        check_destination(save, inputs=[arguments.get(key) for key in ("data", "labels", "test")])
    result = question(**arguments)
    if as_json:
        click.echo(json.dumps(result.to_dict(), allow_nan=False))
    else:
        if hasattr(sys.stdout, "reconfigure"):  # an ASCII pipe must not choke on ε
            sys.stdout.reconfigure(errors="replace")
        Console(width=None if sys.stdout.isatty() else 100).print(result)
    if save is not None:
        result.save(save)
    return result
