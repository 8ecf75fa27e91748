"""What Ultralytics does that no spec says."""

import torch
from torch import Tensor

from orbitwise._core.form import Shape
from orbitwise._core.targets.motion import affine
from orbitwise.transforms._families.base import Exportable, Photometric
from orbitwise.transforms._families.warps import Zoom


class MosaicTile(Exportable):
    """One of a mosaic's four images. The parameters are its shift down and to the right.

    The four keep their scale, and meet at a point that lies anywhere in the frame. So each is
    pushed into a corner, and cut. Copies of the image stand for the other three: they give the
    tile its seams, and their own objects are not followed.
    """

    kind, randoms, _spec = "image", 2, "mosaic"
    keeps_range = translates = _takes_bytes = True

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        # Large tiles are favoured. An even draw shows a point in only a quarter of the views, and
        # a score from so few finds harm that more views do not.
        signed = 2 * uniform - 1
        shown = signed.abs().sqrt()
        return (signed.sign() * (1 - shown) * torch.tensor(shape[-2:])).trunc()

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        shifts = params.long().tolist()
        return torch.stack([image.roll(by, (1, 2)) for image, by in zip(x, shifts, strict=True)])

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        return [affine(1, 0, params[:, 1], 0, 1, params[:, 0])]


class ZoomBetween(Zoom):
    """A zoom whose range need not lie evenly about 1."""

    def __init__(self, least: float, most: float) -> None:
        super().__init__(max(1 - least, most - 1))
        self.span, self._spec = (least, most), f"a zoom from {least:g} to {most:g}"

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        least, most = self.span
        return least + (most - least) * uniform - 1


class SwapRedAndBlue(Photometric):
    needs_unit_range, channels, _spec = False, (3,), "red and blue swapped"

    def __init__(self) -> None:
        super().__init__(0)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        return x.flip(1)
