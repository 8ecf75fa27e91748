"""Specs: ``name[:strength][:key=value]...``, joined by ``+``."""

from __future__ import annotations

import copy
import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from orbitwise._core.errors import Error, suggest
from orbitwise._core.transformation import Transformation
from orbitwise.transforms import _discrete, _geometric, _photometric
from orbitwise.transforms._custom import wrap
from orbitwise.transforms._occasional import Occasional
from orbitwise.transforms._policy_file import names_a_policy, read_policy
from orbitwise.transforms._products import compose, leaves

Spec = str | Path | Transformation | Callable[..., Any]


@dataclass(frozen=True)
class _Strength:
    """Above 0 and up to ``most``, which is itself allowed unless ``open``."""

    meaning: str
    default: float | None
    most: float
    open: bool = False
    whole_from_one: bool = False

    def admits(self, value: float) -> bool:
        if self.whole_from_one and value >= 1 and not value.is_integer():
            return False
        return 0 < value < self.most or (value == self.most and not self.open)

    def __str__(self) -> str:
        return f"{self.meaning}, above 0 and {'below' if self.open else 'at most'} {self.most:g}"


@dataclass(frozen=True)
class _Family:
    build: Callable[..., Transformation]
    strength: _Strength | None = None
    options: tuple[str, ...] = ()


def _dihedral(*elements: tuple[bool, int]) -> _Family:
    return _Family(partial(_discrete.Dihedral, ((False, 0), *elements)))


_TURNS = ((False, 1), (False, 2), (False, 3))
_WARP = ("interp", "fill")
_CHOICES = {"interp": ("bilinear", "nearest"), "fill": ("edge", "zero"), "unit": ("pixel", "side")}
_PIXELS = "a whole number of {} (or, below 1, a share of the {})"

FAMILIES = {
    "none": _Family(_discrete.Identity),
    "hflip": _dihedral((True, 0)),
    "vflip": _dihedral((True, 2)),
    "rot180": _dihedral((False, 2)),
    "rot90": _dihedral(*_TURNS),
    "d4": _dihedral(*_TURNS, *((True, turns) for turns in range(4))),
    "rotate": _Family(
        _geometric.Rotate, _Strength("an angle in degrees", 30, 180), ("step", *_WARP)
    ),
    "crop": _Family(
        _geometric.Crop,
        _Strength(_PIXELS.format("pixels", "side"), 4, 100_000, whole_from_one=True),
        ("fill",),
    ),
    "scale": _Family(_geometric.Scale, _Strength("a change of zoom", 0.2, 1, open=True), _WARP),
    "shear": _Family(_geometric.Shear, _Strength("an angle in degrees", 10, 90, open=True), _WARP),
    "cutout": _Family(_photometric.Cutout, _Strength("a share of the area", 0.05, 1)),
    "jitter": _Family(_photometric.Jitter, _Strength("a change of factor", 0.25, 1)),
    "hue": _Family(_photometric.Hue, _Strength("a share of the hue circle", 0.1, 0.5)),
    "gamma": _Family(_photometric.Gamma, _Strength("a change of exponent", 0.3, 1, open=True)),
    "blur": _Family(_photometric.Blur, _Strength("a deviation in pixels", 1, 100), ("unit",)),
    "noise": _Family(_photometric.Noise, _Strength("a standard deviation", 0.05, 1e12)),
    "invert": _Family(_discrete.Invert),
    "channels": _Family(_discrete.Channels),
    "views": _Family(_discrete.Views),
    "shift": _Family(
        _discrete.Shift,
        _Strength(_PIXELS.format("steps", "length"), None, 1e9, whole_from_one=True),
    ),
    "reverse": _Family(_discrete.Reverse),
    "negate": _Family(_discrete.Negate),
}

# What other libraries call them.
_OTHER_NAMES = {
    "flip": "hflip",
    "mirror": "hflip",
    "horizontalflip": "hflip",
    "verticalflip": "vflip",
    "translate": "crop",
    "zoom": "scale",
    "erasing": "cutout",
    "colorjitter": "jitter",
    "brightness": "jitter",
    "contrast": "jitter",
    "saturation": "jitter",
    "identity": "none",
}

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE]-?\d+)?", re.ASCII)


def parse(spec: Spec) -> Transformation:
    """The transformation that a spec or a policy file names. A callable goes to :func:`wrap`.

    >>> parse("hflip+rot90").is_group
    True
    """
    if isinstance(spec, Transformation):
        return spec
    if callable(spec):
        return wrap(spec)
    if names_a_policy(spec):
        return _named(_parse_steps(read_policy(spec)[0]), str(spec))
    if not isinstance(spec, str):
        raise Error(f"A transformation is a spec such as 'hflip', or a callable; not {spec!r}.")
    return _named(_parse_steps(spec), spec)


def product(*factors: Spec) -> Transformation:
    """The factors applied from left to right, as ``+`` does in a spec."""
    parsed = [parse(factor) for factor in factors]
    return _named(compose(parsed), "+".join(factor.spec for factor in parsed) or "none")


def spec_of(transformation: Transformation) -> str | None:
    """The spec that rebuilds it; None if any part of it is the user's own."""
    steps = [step._step for step in leaves(transformation)]
    return None if None in steps else "+".join(map(str, steps))


def family_of(step: Transformation) -> str | None:
    """The name in a single step of the grammar; None for a product or the user's own."""
    return step._step and step._step.partition(":")[0].strip().lower()


def split_step(spec: str, *, without: Collection[str] = ()) -> tuple[str, list[str]]:
    """One step's name with its strength, and its options but for those with these keys."""
    fields = spec.split(":")
    options = [f for f in fields if "=" in f and f.partition("=")[0].strip().lower() not in without]
    return ":".join(f for f in fields if "=" not in f), options


def _named(transformation: Transformation, spec: str) -> Transformation:
    named = copy.copy(transformation)
    named._spec = spec
    return named


def _parse_steps(spec: str) -> Transformation:
    return compose([_parse_step(step, spec) for step in spec.split("+")])


def _parse_step(step: str, spec: str) -> Transformation:
    name, *fields = (field.strip() for field in step.split(":"))
    if not name:
        raise Error(f"The spec {spec!r} has an empty step. Write steps as in 'hflip+crop:4'.")
    family = FAMILIES.get(name.lower())
    if family is None:
        likely = _OTHER_NAMES.get(name.lower().removeprefix("random"), name)
        raise Error(f"Unknown transformation {name!r}. {suggest(likely, FAMILIES)}")

    arguments: list[float | None] = []
    typed = fields.pop(0) if fields and "=" not in fields[0] else None
    if family.strength is not None:
        strength = family.strength.default if typed is None else _number(typed)
        if strength is not None and not family.strength.admits(float(strength)):
            raise Error(f"Bad strength {typed!r} in {spec!r}: {name} takes {family.strength}.")
        arguments.append(strength)
    elif typed is not None:
        raise Error(f"Bad strength {typed!r} in {spec!r}: {name} takes none. Write just {name!r}.")

    options: dict[str, Any] = {}
    known = family.options if family.strength is None else (*family.options, "p")
    for field in fields:
        key, _, value = (part.strip().lower() for part in field.partition("="))
        if key not in known:
            way_out = suggest(key, known) if known else f"{name} has no options."
            raise Error(f"Unknown option {field!r} in {spec!r}. {way_out}")
        if key in options:
            raise Error(f"The option {key} is set twice in {spec!r}. Keep one.")
        options[key] = _option(key, value, arguments[0] or 0, spec)
    chance = options.pop("p", 1)
    built = family.build(*arguments, **options)
    built._spec = built._step = step.strip()
    return built if chance == 1 else Occasional(built, chance)


def _option(key: str, value: str, strength: float, spec: str) -> str | float:
    if key == "step":
        if not 1e-9 <= _number(value) <= strength:
            raise Error(
                f"Bad step {value!r} in {spec!r}: give degrees above 0, up to {strength:g}."
            )
        return _number(value)
    if key == "p":
        if not 0 < _number(value) <= 1:
            raise Error(f"Bad p {value!r} in {spec!r}: give a probability above 0, up to 1.")
        return _number(value)
    if value not in _CHOICES[key]:
        raise Error(f"Bad {key} {value!r} in {spec!r}. {suggest(value, _CHOICES[key])}")
    return value


def _number(text: str) -> float:
    """NaN, which fails every range check, for anything but a plain decimal number."""
    return float(text) if _NUMBER.fullmatch(text) else math.nan
