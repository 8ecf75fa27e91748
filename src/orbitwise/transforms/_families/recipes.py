"""TrivialAugment and RandAugment, with torchvision's operations and magnitudes."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from orbitwise._core.form import Shape
from orbitwise.transforms._code import Call, Destination, Name
from orbitwise.transforms._families.base import Assumption, Exportable, Options
from orbitwise.transforms._families.colours import NO_JITTER
from orbitwise.transforms._families.recipe_operations import MOVES, OPERATIONS
from orbitwise.transforms._family import Family, Stage, Strength

BINS = 31
_SIGNED = slice(1, 10)  # the operations that go either way: from the shears to sharpness

_KORNIA = '''
class StockRecipe(torch.nn.Module):
    """torchvision's TrivialAugmentWide or RandAugment, with a draw for each image."""

    def __init__(self, rounds, bins, shear, pixels, share, degrees, factor, bits_lost):
        super().__init__()
        self.rounds, self.bins, self.bits_lost = rounds, bins, bits_lost
        self.shear, self.pixels, self.share = shear, pixels, share
        self.degrees, self.factor = degrees, factor

    def forward(self, images):
        images, count = images.clamp(0, 1), len(images)
        for _ in range(self.rounds):
            chosen = torch.randint(14, (count,))
            level = torch.randint(self.bins.start, self.bins.stop, (count,)) / 30
            signed = (level * (2 * torch.randint(2, (count,)) - 1)).to(images)
            for number in chosen.unique().tolist():
                rows = (chosen == number).to(images.device)
                images[rows] = self.operate(number, images[rows], signed[rows])
        return images

    def operate(self, number, x, signed):
        height, width = x.shape[-2:]
        slope, factor = -self.shear * signed, 1 + self.factor * signed
        right = ((self.pixels + self.share * width) * signed).trunc()
        down = ((self.pixels + self.share * height) * signed).trunc()
        bits = (8 - self.bits_lost * signed.abs()).round().long()
        rounded = (x * 255).round() / 255
        is_flat = x.amax((2, 3), keepdim=True) - x.amin((2, 3), keepdim=True) < 1e-4

        def warp(lean_x=0, move_x=0, lean_y=0, move_y=0):
            matrix = torch.eye(2, 3).to(x).repeat(len(x), 1, 1)
            matrix[:, 0, 1], matrix[:, 0, 2] = lean_x, move_x
            matrix[:, 1, 0], matrix[:, 1, 2] = lean_y, move_y
            return geometry.warp_affine(x, matrix, (height, width), align_corners=True)

        operations = (
            lambda: x,
            lambda: warp(lean_x=slope, move_x=slope / 2),
            lambda: warp(lean_y=slope, move_y=slope / 2),
            lambda: warp(move_x=right),
            lambda: warp(move_y=down),
            lambda: geometry.rotate(x, self.degrees * signed, align_corners=True),
            lambda: enhance.adjust_brightness_accumulative(x, factor),
            lambda: enhance.adjust_saturation_with_gray_subtraction(x, factor),
            lambda: enhance.adjust_contrast_with_mean_subtraction(x, factor),
            lambda: enhance.sharpness(x, factor),
            lambda: enhance.posterize(rounded, bits),
            lambda: enhance.solarize(x, 1 - signed.abs()),
            lambda: torch.where(is_flat, x, enhance.normalize_min_max(x)),
            lambda: enhance.equalize(rounded),
        )
        return operations[number]().clamp(0, 1)
'''

_ALBUMENTATIONS = '''
class StockRecipe(A.ImageOnlyTransform):
    """torchvision's TrivialAugmentWide or RandAugment, in uint8 and float images alike."""

    def __init__(self, rounds, bins, shear, pixels, share, degrees, factor, bits_lost, p):
        super().__init__(p=p)
        self.rounds, self.bins, self.bits_lost = rounds, bins, bits_lost
        self.shear, self.pixels, self.share = shear, pixels, share
        self.degrees, self.factor = degrees, factor

    def get_params_dependent_on_data(self, params, data):
        pick = self.py_random.choice
        draws = [
            (pick(range(14)), pick((-1, 1)) * pick(self.bins) / 30)
            for _ in range(self.rounds)
        ]
        return {"draws": draws}

    def apply(self, img, draws, **params):
        is_bytes = img.dtype == "uint8"
        x = np.atleast_3d(img).astype("float32") / (255 if is_bytes else 1)
        for number, signed in draws:
            x = self.operate(number, x, signed).reshape(x.shape).clip(0, 1).astype("float32")
        return ((x * 255).round() if is_bytes else x).astype(img.dtype).reshape(img.shape)

    def operate(self, number, x, signed):
        height, width, channels = x.shape
        middle = ((width - 1) / 2, (height - 1) / 2)
        slope, change = -self.shear * signed, self.factor * signed
        right, down = (int((self.pixels + self.share * n) * signed) for n in (width, height))
        lost = round(self.bits_lost * abs(signed))
        levels = (x * 255).round().clip(0, 255).astype("uint8")
        grey = cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)[..., None] if channels == 3 else x

        def warp(matrix):
            return cv2.warpAffine(x, np.array(matrix, "float64"), (width, height))

        def smooth():
            kernel = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13
            result = x.copy()
            result[1:-1, 1:-1] = cv2.filter2D(x, -1, kernel).reshape(x.shape)[1:-1, 1:-1]
            return result

        def stretch(plane):
            span = plane.max() - plane.min()
            return (plane - plane.min()) / span if span > 1e-4 else plane

        def equalise(plane):
            counts = np.bincount(plane.ravel())
            darker = counts.cumsum() - counts
            step = darker[-1] // 255
            return ((darker + step // 2) // step)[plane] if step else plane

        operations = (
            lambda: x,
            lambda: warp([[1, slope, slope / 2], [0, 1, 0]]),
            lambda: warp([[1, 0, 0], [slope, 1, slope / 2]]),
            lambda: warp([[1, 0, right], [0, 1, 0]]),
            lambda: warp([[1, 0, 0], [0, 1, down]]),
            lambda: warp(cv2.getRotationMatrix2D(middle, self.degrees * signed, 1)),
            lambda: x + change * x,
            lambda: x + change * (x - grey),
            lambda: x + change * (x - grey.mean()),
            lambda: x + change * (x - smooth()),
            lambda: (levels >> lost << lost) / 255,
            lambda: np.where(x < 1 - abs(signed), x, 1 - x),
            lambda: np.dstack([stretch(x[..., c]) for c in range(channels)]),
            lambda: np.dstack([equalise(levels[..., c]) for c in range(channels)]) / 255,
        )
        return operations[number]()
'''


class LastBin(NamedTuple):
    """How far the operations go in the last bin."""

    shear: float
    pixels: int
    share: float
    """A translation reaches ``pixels`` plus this share of the side."""
    degrees: float
    factor: float
    bits_lost: int

    def magnitudes(self, shape: Shape) -> Tensor:
        """Operations×bins. In float32, so that pixels and thresholds fall as torchvision's do."""

        def ramp(last: float, first: float = 0) -> Tensor:
            return torch.linspace(first, last, BINS, dtype=torch.float32)

        down, across = (ramp(self.pixels + self.share * side).floor() for side in shape[-2:])
        moves = ramp(self.shear), ramp(self.shear), across, down, ramp(self.degrees)
        bits, threshold, unused = (8 - ramp(self.bits_lost)).round(), ramp(0, first=1), ramp(0)
        rows = (unused, *moves, *[ramp(self.factor)] * 4, bits, threshold, unused, unused)
        return torch.stack(rows).double()


class StockRecipe(Exportable):
    """A parameter row holds, for each round, the number of an operation and its magnitude."""

    kind, channels, assumes = "image", (1, 3), Assumption.NO_TARGETS
    keeps_range = needs_unit_range = True

    def __init__(self, limits: LastBin, rounds: int, bins: range) -> None:
        self.limits, self.rounds, self.bins = limits, rounds, bins
        self.randoms, self.span = 3 * rounds, (bins[0], bins[-1])
        self._arguments = {"rounds": rounds, "bins": bins, **limits._asdict()}

    def ingredients(self, shape: Shape) -> dict[str, float | None]:
        """The families that its operations are like, and about how far its rounds go together."""
        limits, level = self.limits, self.rounds * self.bins[-1] / (BINS - 1)
        factor = min(1, level * limits.factor)
        return {
            "rotate": level * limits.degrees,
            "shear": math.degrees(math.atan(level * limits.shear)),
            "crop": max(1, int(level * (limits.pixels + limits.share * max(shape[-2:])))),
            "jitter": factor,
            "sharpen": factor,
            "blur": math.sqrt(factor * 6 / 13),  # the variance of what less sharpness blends in
            "invert": None,  # solarising inverts the highlights
        }

    def draw(self, uniform: Tensor, shape: Shape) -> Tensor:
        table = self.limits.magnitudes(shape)[:, self.bins.start : self.bins.stop]
        which, level, side = uniform.unflatten(1, (-1, 3)).unbind(2)
        operation = (which * len(table)).long()
        magnitude = table[operation, (level * table.shape[1]).long()]
        is_negative = (side < 0.5) & (operation >= _SIGNED.start) & (operation < _SIGNED.stop)
        signed = torch.where(is_negative, -magnitude, magnitude)
        return torch.stack((operation.double(), signed), dim=2).flatten(1)

    def apply(self, x: Tensor, params: Tensor) -> Tensor:
        result = x.to(torch.promote_types(x.dtype, torch.float32), copy=True)
        for operations, magnitudes in params.cpu().unflatten(1, (-1, 2)).permute(1, 2, 0):
            for number in operations[operations > 0].unique().tolist():
                rows = (operations == number).nonzero()[:, 0]
                chosen = rows.to(x.device)
                result[chosen] = OPERATIONS[int(number)](result[chosen], magnitudes[rows])
        return result.to(x.dtype)

    def _apply_row(self, x: Tensor, row: Sequence[float]) -> Tensor:
        result = x.to(torch.promote_types(x.dtype, torch.float32))
        for number, magnitude in zip(row[::2], row[1::2], strict=True):
            result = OPERATIONS[int(number)](result, torch.tensor([magnitude], dtype=torch.float64))
        return result.to(x.dtype)

    def _moves(self, params: Tensor, shape: Shape) -> list[Tensor]:
        moves = torch.eye(3, dtype=torch.float64).repeat(len(params), self.rounds, 1, 1)
        operations, magnitudes = params.cpu().unflatten(1, (-1, 2)).unbind(2)
        for operation, move in MOVES.items():
            chosen = operations == OPERATIONS.index(operation)
            moves[chosen] = move(magnitudes[chosen], shape)
        return list(moves.unbind(1))

    def _torchvision(self, name: str, **arguments: object) -> list[Call]:
        sampling = {"interpolation": Name("v2.InterpolationMode.BILINEAR"), "fill": None}
        return [Call(f"v2.{name}", **arguments, num_magnitude_bins=BINS, **sampling)]

    def to_kornia(self, code: Destination) -> list[Call]:
        return [code.helper(_KORNIA, **self._arguments)]

    def to_albumentations(self, code: Destination) -> list[Call]:
        return [code.helper(_ALBUMENTATIONS, **self._arguments, p=1.0)]

    def stand_ins(self, size: int) -> list[str]:
        return ["randaugment:9"]


class TrivialAugment(StockRecipe):
    """One operation at any of its magnitudes (Müller and Hutter 2021, the wide ranges)."""

    def __init__(self) -> None:
        limits = LastBin(shear=0.99, pixels=32, share=0, degrees=135, factor=0.99, bits_lost=6)
        super().__init__(limits, rounds=1, bins=range(BINS))

    def to_torchvision(self, code: Destination) -> list[Call]:
        return self._torchvision("TrivialAugmentWide")


class RandAugment(StockRecipe):
    """Two operations, both at the magnitude that the strength numbers (Cubuk et al. 2020)."""

    def __init__(self, strength: float) -> None:
        limits = LastBin(shear=0.3, pixels=0, share=150 / 331, degrees=30, factor=0.9, bits_lost=4)
        super().__init__(limits, rounds=2, bins=range(int(strength), int(strength) + 1))

    def to_torchvision(self, code: Destination) -> list[Call]:
        return self._torchvision("RandAugment", num_ops=self.rounds, magnitude=self.bins[0])

    def to_timm(self, chance: float) -> Options | None:
        # timm counts magnitudes to 10, and turns its ColorJitter off beside a recipe.
        recipe = f"rand-m{round(self.bins[0] / 3)}-n2-p1.0-inc1"
        return {"auto_augment": recipe, **NO_JITTER} if chance == 1 else None

    def to_ultralytics(self, size: int, is_classifier: bool) -> Options | None:
        # It has the one magnitude, and takes the place of the colour jitter.
        keys: Options = {"auto_augment": "randaugment", "hsv_h": 0, "hsv_s": 0, "hsv_v": 0}
        return keys if is_classifier and self.bins[0] == 9 else None


TRIVIALAUGMENT = Family(
    "trivialaugment", TrivialAugment, "TrivialAugment", Stage.RECIPE, candidates=()
)
RANDAUGMENT = Family(
    "randaugment",
    RandAugment,
    lambda step: f"RandAugment at magnitude {step.bins[0]}",
    Stage.RECIPE,
    Strength("a whole magnitude", 9, BINS - 1, whole=True),
    candidates=(),
)
