"""What the libraries' classes and keys mean, as specs without their chance."""

import math
from typing import Any

import numpy as np

from orbitwise._check.nodes import Node
from orbitwise.transforms._families.colours import Jitter
from orbitwise.transforms._registry import FAMILIES

MIXERS = (
    *("MixUp", "CutMix", "Mixup", "Mosaic", "RandomMixUpV2", "RandomCutMixV2", "RandomMosaic"),
    *("mosaic", "mixup", "cutmix", "copy_paste"),
)
CONVERTERS = (
    *("ToTensor", "MaybeToTensor", "PILToTensor", "MaybePILToTensor", "ToImage", "ToDtype"),
    *("ConvertImageDtype", "ToTensorV2", "ToFloat", "ToPureTensor"),
)
_RESIZERS = ("Resize", "CenterCrop", "SmallestMaxSize", "LongestMaxSize", "ResizeKeepRatio")
PREPROCESSING = (
    *(*CONVERTERS, *_RESIZERS, "Normalize", "RGB", "ToRGB", "Grayscale", "ToPILImage"),
    *("Pad", "PadIfNeeded", "SanitizeBoundingBoxes", "ClampBoundingBoxes", "NoOp"),
)

_WITHOUT_STRENGTH = {
    "hflip": ("RandomHorizontalFlip", "HorizontalFlip", "fliplr"),
    "vflip": ("RandomVerticalFlip", "VerticalFlip", "flipud"),
    "hflip+vflip": ("Flip",),
    "rot90": ("RandomRotate90", "RandomRotation90"),
    "d4": ("D4", "SquareSymmetry"),
    "invert": ("RandomInvert", "InvertImg"),
    "channels": ("RandomChannelPermutation", "ChannelShuffle", "RandomChannelShuffle", "bgr"),
    "grey": ("RandomGrayscale", "ToGray"),
    "trivialaugment": ("TrivialAugmentWide", "TrivialAugment"),
}
_BARE = {name: spec.split("+") for spec, names in _WITHOUT_STRENGTH.items() for name in names}
_WIDEST_SHIFT = 0.25  # beyond it a crop takes a patch, and is no shift of the whole


def specs_of(node: Node, side: float) -> list[str] | None:
    """For images whose shorter side is ``side`` on reaching it. None if the step is unknown."""
    if node.name in _BARE:
        return _BARE[node.name]
    found = _ultralytics(node) if node.library == "ultralytics" else _strengths(node, side)
    if found is None:
        return None
    return [_spec(name, strength, side) for name, strength in found if strength > 1e-6]


def side_after(node: Node, side: float) -> float:
    if node.name == "Pad":
        return side + 2 * float(np.mean(_ends(node.get("padding", default=0))))
    if node.name == "PadIfNeeded":
        return max(side, node.get("min_height", default=0))
    if node.name in _RESIZERS or "Crop" in node.name:
        sizes = _ends(node.get("size", "max_size", "max_size_hw", default=()))
        return min(sizes or _ends((node.get("height"), node.get("width"))), default=side)
    return side


def size_after(node: Node, size: tuple[int, int] | None) -> tuple[int, int] | None:
    """Height and width, where every image has the same."""
    if node.name not in (*_RESIZERS, "Pad", "PadIfNeeded") and "Crop" not in node.name:
        return size
    sides = _ends(node.get("size", default=(node.get("height"), node.get("width"))))
    is_fixed = len(sides) == 2 or (len(sides) == 1 and "Crop" in node.name)
    return (int(sides[0]), int(sides[-1])) if is_fixed else None


def fixed_turns(node: Node) -> int | None:
    """The quarter turns of a rotation that has one angle, and that a right one."""
    if node.name not in ("RandomRotation", "Rotate"):
        return None
    angles = set(_ends(node.get("degrees", "limit", "angle_range")))
    is_fixed = len(angles) == 1 and isinstance(node.get("degrees", "limit", "angle_range"), tuple)
    return round(angle / 90) % 4 if is_fixed and (angle := angles.pop()) % 90 == 0 else None


def _strengths(node: Node, side: float) -> list[tuple[str, float]] | None:
    get = node.get
    match node.name:
        case "RandomRotation" | "Rotate" | "SafeRotate":
            return [("rotate", _reach(get("degrees", "limit", "angle_range")))]
        case "RandomAffine" | "Affine" | "RandomTranslate" | "RandomShear":
            shift = get(
                "translate", "translate_percent", default=(get("translate_x"), get("translate_y"))
            )
            return [
                ("rotate", _reach(get("degrees", "rotate"))),
                ("scale", _reach(get("scale", default=1), 1)),
                ("shear", _reach(get("shear"))),
                ("crop", _reach(shift) or _reach(get("translate_px")) / side),
            ]
        case "ShiftScaleRotate" | "RandomScale":
            shift = get("shift_limit_x", "shift_limit"), get("shift_limit_y")
            turn, zoom = get("rotate_limit"), get("scale_limit", "scale_range")
            return [("rotate", _reach(turn)), ("scale", _reach(zoom)), ("crop", _reach(shift))]
        case "RandomCrop":
            kept, padding = side_after(node, side), np.mean(_ends(get("padding", default=0)))
            slack = padding or max(0, side - kept) / 2
            return [("crop", min(float(slack) / kept, _WIDEST_SHIFT))]
        case "RandomResizedCrop" | "RandomResizedCropAndInterpolation":
            least = min(_ends(get("scale", default=0.08)))
            return [("resized-crop", max(least, 1e-3) if least < 1 else 0)]
        case (
            "ColorJitter"
            | "ColorJiggle"
            | "RandomBrightness"
            | "RandomContrast"
            | "RandomSaturation"
            | "RandomHue"
        ) if not get("limit"):
            # One number is a reach, and two are the ends of a range of factors.
            spans = [get(part, f"{part}_range", default=0) for part in Jitter.PARTS]
            reaches = [_reach(span, isinstance(span, tuple)) for span in spans]
            return _colour(reaches, _reach(get("hue", "hue_range")))
        case "RandomBrightnessContrast":
            return _colour([_reach(get(f"{p}_limit", f"{p}_range")) for p in Jitter.PARTS], 0)
        case "HueSaturationValue":
            hue, saturation, value = (
                _reach(get(f"{p}_shift_limit", f"{p}_shift_range")) for p in ("hue", "sat", "val")
            )
            # They are added to levels, of which a middling one is 128; hues run to 180.
            return _colour([value / 128, 0, saturation / 128], hue / 180)
        case "RandomGamma":
            per_cent = get("gamma_limit", "gamma_range")
            return [("gamma", _reach(per_cent, 100) / 100 if per_cent else _reach(get("gamma"), 1))]
        case "GaussianBlur" | "RandomGaussianBlur" | "EdgeBlur":
            sigma, kernel = (
                _reach(get("sigma", "sigma_limit", "sigma_range")),
                _reach(get("kernel_size", "blur_limit")),
            )
            widest = kernel / math.sqrt(12) if kernel else sigma  # that of a flat kernel
            return [("blur", min(sigma or widest, widest))]
        case "GaussianNoise" | "RandomGaussianNoise" | "GaussNoise":
            variance = get("var_limit")
            return [
                (
                    "noise",
                    _mean(variance) ** 0.5 / 255
                    if variance
                    else _mean(get("sigma", "std", "std_range")),
                )
            ]
        case "RandomErasing" | "Erasing":
            return [("cutout", _mean(get("scale", default=(get("min_area"), get("max_area")))))]
        case "CoarseDropout":
            holes = _mean(get("num_holes_range", default=(get("min_holes"), get("max_holes"))))
            sides = [
                _mean(get(f"hole_{s}_range", default=(get(f"min_{s}"), get(f"max_{s}"))))
                for s in ("height", "width")
            ]
            return [("cutout", holes * math.prod(s / side if s >= 1 else s for s in sides))]
        case "RandAugment" if node.library == "timm":  # which counts magnitudes to 10
            return [("randaugment", round(3 * get("ops")[0].magnitude))]
        case "RandAugment" if get("num_ops") == 2:
            return [("randaugment", round(30 * get("magnitude") / (get("num_magnitude_bins") - 1)))]
    return None


def _ultralytics(node: Node) -> list[tuple[str, float]] | None:
    value = node.get("value")
    match node.name:
        case "scale" if node.get("classifier"):
            return [("resized-crop", max(1 - value, 1e-3))]
        case "auto_augment" if value == "randaugment":
            return [("randaugment", 9)]
        case "erasing":
            return [("cutout", _mean((0.02, 0.33)))]
    names = {
        "degrees": "rotate",
        "translate": "crop",
        "scale": "scale",
        "shear": "shear",
        "hsv_h": "hue",
        "hsv_s": "saturation",
        "hsv_v": "brightness",
    }
    return [(names[node.name], value)] if node.name in names else None


def _colour(reaches: list[float], hue: float) -> list[tuple[str, float]]:
    if math.isclose(min(reaches), max(reaches), rel_tol=1e-4):
        return [("jitter", reaches[0]), ("hue", hue)]
    return [*zip(Jitter.PARTS, reaches, strict=True), ("hue", hue)]


def _spec(name: str, strength: float, side: float) -> str:
    family, option = ("jitter", f":only={name}") if name in Jitter.PARTS else (name, "")
    if name == "blur":
        strength, option = strength / side, ":unit=side"
    limit = FAMILIES[family].strength
    assert limit is not None
    most = 0.9 if family == "crop" else limit.most * (0.95 if limit.open else 1)
    return f"{family}:{float(f'{min(strength, most):.4g}'):.10g}{option}"


def _ends(value: Any) -> list[float]:
    """All the numbers in a range, or in a range for each axis."""
    if isinstance(value, dict | tuple):
        entries = value.values() if isinstance(value, dict) else value
        return [end for entry in entries for end in _ends(entry)]
    return [] if value is None else [float(value)]


def _reach(value: Any, centre: float = 0) -> float:
    return max((abs(end - centre) for end in _ends(value)), default=0)


def _mean(value: Any) -> float:
    return float(np.mean(_ends(value) or 0))
