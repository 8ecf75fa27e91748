"""Printing and saving a result."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
from click.core import ParameterSource

from orbitwise._core.errors import Error

if TYPE_CHECKING:
    from orbitwise._core.result import Result

R = TypeVar("R", bound="Result")

GATE_FAILED = 1

# The flags that name a file to write, and the result's method that writes it.
_WRITERS = {"save": "save", "report": "save_report", "policy": "save_policy"}
_MODEL_FILES = ("model.safetensors", "config.json", "preprocessor_config.json")


def answer(question: Callable[..., R], *, as_json: bool, **arguments: Any) -> R:
    """Ask the library, and show what it says."""
    from orbitwise._core.executor import connect

    files = {flag: path for flag in _WRITERS if (path := arguments.pop(flag, None)) is not None}
    context = click.get_current_context()
    written = {"write": path} if (path := arguments.get("write")) else {}  # the library writes it
    _check([*files.values(), *written.values()], context.params)
    if context.get_parameter_source("samples") is ParameterSource.DEFAULT:
        arguments.pop("samples", None)  # the library may shrink its default, and no given number
    if not files.get("policy", ".json").lower().endswith(".json"):
        raise Error(f"--policy {files['policy']}: -t knows a policy by its ending. Add .json.")
    with connect(arguments.pop("scheduler", None)) as client:
        result = question(**arguments, **({} if client is None else {"executor": client}))
    try:
        for flag, path in files.items():
            getattr(result, _WRITERS[flag])(path)
            written[flag] = path
    finally:  # a full disk must not cost the answer too
        _show(result, as_json, written)
    return result


def _show(result: Result, as_json: bool, written: Mapping[str, str]) -> None:
    if as_json:
        click.echo(json.dumps(result.to_dict(), allow_nan=False))
    else:
        from rich.console import Console

        from orbitwise._report import renderable

        if hasattr(sys.stdout, "reconfigure"):  # an ASCII pipe must not choke on ε
            sys.stdout.reconfigure(errors="replace")
        Console(width=None if sys.stdout.isatty() else 100).print(renderable(result, written))


def _check(paths: list[str], given: Mapping[str, Any]) -> None:
    from orbitwise._core.storage import check_destinations
    from orbitwise._io import is_input

    check_destinations(paths, list(_inputs(given)))
    for path in paths:
        if is_input(path, *map(given.get, ("data", "labels", "test", "field"))):
            raise Error(f"Will not write {path}: it is one of the inputs. Choose another path.")


def _inputs(given: Mapping[str, Any]) -> Iterator[object]:
    """The files that the command reads, and those that it keeps a model in."""
    yield from (
        given.get(name)
        for name in ("data", "labels", "test", "field", "classes", "check", "model", "pipeline")
    )
    for name in ("transforms", "forbid", "require"):
        yield from (spec for spec in given.get(name) or () if spec.lower().endswith(".json"))
    for folder in filter(None, map(given.get, ("model", "features", "out"))):
        yield from (Path(folder, name) for name in _MODEL_FILES)
    if model := given.get("model"):  # where ONNX exporters put large weights
        yield from (f"{model}.data", f"{model}_data")
