"""Code for torchvision's v2 transforms."""

import math
from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from orbitwise._core.targets import IGNORE
from orbitwise._export.source import Call, Name
from orbitwise._export.steps import Step
from orbitwise._export.writer import Writer
from orbitwise.transforms._recipes import BINS

# In sides of the image. At this margin a warp already works on 81 times the pixels.
_WIDEST_MARGIN = 4

_PER_IMAGE = '''
class PerImage(v2.Compose):
    """Compose, with a draw for each image of a batch rather than one for all."""

    def forward(self, images, *targets):
        one = super().forward
        if not (isinstance(images, torch.Tensor) and images.ndim == 4):
            return one(images, *targets)
        if not targets:
            return torch.stack([one(image) for image in images])
        raise ValueError("With targets, pass one image at a time.")
'''

_PAD = '''
class Pad(v2.Pad):
    """Pad that fills a mask with 255, however it fills the image."""

    def transform(self, item, params):
        if isinstance(item, (tv_tensors.Mask, tv_tensors.BoundingBoxes)):
            return v2.functional.pad(item, self.padding, fill=255)
        return super().transform(item, params)
'''

_PAD_CROP = '''
class PadCrop(torch.nn.Module):
    """RandomCrop to the size that the image came in."""

    def __init__(self, pixels, padding_mode):
        super().__init__()
        self.pixels, self.padding_mode = pixels, padding_mode

    def forward(self, image, *targets):
        pad = Pad(self.pixels, padding_mode=self.padding_mode)
        return v2.Compose([pad, v2.RandomCrop(v2.functional.get_size(image))])(image, *targets)
'''

_RESIZED_CROP = '''
class ResizedCrop(torch.nn.Module):
    """RandomResizedCrop to the size that the image came in."""

    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, image, *targets):
        crop = v2.RandomResizedCrop(
            size=v2.functional.get_size(image),
            scale=self.scale,
            ratio=(3 / 4, 4 / 3),
            interpolation=v2.InterpolationMode.BILINEAR,
            antialias=True,
        )
        return crop(image, *targets)
'''

_EDGE_FILL = '''
class EdgeFill(torch.nn.Module):
    """Pad with edge values by a share of the longer side, warp, and crop back."""

    def __init__(self, warp, margin):
        super().__init__()
        self.warp, self.margin = warp, margin

    def forward(self, image, *targets):
        size = v2.functional.get_size(image)
        pad = Pad(int(self.margin * max(size)) + 2, padding_mode="edge")
        return v2.Compose([pad, self.warp, v2.CenterCrop(size)])(image, *targets)
'''

_CUTOUT = '''
class Cutout(torch.nn.Module):
    """One square with this share of the area. RandomErasing skips one that is too big."""

    def __init__(self, area, value):
        super().__init__()
        self.area, self.value = area, value

    def forward(self, image, *targets):
        height, width = image.shape[-2:]
        side = max(1, min(round((self.area * height * width) ** 0.5), height, width))
        top, left = (int(torch.randint(n - side + 1, ())) for n in (height, width))
        image = image.clone()
        image[..., top : top + side, left : left + side] = self.value
        return (image, *targets) if targets else image
'''

_GAMMA = '''
class RandomGamma(torch.nn.Module):
    """Raise the image to a power drawn from a range."""

    def __init__(self, gamma):
        super().__init__()
        self.gamma = gamma

    def forward(self, image, *targets):
        gamma = float(torch.empty(()).uniform_(*self.gamma))
        image = tv_tensors.Image(image.clamp(min=0) ** gamma).clamp_(max=1)
        return (image, *targets) if targets else image
'''

_RELABELLING = '''
class Relabelling(v2.Compose):
    """Half of the time: these steps, and the change of label that goes with them."""

    def __init__(self, transforms, swaps, negates):
        super().__init__(transforms)
        self.swaps, self.negates = swaps, negates

    def forward(self, image, label):
        if torch.rand(()) < 0.5:
            return image, label
        image, label = super().forward(image, label)
        if isinstance(label, dict):  # boxes, and their classes
            classes = relabel(label["labels"][None], self.swaps, [])[0]
            return image, {**label, "labels": classes}
        changed = relabel(label, self.swaps, self.negates)
        is_mask = isinstance(label, tv_tensors.Mask)
        return image, tv_tensors.Mask(changed.to(label.dtype)) if is_mask else changed
'''

_SURE_STEPS = {
    "hflip": ["RandomHorizontalFlip"],
    "vflip": ["RandomVerticalFlip"],
    "rot180": ["RandomHorizontalFlip", "RandomVerticalFlip"],
    "invert": ["RandomInvert"],
}


def mask_fill(others: object) -> dict[object, object]:
    return {Name("tv_tensors.Mask"): IGNORE, "others": others}


def interpolation(name: str) -> Name:
    return Name(f"v2.InterpolationMode.{name.upper()}")


def _rotation(degrees: object, interp: str, expand: bool = False) -> Call:
    # fill=None, unlike fill=0, blends the border with zeros just once.
    rotation = partial(Call, "v2.RandomRotation", degrees=degrees)
    return rotation(interpolation=interpolation(interp), expand=expand, center=None, fill=None)


def _colour(part: str, span: tuple[float, float]) -> Call:
    parts = dict.fromkeys(("brightness", "contrast", "saturation", "hue"))
    return Call("v2.ColorJitter", **{**parts, part: span})


def _recipe(name: str, **arguments: object) -> Call:
    recipe = partial(Call, f"v2.{name}", **arguments, num_magnitude_bins=BINS)
    return recipe(interpolation=interpolation("bilinear"), fill=None)


def _margin(step: Step) -> float:
    """How far beyond the border the warp can read, as a share of the longer side."""
    if step.family == "scale":
        return max(0, 1 / step.low - 1) / 2
    angle = math.radians(min(max(map(abs, step.span)), 90))
    return (math.sin(angle) if step.family == "rotate" else math.tan(angle)) / 2


class Torchvision(Writer):
    target = "torchvision"
    usage = (
        "Augmentation for torchvision, written by orbitwise.\n\n"
        "transform(image) takes a Pillow image, an H x W x C array, or a tensor of C x H x W\n"
        "or N x C x H x W. It draws for each image, and returns float32 in [0, 1].\n"
        "transform(image, target) moves a tv_tensors.Mask or BoundingBoxes along."
    )
    imports: ClassVar = {
        "torch.": "import torch",
        "tv_tensors.": "from torchvision import tv_tensors",
        "v2.": "from torchvision.transforms import v2",
    }

    def pipelines(self, steps: Sequence[Step]) -> dict[str, Call]:
        calls = [*self.to_float(), *self.all_calls(steps), *self.dropping_boxes()]
        return {"transform": self.helper(_PER_IMAGE, [*calls, Call("v2.ToPureTensor")])}

    def to_float(self) -> list[Call]:
        return [Call("v2.ToImage"), Call("v2.ToDtype", Name("torch.float32"), scale=True)]

    def dropping_boxes(self) -> list[Call]:
        """It needs the boxes' ``labels``, and so cannot be there for every task."""
        return [Call("v2.SanitizeBoundingBoxes")] * (self.task == "detection")

    def relabelling(self, step: Step) -> Call:
        steps = [Call(f"v2.{name}", p=1.0) for name in _SURE_STEPS[step.family]]
        return self.helper(_RELABELLING, steps, **self.relabelling_arguments(step))

    def occasionally(self, calls: list[Call], chance: float) -> Call:
        if len(calls) == 1 and calls[0].keywords.get("p") == 1:
            return calls[0].but(p=chance)
        return Call("v2.RandomApply", calls, p=chance)

    def calls(self, step: Step) -> list[Call]:
        flips = [Call("v2.RandomHorizontalFlip", p=1.0), Call("v2.RandomVerticalFlip", p=1.0)]
        half_turn = Call("v2.RandomApply", flips, p=0.5)
        match step.family:
            case "hflip":
                return [Call("v2.RandomHorizontalFlip", p=0.5)]
            case "vflip":
                return [Call("v2.RandomVerticalFlip", p=0.5)]
            case "rot180":
                return [half_turn]
            case "rot90":
                turn = _rotation((90, 90), "nearest", expand=True)
                return [Call("v2.RandomApply", [turn], p=0.5), half_turn]
            case "invert":
                return [Call("v2.RandomInvert", p=0.5)]
            case "channels":
                return [Call("v2.RandomChannelPermutation")]
            case "crop":
                mode = "edge" if step.fill == "edge" else "constant"
                self.helper(_PAD)
                return [self.helper(_PAD_CROP, pixels=step.high, padding_mode=mode)]
            case "resized-crop":
                return [self.helper(_RESIZED_CROP, scale=step.span)]
            case "grey":
                return [Call("v2.RandomGrayscale", p=1.0)]
            case "trivialaugment":
                return [_recipe("TrivialAugmentWide")]
            case "randaugment":
                return [_recipe("RandAugment", num_ops=step.rounds, magnitude=step.high)]
            case "cutout":
                return [self.helper(_CUTOUT, area=step.high, value=0.5)]
            case "jitter":  # one ColorJitter would shuffle the order
                return [_colour(p, step.span) for p in step.parts]
            case "hue":
                return [_colour("hue", step.span)]
            case "gamma":
                return [self.helper(_GAMMA, gamma=step.span)]
            case "blur":  # GaussianBlur alone would mirror the border
                return [
                    self.helper(_PAD, padding=step.radius, padding_mode="edge"),
                    Call("v2.GaussianBlur", kernel_size=2 * step.radius + 1, sigma=step.span),
                    Call("v2.Pad", padding=-step.radius, padding_mode="constant"),
                ]
            case "noise":
                return [Call("v2.GaussianNoise", mean=0.0, sigma=step.high, clip=True)]
            case "rotate" | "scale" | "shear":
                return [self._filled(step, self._warp(step))]
        raise self.lacks(step)

    def _warp(self, step: Step) -> Call:
        fill = mask_fill(None) if step.fill == "zero" else None
        if step.spacing is not None:
            turns = self.each_angle(step, lambda to: _rotation(to, step.interp).but(fill=fill))
            return Call("v2.RandomChoice", turns, p=None)
        if step.family == "rotate":
            return _rotation(step.span, step.interp).but(fill=fill)
        ranges = {"translate": None, "scale": None, "shear": None, step.family: step.span}
        affine = partial(Call, "v2.RandomAffine", degrees=0.0, **ranges)
        return affine(interpolation=interpolation(step.interp), fill=fill, center=None)

    def _filled(self, step: Step, warp: Call) -> Call:
        if step.fill == "zero":
            return warp
        margin = math.ceil(100 * _margin(step)) / 100
        if margin > _WIDEST_MARGIN:
            cause = f"it has no edge fill, and would need padding of {margin:g} times the side"
            raise self.refusal(step, cause, "Lower the strength, or add :fill=zero")
        self.helper(_PAD)
        return self.helper(_EDGE_FILL, warp, margin=margin)
