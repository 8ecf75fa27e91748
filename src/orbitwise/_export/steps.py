"""A transformation as independent draws in pixels and degrees, which any library can state."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from orbitwise._core.errors import Error
from orbitwise._core.targets import Relabelling
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._discrete import Channels, Dihedral, Identity, Invert, whole_pixels
from orbitwise.transforms._geometric import Crop, ResizedCrop, Rotate, Scale, Shear
from orbitwise.transforms._occasional import Occasional
from orbitwise.transforms._photometric import Blur, Cutout, Gamma, Grey, Hue, Jitter, Noise
from orbitwise.transforms._products import leaves
from orbitwise.transforms._recipes import Limits, StockRecipe
from orbitwise.transforms._steps import step_of

# Libraries refuse σ = 0; this one leaves every pixel as it is.
_LEAST_SIGMA = 0.001
WARPS = ("rotate", "scale", "shear")
_MOVING = ("hflip", "vflip", "rot180", "rot90", "crop", "resized-crop", *WARPS)


@dataclass(frozen=True)
class Step:
    """One draw, uniform from ``low`` to ``high``. A fixed strength has both the same."""

    family: str
    spec: str
    low: float = 0
    high: float = 0
    interp: str = "bilinear"
    fill: str = "edge"
    spacing: float | None = None
    """The gap between a rotation's angles, if they are listed."""
    radius: int = 0
    """How far a blur's kernel reaches, in pixels."""
    chance: float = 1
    """That an image gets the step."""
    limits: Limits | None = None
    """A stock recipe's operations. Its ``low`` and ``high`` number the bins of magnitude."""
    rounds: int = 1
    parts: tuple[str, ...] = ()
    """What a jitter changes, in order."""
    relabelling: Relabelling | None = None

    @property
    def span(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def moves(self) -> bool:
        """Whether masks and boxes must follow."""
        return self.family in _MOVING or self.limits is not None

    @property
    def is_exact(self) -> bool:
        """A flip, a quarter turn or the like, which loses nothing."""
        return self.span == (0, 0)

    @property
    def multiples(self) -> range:
        """The listed angles, in units of ``spacing``."""
        assert self.spacing is not None
        return range(round(self.low / self.spacing), round(self.high / self.spacing) + 1)


def plan(transformation: Transformation, analysis_size: int, size: int) -> list[Step]:
    """The steps in order, with lengths rescaled from ``analysis_size`` to ``size``."""
    parts = leaves(transformation)
    for leaf in parts:
        _require_exportable(leaf)
    steps: list[Step] = []
    for is_group, neighbours in itertools.groupby(parts, key=_joins_a_group):
        run = list(neighbours)
        steps += _group(run) if is_group else [_drawn(leaf, analysis_size, size) for leaf in run]
    return steps


def _joins_a_group(leaf: Transformation) -> bool:
    return leaf.is_group and leaf._relabelling is None


def _require_exportable(leaf: Transformation) -> None:
    if isinstance(leaf, Identity):
        return
    if leaf._step is None:
        reason = "it is your own code. Leave it out, and add it to the exported pipeline yourself"
    elif leaf._takes_views:
        reason = "the views are in your data. Leave it out, and pick a view in your data loader"
    elif leaf.kind == "signal":
        reason = (
            "it acts on signals, and every target takes images. "
            "Call orbitwise.transforms.parse(spec) on your batches instead"
        )
    else:
        return
    raise Error(f"Cannot export {str(leaf._step or leaf.spec)!r}: {reason}.")


def _group(run: Iterable[Transformation]) -> list[Step]:
    """Independent factors that reach each element of the generated group in just one way."""
    members = [leaf for leaf in run if not isinstance(leaf, Identity)]
    if strange := [leaf for leaf in members if not isinstance(leaf, Dihedral | Invert | Channels)]:
        raise _unknown(strange[0])
    elements = {e for leaf in members if isinstance(leaf, Dihedral) for e in leaf.elements}
    mirrors = {turns for mirror, turns in elements if mirror}
    has_half_turn = (False, 2) in elements
    if any(turns % 2 for _, turns in elements):
        families = ["hflip", "rot90"] if mirrors else ["rot90"]
    elif len(mirrors) + has_half_turn > 1:  # any two of these three give the third
        families = ["hflip", "vflip"]
    elif mirrors:
        families = ["hflip" if 0 in mirrors else "vflip"]
    else:
        families = ["rot180"] if has_half_turn else []
    # Changes of colour commute with moves, and with each other.
    for family, kind in (("invert", Invert), ("channels", Channels)):
        if any(isinstance(leaf, kind) for leaf in members):
            families.append(family)
    return [Step(family, family) for family in families]


def _drawn(leaf: Transformation, analysis_size: int, size: int) -> Step:
    parsed = step_of(leaf)
    assert parsed is not None
    spec, family = str(parsed), parsed.name
    if leaf._relabelling is not None:
        return Step(family, spec, relabelling=leaf._relabelling)
    if isinstance(leaf, Occasional):
        return replace(_drawn(leaf.step, analysis_size, size), chance=leaf.chance)
    if isinstance(leaf, Crop):
        reach = _crop_reach(leaf, analysis_size, size)
        return Step("crop", spec, -reach, reach, fill=leaf.fill)
    if isinstance(leaf, Blur):
        zoom = 1 if leaf.unit == "side" else size / analysis_size
        sigma = leaf.widest((size, size)) * zoom
        return Step("blur", spec, min(_LEAST_SIGMA, sigma), sigma, radius=math.ceil(3 * sigma))
    if isinstance(leaf, Rotate) and leaf.step is not None:
        count = leaf._count(()) or 1
        low, high = -((count - 1) // 2) * leaf.step, count // 2 * leaf.step
        return Step("rotate", spec, low, high, leaf.interp, leaf.fill, leaf.step)
    if isinstance(leaf, Rotate | Scale | Shear):
        centre = 1 if family == "scale" else 0
        low, high = centre - leaf.strength, centre + leaf.strength
        return Step(family, spec, low, high, leaf.interp, leaf.fill)
    if isinstance(leaf, Jitter | Gamma):
        parts = leaf.parts if isinstance(leaf, Jitter) else ()
        return Step(family, spec, 1 - leaf.strength, 1 + leaf.strength, parts=parts)
    if isinstance(leaf, Hue):
        return Step("hue", spec, -leaf.strength, leaf.strength)
    if isinstance(leaf, Noise | Cutout):
        return Step(family, spec, leaf.strength, leaf.strength)
    if isinstance(leaf, ResizedCrop):
        return Step(family, spec, leaf.strength, 1.0)
    if isinstance(leaf, Grey):
        return Step(family, spec)
    if isinstance(leaf, StockRecipe):
        first, last = leaf.bins[0], leaf.bins[-1]
        return Step(family, spec, first, last, limits=leaf.limits, rounds=leaf.rounds)
    raise _unknown(leaf)


def _unknown(leaf: Transformation) -> Error:
    return Error(f"Cannot export {str(leaf._step)!r}: no target has such a step. Leave it out.")


def _crop_reach(crop: Crop, analysis_size: int, size: int) -> int:
    if crop.strength < 1:
        return whole_pixels(crop.strength, size)
    if size != analysis_size and crop.strength >= analysis_size:
        raise Error(
            f"Cannot rescale {str(crop._step)!r} to size {size}: it counts pixels of a side of "
            f"{analysis_size}, and shifts that out of sight. Give a share, as in crop:0.125."
        )
    return max(1, round(crop.strength * size / analysis_size))
