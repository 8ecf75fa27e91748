"""Reports: one HTML file each, with no script and nothing to fetch."""

import contextlib
import functools
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import jinja2
from markupsafe import Markup

from orbitwise._core.errors import Error
from orbitwise._core.result import Result
from orbitwise._core.targets import KINDS
from orbitwise._core.text import printable
from orbitwise._export import export
from orbitwise._rank import Ranking
from orbitwise._report import advice
from orbitwise._report.display import view_of
from orbitwise._report.overlays import colour_of, with_targets
from orbitwise._report.parts import counted, describe_sample, listed, percent, points, span
from orbitwise._report.pictures import data_url
from orbitwise._report.terminal.covering import size_cell
from orbitwise._report.words import in_words

_LIBRARIES = ("torchvision", "albumentations", "kornia", "timm", "ultralytics")
_LARGEST_USUAL_SIZE = 224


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
        colour=colour_of,
        sample=describe_sample,
    )
    environment.globals.update(
        advice=advice,
        kinds=KINDS,
        with_targets=with_targets,
        size_cell=size_cell,
        axis=_Axis,
        listings=_listings,
    )
    return environment


def _disarm(value: Any) -> Any:
    """Escaping handles markup. This handles characters that would reorder or hide text."""
    return printable(value) if type(value) is str else value


def _breakable(spec: str) -> Markup:
    """A long product may wrap between its steps."""
    return Markup("<wbr>+").join(printable(spec).split("+"))


def _listings(result: Ranking) -> list[tuple[str, str]]:
    """Code for each library that can express the policy, or else for orbitwise itself."""
    policy, data, found = result.policy, result.data, []
    sizes: dict[str, Any] = {"train_size": result.train_size, "train_crop": result.train_crop}
    if not any(sizes.values()):
        sizes = {"size": min(result.native_side or min(data.shape[1:]), _LARGEST_USUAL_SIZE)}
    for target in _LIBRARIES if data.kind == "image" else ():
        with contextlib.suppress(Error):
            code = export(policy, to=target, complete=True, task=data.task, **sizes).code
            found.append((target, code))
    return found or [("orbitwise", f"augment = orbitwise.transforms.parse({policy!a})")]


class _Axis:
    """Places values along a bar, in per cent of its width, with room for 0 and every interval."""

    def __init__(self, rows: Sequence[Any], more: Iterable[tuple[float, float]] = ()) -> None:
        ends = [0.0, *itertools.chain(*(row.interval for row in rows), *more)]
        self.low, self.width = min(ends), (max(ends) - min(ends)) or 1

    def at(self, value: float) -> str:
        return f"{3 + 94 * (value - self.low) / self.width:.1f}%"
