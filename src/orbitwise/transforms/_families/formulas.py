"""Steps that no library has a class for. Their exports are a formula in a small shared class."""

import torch
from torch import Tensor

from orbitwise._core.form import Shape
from orbitwise.transforms._code import Call, Destination
from orbitwise.transforms._families.base import Photometric

_DRAWN_IN_TORCH = '''
class Drawn(torch.nn.Module):
    """Change each image by numbers that are drawn evenly from these ranges."""

    def forward(self, image, *targets):
        x = image.reshape(-1, *image.shape[-3:])
        drawn = [x.new_empty(len(x), 1, 1, 1).uniform_(*ends) for ends in self.ranges]
        image = self.change(x, *drawn).clamp(0, 1).reshape(image.shape)
        return (image, *targets) if targets else image
'''

_DRAWN_IN_NUMPY = '''
class Drawn(A.ImageOnlyTransform):
    """Change the image by numbers that are drawn evenly from these ranges."""

    def get_params_dependent_on_data(self, params, data):
        drawn = [self.py_random.uniform(*ends) for ends in self.ranges]
        return {"drawn": drawn}

    def apply(self, img, drawn, **params):
        white = 255 if img.dtype == np.uint8 else 1
        x = white * self.change(np.float32(img) / white, *drawn).clip(0, 1)
        return (x.round() if white > 1 else x).astype(img.dtype).reshape(img.shape)
'''

Ranges = tuple[tuple[float, float], ...]


def drawn_in_torch(code: Destination, source: str, ranges: Ranges) -> list[Call]:
    code.helper(_DRAWN_IN_TORCH, ranges=ranges)
    return [code.helper(source, ranges=list(ranges))]


class Formula(Photometric):
    """Each parameter is drawn evenly from one of its ``ranges``."""

    needs_floats = True
    in_torch: str
    """A subclass of ``Drawn``, whose ``change`` takes N×C×H×W and each parameter as N×1×1×1."""
    in_numpy: str
    """The same, for one H×W×C array and plain numbers."""

    def ranges(self, shape: Shape) -> Ranges:
        return (self.span,) * self.randoms

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        low, high = torch.tensor(self.ranges(shape), dtype=torch.float64).T
        return low + uniform * (high - low)

    def to_torchvision(self, code: Destination) -> list[Call]:
        return self.to_kornia(code)

    def to_kornia(self, code: Destination) -> list[Call]:
        return drawn_in_torch(code, self.in_torch, self.ranges((code.size,) * 2))

    def to_albumentations(self, code: Destination) -> list[Call]:
        ranges = self.ranges((code.size,) * 2)
        code.helper(_DRAWN_IN_NUMPY, ranges=ranges, p=1.0)
        return [code.helper(self.in_numpy, ranges=list(ranges), p=1.0)]
