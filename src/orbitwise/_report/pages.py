"""Reports: one HTML file each, with no script and nothing to fetch."""

import functools
from collections.abc import Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from orbitwise._core.errors import Error
from orbitwise._core.result import Result
from orbitwise._core.text import printable
from orbitwise._export import WRITERS, export
from orbitwise._report import charts
from orbitwise._report.canvas import inline_svg
from orbitwise._report.display import view_of
from orbitwise._report.parts import counted, describe_sample, listed, percent, points, span
from orbitwise._report.pictures import data_url
from orbitwise._report.terminal.covering import size_cell
from orbitwise._report.terminal.ranking import cautions, expectation, policy_notes
from orbitwise._report.words import in_words


def render(result: Result) -> str:
    """A template gets the result, and as ``view`` the module that words it for the terminal."""
    template = _templates().get_template(f"{type(result).__name__.lower()}.html")
    return template.render(result=result, view=view_of(result))


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_disarm,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        steps=_breakable,
        words=in_words,
        listed=listed,
        counted=counted,
        percent=percent,
        points=points,
        span=span,
        picture=data_url,
        svg=lambda chart: Markup(inline_svg(chart)),
        sample=describe_sample,
    )
    environment.globals.update(
        charts=charts,
        cautions=cautions,
        expectation=expectation,
        policy_notes=policy_notes,
        size_cell=size_cell,
        axis=_Axis,
        code_for=_code_for,
    )
    return environment


def _disarm(value: Any) -> Any:
    """Escaping handles markup. This handles characters that would reorder or hide text."""
    return printable(value) if type(value) is str else value


def _breakable(spec: str) -> Markup:
    """A long product may wrap between its steps."""
    return Markup("<wbr>+").join(printable(spec).split("+"))


def _code_for(policy: str, shape: Sequence[int]) -> list[tuple[str, list[str]]]:
    """The lines of code for each library that can express the policy."""
    found = []
    for target in WRITERS:
        try:
            module = export(policy, to=target, size=min(shape[1:]))
        except Error:
            continue
        found.append((target, module.code.splitlines()))
    return found


class _Axis:
    """Places values along a bar, in per cent of its width, with room for 0 and every interval."""

    def __init__(self, candidates: Sequence[Any]) -> None:
        ends = [0.0, *(end for candidate in candidates for end in candidate.interval)]
        self.low, self.width = min(ends), (max(ends) - min(ends)) or 1

    def at(self, value: float) -> str:
        return f"{3 + 94 * (value - self.low) / self.width:.1f}%"
