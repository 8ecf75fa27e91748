"""Every family of the grammar. Parsing, default candidates, sweeps and policies read this."""

from orbitwise.transforms._families import (
    camera,
    colours,
    crops,
    cutout,
    detail,
    jpeg,
    light,
    perspective,
    recipes,
    signals,
    symmetries,
    views,
    warps,
)

_IN_ORDER = (
    symmetries.NONE,
    views.VIEWS,
    *(signals.SHIFT, signals.REVERSE, signals.NEGATE),
    *(symmetries.HFLIP, symmetries.VFLIP, symmetries.ROT180, symmetries.ROT90, symmetries.D4),
    *(warps.ROTATE, crops.CROP, crops.RESIZED_CROP, warps.SCALE, warps.SHEAR),
    perspective.PERSPECTIVE,
    cutout.CUTOUT,
    *(light.STAIN, light.EXPOSURE, light.WHITE_BALANCE),
    *(colours.JITTER, colours.GAMMA, camera.BLUR, camera.NOISE),
    *(detail.MOTION_BLUR, detail.LOW_RESOLUTION, detail.SHARPEN, jpeg.JPEG),
    *(colours.INVERT, colours.HUE, colours.CHANNELS, colours.GREY),
    *(recipes.TRIVIALAUGMENT, recipes.RANDAUGMENT),
)

FAMILIES = {family.name: family for family in _IN_ORDER}
"""In the order in which candidates are tried, and steps of one stage stand in a policy."""

STOCK_RECIPES = (
    "hflip+resized-crop:0.08",
    "trivialaugment",
    "hflip+trivialaugment",
    "randaugment:9",
)
"""What people copy: ImageNet's recipe, and the two that need no search."""
