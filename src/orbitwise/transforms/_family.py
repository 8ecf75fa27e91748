"""What a family of transformations declares about itself."""

import enum
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from orbitwise._core.dataset import Dataset
from orbitwise._core.errors import suggest
from orbitwise._core.form import Shape
from orbitwise._core.targets import Relabelling
from orbitwise._core.transformation import Transformation

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE]-?\d+)?", re.ASCII)
_SIGNS = re.compile(r"negate(/\d{1,9})*", re.ASCII)
_PAIR = re.compile(r"\d{1,9}/\d{1,9}", re.ASCII)

Strengths = Sequence[float | None] | Callable[[Dataset], Sequence[float | None]]
"""Fixed, or worked out from the data. None stands for the default strength."""


def number(text: str) -> float:
    """NaN, which fails every range check, for anything but a plain decimal number."""
    return float(text) if _NUMBER.fullmatch(text) else math.nan


def per_cent(share: float) -> str:
    return f"{100 * share:.3g}%"


def length_in_words(strength: float, unit: str, whole: str) -> str:
    if strength < 1:
        return f"{per_cent(strength)} of the {whole}"
    return f"{int(strength):,} {unit}{'s' * (strength > 1)}"


class Stage(enum.IntEnum):
    """A step's job, in a policy's order: exact moves, moves that fill borders, values, erasing."""

    VIEW = enum.auto()
    SYMMETRY = enum.auto()
    WARP = enum.auto()
    CROP = enum.auto()
    RECIPE = enum.auto()
    COLOUR = enum.auto()
    BLUR = enum.auto()
    NOISE = enum.auto()
    ERASE = enum.auto()


class Habit(enum.Enum):
    """Which items get a usual step."""

    ALWAYS = enum.auto()
    OCCASIONAL = enum.auto()


@dataclass(frozen=True)
class Strength:
    """More than ``above``, and up to ``most``, which is itself allowed unless ``open``."""

    meaning: str
    default: float | None
    most: float
    open: bool = False
    whole_from_one: bool = False
    """From 1 up it counts pixels or steps, and below 1 it is a share of the side."""
    whole: bool = False
    above: float = 0

    def admits(self, value: float) -> bool:
        if (self.whole or (self.whole_from_one and value >= 1)) and not value.is_integer():
            return False
        return self.above < value < self.most or (value == self.most and not self.open)

    def __str__(self) -> str:
        meaning = self.meaning + " (or, below 1, a share of the whole)" * self.whole_from_one
        limit = "below" if self.open else "at most"
        return f"{meaning}, above {self.above:g} and {limit} {self.most:g}"


@dataclass(frozen=True)
class Option:
    """One of ``choices``; or else a number up to ``most``, which by default is the strength."""

    choices: tuple[str, ...] = ()
    meaning: str = ""
    least: float = math.ulp(0)
    most: float | None = None
    tied: bool = False
    """It only makes sense with the strength that it came with."""

    def read(self, text: str, strength: float) -> str | float:
        """The value, or a ValueError that gives the way out."""
        if self.choices:
            if text not in self.choices:
                raise ValueError(suggest(text, self.choices))
            return text
        most = self.most or strength
        if not self.least <= number(text) <= most:
            raise ValueError(f"Give {self.meaning} above 0, up to {most:g}.")
        return number(text)


def read_relabelling(text: str) -> Relabelling:
    """The inverse of ``str``; or a ValueError that gives the way out."""
    parts = ["/".join(map(str.strip, part.split("/"))) for part in text.split(",")]
    signs, pairs = list(filter(_SIGNS.fullmatch, parts)), list(filter(_PAIR.fullmatch, parts))
    if len(signs) > 1 or len(signs) + len(pairs) < len(parts):
        raise ValueError(
            "Write negate, or negate/0/2 for some columns, or pairs of class numbers to swap, as "
            "in 0/1,4/5."
        )
    swaps = tuple((int(a), int(b)) for a, b in (pair.split("/") for pair in pairs))
    if len({index for pair in swaps for index in pair}) < 2 * len(swaps):
        raise ValueError("A class has one partner at most. Name each once.")
    negates = (tuple(dict.fromkeys(map(int, signs[0].split("/")[1:]))) or None) if signs else ()
    if negates and any((a in negates) != (b in negates) for a, b in swaps):
        raise ValueError("Mirroring twice must undo it. Negate both columns of a pair, or neither.")
    return Relabelling(swaps, negates)


class _Relabel(Option):
    def read(self, text: str, strength: float) -> str:
        return str(read_relabelling(text))


CHANCE = Option(meaning="a probability", most=1)
WAY = {"way": Option(("up", "down"))}
"""For a family that draws a number either way, and may keep to one side."""
RELABEL = {"relabel": _Relabel()}
"""For a family of two maps, the second of which may change the labels."""


@dataclass(frozen=True, eq=False)
class Family:
    name: str
    build: Callable[..., Transformation]
    """Takes the strength, if there is one, and the options by keyword."""
    words: str | Callable[[Any], str]
    """A phrase for people, such as "left-right flips"; or a function of the built step."""
    stage: Stage
    strength: Strength | None = None
    options: Mapping[str, Option] = field(default_factory=dict)
    candidates: Strengths = (None,)
    """What is tried when the user names nothing."""
    tried_with: Mapping[str, str | float] = field(default_factory=dict)
    """The options that those candidates get."""
    sweep: Strengths = ()
    subgroups: tuple[str, ...] = ()
    """For a group, the weaker ones that may take its place, the strongest first."""
    suits: Callable[[Dataset], bool] = lambda data: True
    """Whether it is worth trying. What it cannot act on at all, its ``obstacle`` says."""
    extent: Callable[[Any, Shape], float] | None = None
    """How strong a built step is, where its number has several units or runs backwards."""
    as_share: Mapping[str, str] | None = None
    """The options with which a strength is read as a share of the side."""
    is_rare: bool = False
    """Few pipelines hold it, so it is not worth a backbone's time unless it is asked for."""
    averages_out: bool = False
    """It acts on each pixel alone and at random, so that shrinking the image weakens it as much."""
    habit: Habit | None = None
    """Set for steps so usual that a policy holds them unless the data objects."""
    aliases: tuple[str, ...] = ()
    """What other libraries call it."""

    @property
    def all_options(self) -> Mapping[str, Option]:
        is_exact = self.stage in (Stage.VIEW, Stage.SYMMETRY)
        return self.options if is_exact else {**self.options, "p": CHANCE}
