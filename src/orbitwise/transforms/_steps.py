"""One step of a spec, as data: nothing else need take a spec string apart."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import cast

from orbitwise._core.dataset import Dataset
from orbitwise._core.form import Shape
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._family import Family, Strengths, read_relabelling
from orbitwise.transforms._products import Occasional, always
from orbitwise.transforms._registry import FAMILIES


@dataclass(frozen=True)
class Step:
    name: str
    strength: float | None
    """None where the spec gave none."""
    options: Mapping[str, str | float]
    typed: str | None = None

    @property
    def family(self) -> Family:
        return FAMILIES[self.name]

    @property
    def actual_strength(self) -> float | None:
        kind = self.family.strength
        return self.strength or (kind.default if kind else None)

    @property
    def chance(self) -> float:
        return float(self.options["p"]) if "p" in self.options else 1

    @property
    def narrowing(self) -> frozenset[tuple[str, str | float]]:
        """The options that keep it to a part of its family, such as brightness, or only down."""
        return frozenset(item for item in self.options.items() if item[0] in ("only", "way"))

    def includes(self, other: Step) -> bool:
        """Whether it changes what the other does, in the same direction, at whatever strength."""
        return self.name == other.name and self.narrowing <= other.narrowing

    def overlaps(self, other: Step) -> bool:
        """Whether some change can come from either."""
        both = self.narrowing | other.narrowing
        return self.name == other.name and len(dict(both)) == len(both)

    def __str__(self) -> str:
        strength = [] if self.strength is None else [_plain(self.strength)]
        options = [f"{key}={_plain(value)}" for key, value in self.options.items()]
        return self.typed or ":".join([self.name, *strength, *options])

    def at(self, strength: float | None, **options: str | float) -> Step:
        """Another strength, with the options that do not depend on it."""
        known = self.family.all_options
        kept = {key: value for key, value in self.options.items() if not known[key].tied}
        return Step(self.name, strength, {**options, **kept})

    def with_chance(self, chance: float) -> Step:
        options = {**self.options, "p": chance}
        if chance == 1:
            del options["p"]
        return replace(self, options=options, typed=None)

    def build(self) -> Transformation:
        options = {key: value for key, value in self.options.items() if key != "p"}
        relabel = options.pop("relabel", None)
        strength = [] if self.family.strength is None else [self.actual_strength]
        built = self.family.build(*strength, **options)
        built._spec, built._step = str(self), self
        built._relabelling = None if relabel is None else read_relabelling(str(relabel))
        return built if self.chance == 1 else Occasional(built, self.chance)

    def each(self, strengths: Strengths, data: Dataset) -> list[Transformation]:
        """This step at each of the strengths that can act on the data."""
        listed = strengths(data) if callable(strengths) else strengths
        default = self.at(None).actual_strength
        built = (self.at(each or default, **self.family.tried_with).build() for each in listed)
        return [step for step in built if step.obstacle(data.form) is None]


def step_of(transformation: Transformation) -> Step | None:
    """None for a product, or for the user's own code."""
    return cast(Step | None, transformation._step)


def family_of(transformation: Transformation) -> Family | None:
    step = step_of(transformation)
    return step.family if step else None


def strength_of(transformation: Transformation, shape: Shape) -> float:
    """In one unit for the whole family; infinite for a step that has no strength."""
    step = step_of(transformation)
    if step is None or step.actual_strength is None:
        return math.inf
    extent = step.family.extent
    return extent(always(transformation), shape) if extent else step.actual_strength


def portable(transformation: Transformation, shape: Shape) -> str:
    """The spec with a strength in pixels as a share of the side, so that it serves at any size."""
    step = step_of(transformation)
    if step is None:
        return transformation.spec
    if step.family.as_share is None or step.family.strength is None:
        return str(step)  # never the name of the policy file that it came from
    if step.family.strength.whole_from_one and (step.strength or 1) < 1:
        return str(step)
    share = strength_of(transformation, shape) / min(shape[1:])
    return str(step.at(float(f"{share:.4g}"), **step.family.as_share))


def _plain(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.12g}".replace("e+", "e")
