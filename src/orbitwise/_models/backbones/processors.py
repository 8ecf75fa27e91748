"""What a transformers image processor does to pixels, found by running it.

Its settings do not tell: each class has its own defaults, and its own steps.
"""

from typing import Any

import numpy as np
import transformers
from PIL import Image

from orbitwise._models.backbones.backbone import per_channel

_BLACK, _WHITE, _RED = (0, 0, 0), (255, 255, 255), (255, 0, 0)
_ODD_SIDE = 37  # no model's own


class Processor:
    """It takes a colour ``c`` in [0, 1] to ``(c - mean) / std``, perhaps with blue first."""

    def __init__(self, processor: Any, channels: int) -> None:
        self._processor, self._mode = processor, "L" if channels == 1 else "RGB"
        black, white, red = (self._centre(colour) for colour in (_BLACK, _WHITE, _RED))
        self.blue_first = bool(abs(red[-1] - black[-1]) > abs(red[0] - black[0]))
        order = slice(None, None, -1 if self.blue_first else 1)
        self.mean = self._tidy((black / (black - white))[order], "image_mean", channels)
        self.std = self._tidy((1 / (white - black))[order], "image_std", channels)
        size = self.resize((_ODD_SIDE, _ODD_SIDE))
        self.size = None if size == (_ODD_SIDE, _ODD_SIDE) else size

    @classmethod
    def of(cls, name: str, config: Any) -> "Processor | None":
        """None if the folder or repository has none."""
        try:
            found = transformers.AutoImageProcessor.from_pretrained(
                name, config=config, trust_remote_code=False
            )
        except OSError:
            return None
        return cls(found, getattr(config, "num_channels", 3))

    def resize(self, size: tuple[int, int]) -> tuple[int, int]:
        """The height and width that it gives to an image. Detectors' keep its proportions."""
        height, width = self._run(_BLACK, size).shape[1:]
        return height, width

    def _run(self, colour: tuple[int, int, int], size: tuple[int, int]) -> np.ndarray:
        image = Image.new("RGB", size[::-1], colour).convert(self._mode)
        return np.asarray(self._processor(images=image)["pixel_values"][0], np.float64)

    def _centre(self, colour: tuple[int, int, int]) -> np.ndarray:
        pixels = self._run(colour, (_ODD_SIDE, _ODD_SIDE))
        return pixels[:, pixels.shape[1] // 2, pixels.shape[2] // 2]

    def _tidy(self, found: np.ndarray, setting: str, channels: int) -> tuple[float, ...]:
        """Without float32's rounding, where the stated numbers are the ones that it uses."""
        stated = per_channel(getattr(self._processor, setting, None) or 0, channels)
        measured = per_channel([float(f"{value:.6g}") + 0 for value in found], channels)
        return tuple(stated if np.allclose(stated, measured, atol=1e-6) else measured)
