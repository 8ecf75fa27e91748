"""One layout per result, shown in a terminal, as plain text or in a notebook."""

import importlib
import io

from rich.console import Console, Group

from orbitwise._core.result import Result

_WIDTH = 100
_HTML = '<pre style="font-family:ui-monospace,monospace;line-height:1.3">{code}</pre>'


def renderable(result: Result) -> Group:
    module = importlib.import_module(f"orbitwise._report.terminal.{type(result).__name__.lower()}")
    return Group(*module.layout(result))


def as_text(result: Result) -> str:
    lines = _recorded(result).export_text().splitlines()
    return "\n".join(line.rstrip() for line in lines)


def as_html(result: Result) -> str:
    return _recorded(result).export_html(code_format=_HTML, inline_styles=True)


def _recorded(result: Result) -> Console:
    console = Console(file=io.StringIO(), record=True, width=_WIDTH, force_jupyter=False)
    console.print(renderable(result))
    return console
