"""What the entries of a file from albumentations 1.x meant, in the terms of 2.x."""

from collections.abc import Mapping
from typing import Any

_CLASSES = {
    "RandomBrightness": ("RandomBrightnessContrast", "brightness_limit", "contrast_limit"),
    "RandomContrast": ("RandomBrightnessContrast", "contrast_limit", "brightness_limit"),
}
"""Those that became one half of another: its name, what ``limit`` became, and what is off."""
_RENAMED = {
    "value": "fill", "cval": "fill", "pad_val": "fill", "fill_value": "fill",
    "mask_value": "fill_mask", "cval_mask": "fill_mask", "mask_pad_val": "fill_mask",
    "mask_fill_value": "fill_mask", "pad_mode": "border_mode",
}  # fmt: skip
_JOINED = {
    "num_holes_range": ("min_holes", "max_holes"),
    "hole_height_range": ("min_height", "max_height"),
    "hole_width_range": ("min_width", "max_width"),
    "quality_range": ("quality_lower", "quality_upper"),
    "scale_range": ("scale_min", "scale_max"),
}
_JOINING = ("CoarseDropout", "ImageCompression", "Downscale")


def is_old(content: Mapping[str, Any]) -> bool:
    version = str(content.get("__version__", ""))
    return version.startswith(("0.", "1.")) or (not version and "'always_apply'" in repr(content))


def modernised(name: str, given: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Arguments with no counterpart keep their names, by which the step is then refused."""
    arguments = {_RENAMED.get(k, k): v for k, v in given.items() if v is not None}
    if name in _CLASSES:
        name, limit, off = _CLASSES[name]
        arguments |= {limit: arguments.pop("limit", 0.2), off: 0}
    if name in _JOINING:
        for joined, (least, most) in _JOINED.items():
            if most in arguments:
                arguments[joined] = (arguments.pop(least, arguments[most]), arguments.pop(most))
    match name:
        case "RandomResizedCrop" | "RandomSizedCrop" if "height" in arguments:
            arguments["size"] = (arguments.pop("height"), arguments.pop("width", None))
        case "Affine" if "mode" in arguments:
            arguments["border_mode"] = arguments.pop("mode")
        case "ImageCompression" if arguments.get("compression_type") in (0, 1):
            arguments["compression_type"] = ("jpeg", "webp")[arguments["compression_type"]]
        case "GaussNoise" if "var_limit" in arguments:  # a variance, in levels of 255
            variances = _range(arguments.pop("var_limit"), 0)
            arguments["std_range"] = tuple(round(v**0.5 / 255, 5) for v in variances)
            arguments["mean_range"] = (arguments.pop("mean", 0) / 255,) * 2
        case "GaussianBlur" if not any(_range(arguments.get("sigma_limit", 0), 0)):
            kernels = _range(arguments.get("blur_limit", (3, 7)), 3)  # and OpenCV chose the σ
            arguments["sigma_limit"] = tuple(round(0.15 * side + 0.35, 3) for side in kernels)
    return name, arguments


def _range(value: Any, start: float) -> tuple[float, ...]:
    return value if isinstance(value, tuple) else (start, value)
