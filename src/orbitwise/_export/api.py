"""From a spec or a policy to a module's text."""

import html
from dataclasses import dataclass
from typing import Any

from orbitwise._core.errors import Error, one_of, whole_number
from orbitwise._core.result import Result
from orbitwise._export.steps import Step, plan
from orbitwise._export.to_albumentations import Albumentations, AlbumentationsX
from orbitwise._export.to_kornia import Kornia
from orbitwise._export.to_torchvision import Torchvision
from orbitwise._export.writer import Writer
from orbitwise.transforms._grammar import Spec, parse, spec_of
from orbitwise.transforms._policy_file import names_a_policy, read_policy

WRITERS: dict[str, type[Writer]] = {
    writer.target: writer for writer in (Torchvision, Kornia, Albumentations, AlbumentationsX)
}

_ANALYSIS_SIZE, _LONGEST_SIDE = 32, 2**14


@dataclass(frozen=True, repr=False)
class Export(Result):
    """A Python module that defines ``transform``. ``str()`` gives its text."""

    code: str
    transform: str
    """The spec or the policy's path, as it was typed."""
    spec: str
    """The steps: what the policy holds, or else the same as ``transform``."""
    target: str
    size: int
    """The side that the strengths in pixels are set for."""
    analysis_size: int
    """The side that they were rescaled from."""

    def __str__(self) -> str:
        return self.code

    def __repr__(self) -> str:
        return self.code

    def __rich__(self) -> Any:
        from rich.text import Text

        return Text(self.code, no_wrap=True, overflow="ignore")

    def _repr_html_(self) -> str:
        return f"<pre><code>{html.escape(self.code)}</code></pre>"


def export(spec: Spec, *, to: str, size: int | None = None) -> Export:
    """Code for torchvision, kornia, albumentations or albumentationsx that draws as ``spec`` does.

    ``size`` is the side that you train at. Strengths in pixels are rescaled to it from the
    analysis size, which a policy stores and which is 32 for a plain spec.

    >>> "pixels=28" in export("hflip+crop:4", to="kornia", size=224).code
    True
    """
    writer = WRITERS[one_of("target", to, WRITERS)]()
    transformation = parse(spec)
    held, stored_size = (transformation.spec, None)
    if callable(spec):  # its name may be that of a policy file
        held = spec_of(transformation) or held
    elif names_a_policy(spec):
        held, stored_size = read_policy(spec)
    analysis_size = stored_size or _ANALYSIS_SIZE
    side = analysis_size if size is None else whole_number("size", size, least=2)
    if max(side, analysis_size) > _LONGEST_SIDE:
        what = "--size" if size is not None and side > _LONGEST_SIDE else f"The size in {spec}"
        raise Error(f"{what} is over the limit of {_LONGEST_SIDE:,} pixels a side. Lower it.")
    steps = plan(transformation, analysis_size, side)

    # !a escapes newlines and terminal codes, so the user's text cannot leave its comment.
    notes = [f"Steps: {held!a}"]
    if held != transformation.spec:
        notes.append(f"Policy: {transformation.spec!a}")
    code = writer.module(steps, notes + _conditions(steps, side))
    return Export(code, transformation.spec, held, to, side, analysis_size)


def _conditions(steps: list[Step], side: int) -> list[str]:
    """What the code takes for granted about the images."""
    conditions = {
        ("crop", "blur"): f"Pixel strengths, on both axes, suit a side of {side}. Resize first.",
        ("rot90",): "Quarter turns need square images.",
        ("hue", "channels"): "The images must have 3 colour channels.",
    }
    families = {step.family for step in steps}
    return [note for needing, note in conditions.items() if families.intersection(needing)]
