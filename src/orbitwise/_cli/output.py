"""Printing and saving a result."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from orbitwise._core.errors import Error

if TYPE_CHECKING:
    from orbitwise._core.result import Result

R = TypeVar("R", bound="Result")


# The flags that name a file to write, and the result's method that writes it.
_WRITERS = {"save": "save", "report": "save_report", "policy": "save_policy"}


def answer(question: Callable[..., R], *, as_json: bool, **arguments: Any) -> R:
    """Ask the library, and show what it says."""
    from rich.console import Console

    from orbitwise._core.executor import connect
    from orbitwise._core.storage import check_destinations

    files = {flag: path for flag in _WRITERS if (path := arguments.pop(flag, None)) is not None}
    check_destinations(list(files.values()), inputs=arguments.values())
    if not files.get("policy", ".json").lower().endswith(".json"):
        raise Error(f"--policy {files['policy']}: -t knows a policy by its ending. Add .json.")
    with connect(arguments.pop("scheduler", None)) as client:
        result = question(**arguments, **({} if client is None else {"executor": client}))
    if as_json:
        click.echo(json.dumps(result.to_dict(), allow_nan=False))
    else:
        if hasattr(sys.stdout, "reconfigure"):  # an ASCII pipe must not choke on ε
            sys.stdout.reconfigure(errors="replace")
        Console(width=None if sys.stdout.isatty() else 100).print(result)
    for flag, path in files.items():
        getattr(result, _WRITERS[flag])(path)
    return result
