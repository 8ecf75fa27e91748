"""Which transformations are tried."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from orbitwise._core.dataset import Dataset
from orbitwise._core.form import to_float
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._discrete import Identity
from orbitwise.transforms._grammar import Spec, parse, product

Specs: TypeAlias = Spec | Iterable[Spec]


def listed(specs: Any) -> list[Spec]:
    is_single = isinstance(specs, str) or callable(specs) or not isinstance(specs, Iterable)
    return [specs] if is_single else list(specs)


def parse_product(specs: Specs | None) -> Transformation:
    """For the commands that apply repeated ``-t`` in turn."""
    return product(*listed("none" if specs is None else specs))


def parse_candidates(specs: Specs | None) -> list[Transformation] | None:
    """The user's candidates in order, each once, with the baseline first. None stays None."""
    if specs is None:
        return None
    given = listed(specs)
    parsed = [parse(spec) for i, spec in enumerate(given) if spec not in given[:i]]
    baseline = next((t for t in parsed if isinstance(t, Identity)), parse("none"))
    return [baseline, *(t for t in parsed if t is not baseline)]


def default_candidates(data: Dataset) -> list[Transformation]:
    """The baseline, and the usual transformations that can act on this kind of data."""
    form = data.form
    specs = ["none", "views"]
    if form.kind == "signal":
        spread = float(to_float(data.x).std(correction=0))
        specs += ["shift", "shift:0.05", "reverse", "negate"]
        specs += [f"noise:{0.1 * spread:.2g}".replace("e+", "e")] if spread else []
    else:
        shift = max(1, round(min(form.shape[1:]) / 8))
        specs += ["hflip", "vflip", "rot180", "rot90", "d4", "rotate:10", "rotate:30"]
        specs += [f"crop:{shift}", "scale:0.2", "shear:10", "cutout:0.05", "jitter:0.25"]
        specs += ["gamma:0.3", "blur:1", "noise:0.05", "invert"]
        specs += ["hue:0.1", "channels"] if _has_colour(data) else []
    return [t for t in map(parse, specs) if t.obstacle(form) is None]


def _has_colour(data: Dataset) -> bool:
    return bool((data.x != data.x[..., :1, :, :]).any())
