"""Every family of the grammar. Parsing, default candidates, sweeps and policies read this."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from orbitwise._core.dataset import Dataset
from orbitwise._core.form import to_float
from orbitwise.transforms import _discrete, _geometric, _photometric, _recipes
from orbitwise.transforms._family import (
    RELABEL,
    Family,
    Habit,
    Option,
    Stage,
    Strength,
    Strengths,
)

_TURNS = ((False, 1), (False, 2), (False, 3))
_FILL = {"fill": Option(("edge", "zero"))}
_WARP = {"interp": Option(("bilinear", "nearest")), **_FILL}
_PIXELS = "a whole number of {} (or, below 1, a share of the {})"


def _dihedral(name: str, *poses: _discrete.Pose, **traits: Any) -> Family:
    build = partial(_discrete.Dihedral, ((False, 0), *poses))
    return Family(name, build, Stage.SYMMETRY, options=RELABEL if len(poses) == 1 else {}, **traits)


def _of_the_side(*shares: float) -> Strengths:
    return lambda data: [max(1, round(share * min(data.form.shape[1:]))) for share in shares]


def _noise_levels(*levels: float) -> Strengths:
    """Images span 0 to 1. A signal has no set range, so two deviations serve as one."""

    def scaled(data: Dataset) -> Sequence[float]:
        is_image = data.form.kind == "image"
        span = 1 if is_image else 2 * float(to_float(data.x).std(correction=0))
        return [float(f"{level * span:.2g}") for level in levels if span]

    return scaled


def _has_colour(data: Dataset) -> bool:
    return data.form.kind == "image" and bool((data.x != data.x[..., :1, :, :]).any())


WHOLE_SQUARE = _dihedral("d4", *_TURNS, *((True, turns) for turns in range(4)))

_FAMILIES = (
    Family("none", _discrete.Identity, Stage.SYMMETRY, aliases=("identity",)),
    Family("views", _discrete.Views, Stage.VIEW),
    Family(
        "shift",
        _discrete.Shift,
        Stage.WARP,
        Strength(_PIXELS.format("steps", "length"), None, 1e9, whole_from_one=True),
        candidates=(None, 0.05),
        sweep=(0.02, 0.05, 0.15),
        extent=lambda step, shape: _discrete.whole_pixels(step.reach, shape[-1]),
        translates=True,
    ),
    Family("reverse", _discrete.Reverse, Stage.SYMMETRY, options=RELABEL),
    Family("negate", _discrete.Negate, Stage.SYMMETRY, options=RELABEL),
    _dihedral("hflip", (True, 0), habit=Habit.ALWAYS, aliases=("flip", "mirror", "horizontalflip")),
    _dihedral("vflip", (True, 2), aliases=("verticalflip",)),
    _dihedral("rot180", (False, 2), is_rare=True),
    _dihedral("rot90", *_TURNS),
    WHOLE_SQUARE,
    Family(
        "rotate",
        _geometric.Rotate,
        Stage.WARP,
        Strength("an angle in degrees", 30, 180),
        {"step": Option(meaning="degrees", least=1e-9, tied=True), **_WARP},
        candidates=(10, 30),
        sweep=(10, 30, 60, 180),
    ),
    Family(
        "crop",
        _geometric.Crop,
        Stage.CROP,
        Strength(_PIXELS.format("pixels", "side"), 4, 100_000, whole_from_one=True),
        _FILL,
        candidates=_of_the_side(1 / 8),
        sweep=_of_the_side(1 / 16, 1 / 8, 1 / 4),
        extent=lambda step, shape: max(step.reach(shape)),
        as_share={},
        translates=True,
        habit=Habit.ALWAYS,
        aliases=("translate",),
    ),
    Family(
        "resized-crop",
        _geometric.ResizedCrop,
        Stage.CROP,
        Strength("the least share of the area", 0.35, 1),
        candidates=(0.35,),
        sweep=(0.7, 0.35, 0.08),
        extent=lambda step, shape: 1 - step.strength,
        aliases=("resizedcrop", "resized_crop"),
    ),
    Family(
        "scale",
        _geometric.Scale,
        Stage.WARP,
        Strength("a change of zoom", 0.2, 1, open=True),
        _WARP,
        candidates=(0.2,),
        sweep=(0.1, 0.2, 0.4),
        aliases=("zoom",),
    ),
    Family(
        "shear",
        _geometric.Shear,
        Stage.WARP,
        Strength("an angle in degrees", 10, 90, open=True),
        _WARP,
        candidates=(10,),
        sweep=(10, 25),
        is_rare=True,
    ),
    Family(
        "cutout",
        _photometric.Cutout,
        Stage.ERASE,
        Strength("a share of the area", 0.05, 1),
        candidates=(0.05,),
        sweep=(0.05, 0.2),
        habit=Habit.OCCASIONAL,
        aliases=("erasing",),
    ),
    Family(
        "jitter",
        _photometric.Jitter,
        Stage.COLOUR,
        Strength("a change of factor", 0.25, 1),
        {"only": Option(_photometric.Jitter.PARTS)},
        candidates=(0.25,),
        sweep=(0.1, 0.25, 0.5, 0.8),
        habit=Habit.OCCASIONAL,
        aliases=("colorjitter", "brightness", "contrast", "saturation"),
    ),
    Family(
        "gamma",
        _photometric.Gamma,
        Stage.COLOUR,
        Strength("a change of exponent", 0.3, 1, open=True),
        candidates=(0.3,),
        sweep=(0.15, 0.3, 0.6, 0.8),
        is_rare=True,
    ),
    Family(
        "blur",
        _photometric.Blur,
        Stage.BLUR,
        Strength("a deviation in pixels", 1, 100),
        {"unit": Option(("pixel", "side"), tied=True)},
        candidates=(1,),
        sweep=(0.5, 1, 2),
        extent=_photometric.Blur.widest,
        as_share={"unit": "side"},
    ),
    Family(
        "noise",
        _photometric.Noise,
        Stage.NOISE,
        Strength("a standard deviation", 0.05, 1e12),
        candidates=_noise_levels(0.05),
        sweep=_noise_levels(0.02, 0.05, 0.15),
    ),
    Family("invert", _discrete.Invert, Stage.SYMMETRY, is_rare=True),
    Family(
        "hue",
        _photometric.Hue,
        Stage.COLOUR,
        Strength("a share of the hue circle", 0.1, 0.5),
        candidates=(0.1,),
        sweep=(0.03, 0.1, 0.3),
        suits=_has_colour,
    ),
    Family("channels", _discrete.Channels, Stage.SYMMETRY, suits=_has_colour, is_rare=True),
    Family(
        "grey",
        _photometric.Grey,
        Stage.COLOUR,
        tried_with={"p": 0.2},
        suits=_has_colour,
        aliases=("gray", "grayscale", "greyscale", "togray"),
    ),
    Family(
        "trivialaugment",
        _recipes.TrivialAugment,
        Stage.RECIPE,
        candidates=(),
        aliases=("trivialaugmentwide",),
    ),
    Family(
        "randaugment",
        _recipes.RandAugment,
        Stage.RECIPE,
        Strength("a whole magnitude", 9, _recipes.BINS - 1, whole=True),
        candidates=(),
    ),
)

FAMILIES = {family.name: family for family in _FAMILIES}

STOCK_RECIPES = (
    "hflip+resized-crop:0.08",
    "trivialaugment",
    "hflip+trivialaugment",
    "randaugment:9",
)
"""What people copy: ImageNet's recipe, and the two that need no search."""
