"""What the libraries' classes are nearest to among our families, and which arguments say so.

Nothing here has to be exact. Each reading is compared with the real step before it is used.
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from orbitwise._check.objects.calling import Size
from orbitwise._check.objects.nodes import Node
from orbitwise.transforms._families.colours import Jitter
from orbitwise.transforms._registry import FAMILIES

Scale = tuple[int | None, int | None]
"""The side that training resizes whole images to, and that of the patches that it cuts."""

USUAL_SIDES = range(8, 4097)

_MIXERS = re.compile("mixup|cutmix|mosaic|patchmix|transplantation", re.IGNORECASE)
_CONVERTERS = re.compile("normali[sz]e|tensor|dtype|float|toimage|lambda", re.IGNORECASE)
_RESIZERS = re.compile("^Resize|CenterCrop|MaxSize")
_SIZERS = re.compile("Crop|Resize|MaxSize")
_WITHOUT_STRENGTH = {
    "hflip": ("RandomHorizontalFlip", "HorizontalFlip"),
    "vflip": ("RandomVerticalFlip", "VerticalFlip"),
    "rot90": ("RandomRotate90",),
    "d4": ("D4", "SquareSymmetry"),
    "invert": ("RandomInvert", "InvertImg"),
    "channels": ("RandomChannelPermutation", "ChannelShuffle", "RandomChannelShuffle"),
    "grey": ("RandomGrayscale", "ToGray"),
    "trivialaugment": ("TrivialAugmentWide",),
}
_FAMILY_OF = {name: family for family, names in _WITHOUT_STRENGTH.items() for name in names}
_KERNELS = ("kernel_size", "blur_limit")
_IN_PIXELS = ("padding", "translate_px", "magnitude", "hole_height_range", "hole_width_range")


@dataclass(frozen=True)
class Aspect:
    """One thing that a step does, and the arguments that set how strongly."""

    family: str | None
    """The nearest, or a part of ``jitter``. None where we have none."""
    strength: float | None = None
    arguments: tuple[str, ...] = ()
    centre: float = 0
    """Where a range of those arguments does nothing. A single number is a reach, from 0."""
    power: float = 1
    """The strength goes with the arguments to this power."""

    def spec(self, side: float) -> str | None:
        """For images whose shorter side is ``side`` on reaching the step."""
        if self.family is None or self.strength is None:
            return self.family
        name, strength, option = self.family, self.strength, ""
        if name in Jitter.PARTS:
            name, option = "jitter", f":only={name}"
        elif name in ("blur", "motion-blur"):
            strength, option = strength / side, ":unit=side"
        limit = FAMILIES[name].strength
        assert limit is not None
        most = 0.9 if name == "crop" else limit.most * (0.95 if limit.open else 1)
        return f"{name}:{float(f'{min(strength, most):.4g}'):.10g}{option}"

    def scaled(self, node: Node, factor: float) -> dict[str, Any]:
        """The arguments for that share of the strength."""

        def scale(value: Any, centre: float, is_whole: bool) -> Any:
            if isinstance(value, dict):
                return {key: scale(entry, centre, is_whole) for key, entry in value.items()}
            if isinstance(value, tuple):
                return tuple(scale(entry, centre, is_whole) for entry in value)
            if value is None:
                return None
            offset = float(f"{(value - centre) * factor ** (1 / self.power):.3g}")
            new = round(max(centre + offset, centre / 100) if centre else offset + 0, 9)  # not −0
            return round(new) if isinstance(value, int) and (is_whole or new % 1 == 0) else new

        given = {name: node.get(name) for name in self.arguments}
        edits = {
            name: scale(value, _centre_of(value, self.centre), name in _IN_PIXELS)
            for name, value in given.items()
        }
        if self.family == "blur" and edits and factor > 1:  # the kernel must hold the wider blur
            width = 2 * math.ceil(3 * factor * (self.strength or 0)) + 1
            edits |= {name: (width, width) for name in _KERNELS if any(_ends(node.get(name)))}
        return edits


def aspects_of(node: Node, side: float) -> list[Aspect]:
    """Those that do anything. Empty for a step that we do not know."""
    if turns := turns_of(node):
        return [Aspect(turns)]
    if node.library is None:
        return []
    if node.name in _FAMILY_OF:
        return [Aspect(_FAMILY_OF[node.name])]
    found = [s for s in _aspects(node, side) if s.strength is None or s.strength > 1e-6]
    colours = [aspect for aspect in found if aspect.family in Jitter.PARTS]
    if len(colours) == 3 and len({round(s.strength or 0, 5) for s in colours}) == 1:
        arguments = tuple(name for aspect in colours for name in aspect.arguments)
        jitter = replace(colours[0], family="jitter", arguments=arguments)
        return [jitter, *(aspect for aspect in found if aspect not in colours)]
    return found


def turns_of(node: Node) -> str | None:
    """The group that people build out of fixed rotations, or out of both flips at once."""
    children = [child for child in node.children or () if child.library]
    if not children or len(children) != len(node.children or ()) or node.place == ():
        return None
    flips = {_FAMILY_OF.get(child.name) for child in children if child.chance == 1}
    if len(children) == 2 and flips == {"hflip", "vflip"} and not node.is_choice:
        return "rot180" if node.chance < 1 else None
    if not node.is_choice or any(c.name not in ("RandomRotation", "Rotate") for c in children):
        return None
    ranges = [_ends(child.get("degrees", "limit", "angle_range")) for child in children]
    if any(len(ends) != 2 or ends[0] != ends[1] or ends[0] % 90 for ends in ranges):
        return None
    turns = {round(ends[0] / 90) % 4 for ends in ranges}
    return "rot90" if turns & {1, 3} else "rot180" if 2 in turns else None


def mixes(node: Node) -> bool:
    """Whether it needs other images than the one that it changes."""
    return bool(node.library and (_MIXERS.search(node.name) or node.get("metadata_key")))


def may_rescale(node: Node) -> bool:
    """Whether a library's step may change what the values stand for."""
    return bool(_CONVERTERS.search(node.name))


def is_nearest(node: Node) -> bool:
    """Whether it resamples by the nearest neighbour, which OpenCV and Pillow number 0."""
    mode = node.get("interpolation", "resample")
    return getattr(mode, "value", mode) in ("nearest", "nearest-exact", 0)


def is_preprocessing(node: Node) -> bool:
    """By its name, for a step of a file that cannot be built and called."""
    return bool(may_rescale(node) or _RESIZERS.search(node.name) or node.name.startswith("Pad"))


def size_after(node: Node, size: Size) -> Size:
    """By its arguments, for a step that cannot be called."""
    sides = _ends(node.get("size", "max_size", default=(node.get("height"), node.get("width"))))
    return (int(sides[0]), int(sides[-1])) if sides else size


def training_scale(root: Node, side: int) -> Scale:
    """For images of that side, as far as the libraries' steps say it in their arguments."""
    size, crop = None, None
    for node in (node for node in root.leaves() if node.library and node.chance == 1):
        if (
            not _SIZERS.search(node.name)
            or (new := min(size_after(node, (0, 0)))) not in USUAL_SIDES
        ):
            continue
        if "ize" not in node.name and is_patch(new, crop or size or side):
            crop = new
        elif crop:  # the patch is resized, and so in effect is the whole image
            size, crop = round((size or side) * new / crop), new
        else:
            size = new
    return size, crop


def is_patch(window: float, side: float) -> bool:
    """A window this much smaller than the image is no shift of the whole."""
    return side > 1.5 * window


def _aspects(node: Node, side: float) -> list[Aspect]:
    def reach(family: str | None, *names: str, centre: float = 0, unit: float = 1) -> Aspect:
        given = {name: value for name in names if (value := node.get(name)) is not None}
        ends = [abs(end - _centre_of(v, centre)) for v in given.values() for end in _ends(v)]
        return Aspect(family, max(ends, default=0) / unit, tuple(given), centre)

    def mean(family: str, *names: str) -> Aspect:
        found = reach(family, *names)
        return replace(found, strength=_mean(tuple(map(node.get, found.arguments))))

    match node.name:
        case "RandomRotation" | "Rotate" | "SafeRotate":
            return [reach("rotate", "degrees", "limit", "angle_range")]
        case "RandomAffine" | "Affine" | "RandomTranslate" | "RandomShear":
            return [
                reach("rotate", "degrees", "rotate"),
                reach("scale", "scale", centre=1),
                reach("shear", "shear"),
                reach("crop", "translate", "translate_percent", "translate_x", "translate_y"),
                reach("crop", "translate_px", unit=side),
            ]
        case "ShiftScaleRotate" | "RandomScale":
            return [
                reach("rotate", "rotate_limit"),
                reach("scale", "scale_limit", "scale_range"),
                reach("crop", "shift_limit", "shift_limit_x", "shift_limit_y"),
            ]
        case "RandomCrop":
            kept, padding = min(size_after(node, (0, 0))), _mean(node.get("padding"))
            slack = max(0, padding + (side - kept) / 2)
            return [Aspect("crop", slack / kept, ("padding",) * bool(padding))]
        case "RandomResizedCrop" | "RandomResizedCropAndInterpolation":
            least = max(1e-3, min(_ends(node.get("scale", default=0.08))))
            return [Aspect("resized-crop", least, ("scale",), centre=1)] * (least < 1)
        case "ColorJitter" | "ColorJiggle":
            parts = [reach(part, part, f"{part}_range", centre=1) for part in Jitter.PARTS]
            return [*parts, reach("hue", "hue", "hue_range")]
        case "RandomBrightness" | "RandomContrast" | "RandomSaturation" | "RandomHue":
            part = node.name.removeprefix("Random").lower()
            return [reach(part, part, centre=part != "hue"), reach(part, "limit", f"{part}_limit")]
        case "RandomBrightnessContrast":
            return [reach(part, f"{part}_limit", f"{part}_range") for part in Jitter.PARTS[:2]]
        case "HueSaturationValue":  # they are added to levels, of which a middling one is 128
            return [
                reach("brightness", "val_shift_limit", "val_shift_range", unit=128),
                reach("saturation", "sat_shift_limit", "sat_shift_range", unit=128),
                reach("hue", "hue_shift_limit", "hue_shift_range", unit=180),
            ]
        case "RandomGamma":
            per_cent = reach("gamma", "gamma_limit", "gamma_range", centre=100, unit=100)
            return [per_cent, reach("gamma", "gamma", centre=1)]
        case "GaussianBlur" | "RandomGaussianBlur":
            blur = reach("blur", "sigma", "sigma_limit", "sigma_range")
            flat = max(_ends(node.get(*_KERNELS, default=0))) / math.sqrt(12)
            return [replace(blur, strength=min(filter(None, (blur.strength, flat)), default=0))]
        case "Blur" | "RandomBoxBlur":
            return [Aspect("blur", max(_ends(node.get(*_KERNELS, default=0))) / math.sqrt(12))]
        case "MotionBlur" | "RandomMotionBlur":
            return [Aspect("motion-blur", max(_ends(node.get(*_KERNELS, default=1))) - 1)]
        case "JPEG" | "ImageCompression" | "RandomJPEG":
            least = min(_ends(node.get("quality", "quality_range", "jpeg_quality", default=100)))
            return [Aspect("jpeg", round(least))] * (least < 95)
        case "Downscale":
            least = min(_ends(node.get("scale_range", default=1)))
            return [Aspect("low-resolution", 1 / least)] * (least < 1)
        case "GaussianNoise" | "RandomGaussianNoise" | "GaussNoise":
            return [mean("noise", "sigma", "std", "std_range")]
        case "RandomErasing" | "Erasing":
            return [mean("cutout", "scale", "min_area", "max_area")]
        case "CoarseDropout":
            names = ("hole_height_range", "hole_width_range")
            sides = (
                length / side if length >= 1 else length
                for length in map(_mean, map(node.get, names))
            )
            area = _mean(node.get("num_holes_range")) * math.prod(sides)
            return [Aspect("cutout", area, names, power=2)]
        case "RandAugment" if node.library == "timm":  # which counts magnitudes to 10
            first = node.get("ops")[0]
            is_ours = first.prob == 1 and node.get("num_layers") == 2
            return [Aspect("randaugment", round(3 * first.magnitude))] * is_ours
        case "RandAugment" if node.get("num_ops") == 2:
            magnitude = round(30 * node.get("magnitude") / (node.get("num_magnitude_bins") - 1))
            return [Aspect("randaugment", magnitude, ("magnitude",))]
    # Any other step can still be weakened, by all its ranges that reach both ways from 0.
    ranges = {k: _ends(v) for k, v in node.arguments.items() if k.endswith("_limit")}
    both_ways = [name for name, ends in ranges.items() if ends and min(ends) == -max(ends) < 0]
    both_ways += [name for name in ("distortion_scale", "magnitude") if node.get(name)]
    return [Aspect(None, None, tuple(both_ways))] * bool(both_ways)


def _centre_of(value: Any, centre: float) -> float:
    return centre if isinstance(value, dict | tuple) else 0


def _ends(value: Any) -> list[float]:
    """All the numbers in a range, or in a range for each axis."""
    if isinstance(value, dict | tuple):
        entries = value.values() if isinstance(value, dict) else value
        return [end for entry in entries for end in _ends(entry)]
    return [] if value is None else [float(value)]


def _mean(value: Any) -> float:
    return float(np.mean(_ends(value) or 0))
