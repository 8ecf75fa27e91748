"""The shifts that are looked for. Each is a family of steps, held at one end of its range."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.transformation import Transformation, render
from orbitwise.transforms._grammar import parse
from orbitwise.transforms._registry import FAMILIES

REACH = 1.5
"""A step runs from no change to this many times the field's shift, so that it lies well inside."""

# The other images stay clean, which keeps the accuracy on them. Noise has no range of its own.
_CHANCE, _NOISE_CHANCE = 0.75, 0.5

UP, DOWN, EITHER, FITTED = "up", "down", "either", "fitted"


@dataclass(frozen=True, eq=False)
class ShiftKind:
    words: str
    """Completes "Field images are"."""
    family: str
    amounts: Sequence[float] = (1,)
    """From barely visible to severe. An amount of 0 is no change."""
    way: str | float = UP
    """The end of the range; or where along it, from 0 to 1, for a step without a strength."""
    options: str = ""
    strength: Callable[[float], float] = float
    """For an amount."""
    is_rare: bool = False
    """It is named only where it explains the gap clearly better than a usual one."""

    def spec(self, amount: float) -> str:
        if (limit := FAMILIES[self.family].strength) is None:
            return self.family
        strength = min(self.strength(amount), limit.most * (0.9 if limit.open else 1))
        strength = round(strength) if limit.whole else float(f"{strength:.2g}")
        return f"{self.family}:{strength:g}{self.options}"

    @property
    def job(self) -> str:
        """Two kinds with one job are not both taken."""
        if self.way == FITTED:
            return "cast"
        return self.family + self.options * (self.family == "jitter")


def _both_ways(
    words: tuple[str, str, str], family: str, amounts: Sequence[float], **more: object
) -> list[ShiftKind]:
    ways = zip(words, (DOWN, UP, EITHER), strict=True)
    return [ShiftKind(word, family, amounts, way, **more) for word, way in ways if word]  # type: ignore[arg-type]


_ANGLES, _TURNED = (4, 9, 16, 26, 40, 60), ("turned",) * 3
_SHARES = (0.1, 0.2, 0.35, 0.55, 0.8)

KINDS = (  # in the order in which they befall an image: the pose, the light, the lens, the file
    ShiftKind("on their side", "rot90", way=0.3),
    ShiftKind("on their side", "rot90", way=0.8),
    ShiftKind("upside down", "rot180", way=0.9),
    ShiftKind("mirrored top to bottom", "vflip", way=0.9, is_rare=True),
    ShiftKind("mirrored", "hflip", way=0.9),
    *_both_ways(_TURNED, "rotate", _ANGLES),
    *_both_ways(_TURNED, "rotate", _ANGLES, options=":fill=zero"),
    *_both_ways(("further away", "nearer", ""), "scale", _SHARES),
    ShiftKind("seen at a slant", "perspective", (0.1, 0.2, 0.35), EITHER, is_rare=True),
    *_both_ways(("darker", "brighter", "lit more unevenly"), "exposure", (0.2, 0.5, 1, 1.7, 2.7)),
    *_both_ways(
        ("lighter in the mid-tones", "darker in the mid-tones", ""), "gamma", _SHARES, is_rare=True
    ),
    *_both_ways(("flatter", "higher in contrast", ""), "jitter", _SHARES, options=":only=contrast"),
    *_both_ways(("paler", "more colourful", ""), "jitter", _SHARES, options=":only=saturation"),
    ShiftKind("tinted", "white-balance", (0.05, 0.12, 0.25, 0.45, 0.7), FITTED),
    *_both_ways(
        ("of other hues", "of other hues", ""), "hue", (0.02, 0.06, 0.15, 0.3), is_rare=True
    ),
    ShiftKind("coloured differently", "stain", (0.03, 0.08, 0.2, 0.4), FITTED, is_rare=True),
    ShiftKind("inverted", "invert", way=0.9, is_rare=True),
    ShiftKind("softer", "blur", (0.4, 0.6, 0.9, 1.4, 2.2, 3.5)),
    ShiftKind("blurred by motion", "motion-blur", (2, 3.5, 6, 10), is_rare=True),
    ShiftKind(
        "of lower resolution",
        "low-resolution",
        (0.4, 1, 2, 4),
        strength=lambda a: 1 + a,
        is_rare=True,
    ),
    ShiftKind("sharper", "sharpen", (0.3, 0.8, 2)),
    ShiftKind("noisier", "noise", (0.01, 0.02, 0.04, 0.08, 0.15, 0.3), way=0.5),
    ShiftKind(
        "more compressed",
        "jpeg",
        (0.3, 1, 2.5, 5, 11, 24),
        strength=lambda a: round(100 / (1 + a)),
    ),
)


@dataclass(frozen=True)
class FieldShift:
    kind: ShiftKind
    amount: float
    direction: tuple[float, ...] = ()
    """For a kind whose way is fitted: a number from −1 to 1 for each that it draws."""

    def __call__(self, x: Tensor) -> Tensor:
        step, way = parse(self.kind.spec(self.amount)), self.kind.way
        uniform = np.random.default_rng(0).random((len(x), step.randoms))
        if self.direction:
            uniform[:] = (1 + np.array(self.direction)) / 2
        elif way == EITHER:
            uniform = uniform.round()
        elif way in (UP, DOWN):
            uniform[:, : step.randoms if self.kind.family == "jitter" else 1] = way == UP
        elif step.grid(x.shape[1:]) is not None:
            uniform[:] = way
        params = step.draw(torch.from_numpy(uniform.clip(0, 1 - 1e-9)), x.shape[1:])
        return render(step, x, params)

    @property
    def step(self) -> Transformation:
        """The range from no change to beyond this shift, on its side alone where it has one."""
        kind, spec = self.kind, self.kind.spec(REACH * self.amount)
        if "way" in FAMILIES[kind.family].options and kind.way in (UP, DOWN):
            spec += f":way={kind.way}"
        if FAMILIES[kind.family].strength is None:  # it leaves some images as they are already
            return parse(spec)
        return parse(f"{spec}:p={_NOISE_CHANCE if kind.family == 'noise' else _CHANCE}")


def shifted(x: Tensor, shifts: Sequence[FieldShift]) -> Tensor:
    for shift in sorted(shifts, key=lambda shift: KINDS.index(shift.kind)):
        x = shift(x)
    return x
