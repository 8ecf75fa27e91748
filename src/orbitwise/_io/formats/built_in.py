"""Data that needs no file, by name."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from orbitwise._io.formats.arrays import list_arrays
from orbitwise._io.listing import Listing
from orbitwise._io.options import Settings

_DEMO_ITEMS, _DEMO_SIDE, _DRAWN_SIDE = 400, 24, 72
_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif", "DejaVuSerif-Bold")


def _digits(settings: Settings) -> Listing:
    from sklearn.datasets import load_digits

    digits = load_digits()
    x = (digits.images / digits.images.max()).astype(np.float32)
    listing = list_arrays({"x": x, "y": digits.target}, "digits", replace(settings, layout="NHW"))
    note = "scikit-learn's copy of the UCI handwritten digits"
    return replace(listing, notes=(note,), reading="the built-in digits")


def _demo(settings: Settings) -> Listing:
    """Digits as on house numbers: off centre, tilted, faint and noisy. A 6 turned round is a 9."""
    import matplotlib
    from PIL import Image, ImageDraw, ImageFont

    fonts, rng = Path(matplotlib.get_data_path()) / "fonts" / "ttf", np.random.default_rng(0)

    def draw(digit: int) -> np.ndarray:
        font = ImageFont.truetype(fonts / f"{rng.choice(_FONTS)}.ttf", rng.uniform(44, 60))
        image = Image.new("L", (_DRAWN_SIDE, _DRAWN_SIDE))
        centre = tuple(_DRAWN_SIDE / 2 + rng.uniform(-10, 10, 2))
        ImageDraw.Draw(image).text(centre, str(digit), 255, font, anchor="mm")
        tilted = image.rotate(rng.uniform(-20, 20), Image.Resampling.BILINEAR)
        ink = np.asarray(tilted.reduce(_DRAWN_SIDE // _DEMO_SIDE)) * rng.uniform(0.3, 0.6)
        return (ink + rng.normal(rng.uniform(30, 90), 12, ink.shape)).clip(0, 255).astype(np.uint8)

    y = np.arange(_DEMO_ITEMS) % 10
    x, x_test = (np.stack([draw(digit) for digit in y.tolist()]) for _ in range(2))
    arrays = {"x": x, "y": y, "x_test": x_test, "y_test": y}
    listing = list_arrays(arrays, "demo", replace(settings, layout="NHW"))
    return replace(listing, notes=("printed digits, drawn at random",), reading="the built-in demo")


BUILT_IN: dict[str, Callable[[Settings], Listing]] = {"demo": _demo, "digits": _digits}
