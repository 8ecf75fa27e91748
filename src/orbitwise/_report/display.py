"""One layout per result, shown in a terminal, as plain text or in a notebook."""

import importlib
import io
from collections.abc import Mapping
from types import ModuleType

from rich.console import Console, Group

from orbitwise._core.result import Result, briefly
from orbitwise._report.parts import counted, text

_WIDTH = 100
_HTML = '<pre style="font-family:ui-monospace,monospace;line-height:1.3">{code}</pre>'

_WRITTEN = {
    "save": "the result",
    "report": "the report",
    "policy": "the policy",
    "write": "the mended pipeline",
}

_HEADLINES = (
    *("spec", "target", "transform", "policy", "tta"),
    *("accuracy", "test_accuracy", "log_evidence", "bound"),
)
"""The fields that answer some question. A repr shows those that its result has."""


def view_of(result: Result) -> ModuleType:
    return importlib.import_module(f"orbitwise._report.terminal.{type(result).__name__.lower()}")


def renderable(result: Result, written: Mapping[str, str] | None = None) -> Group:
    """``written`` has the path of each file that the command line wrote, by its flag."""
    view, written = view_of(result), written or {}
    files = [text(f"Wrote {_WRITTEN[flag]} to {path}") for flag, path in written.items()]
    hints = view.next_steps(result, written) if hasattr(view, "next_steps") else ()
    closing = [*files, *hints]
    return Group(*view.layout(result), *[text("")] * bool(closing), *closing)


def in_one_line(result: Result) -> str:
    fields = vars(result)
    facts = [f"{name}={briefly(fields[name])}" for name in _HEADLINES if name in fields]
    for noun in ("candidate", "step"):
        if f"{noun}s" in fields:
            facts.append(counted(len(fields[f"{noun}s"]), noun))
    title = type(result).__name__
    if data := fields.get("data"):
        title += f" of {data.source!r} ({counted(data.items, data.kind)})"
    return f"<{title}{': ' * bool(facts)}{', '.join(facts)}>"


def as_text(result: Result) -> str:
    lines = _recorded(result).export_text().splitlines()
    return "\n".join(line.rstrip() for line in lines)


def as_html(result: Result) -> str:
    return _recorded(result).export_html(code_format=_HTML, inline_styles=True)


def _recorded(result: Result) -> Console:
    console = Console(file=io.StringIO(), record=True, width=_WIDTH, force_jupyter=False)
    console.print(renderable(result))
    return console
