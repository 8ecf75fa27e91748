"""Code for kornia."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from orbitwise._export.recipes import FOR_KORNIA, recipe_arguments
from orbitwise._export.source import Call
from orbitwise._export.steps import Step
from orbitwise._export.writer import Writer

_PAD_CROP = '''
class PadCrop(torch.nn.Module):
    """RandomCrop to the size that the images came in."""

    def __init__(self, pixels, padding_mode):
        super().__init__()
        self.pixels, self.padding_mode = pixels, padding_mode

    def forward(self, images):
        crop = K.RandomCrop(
            size=tuple(images.shape[-2:]),
            padding=self.pixels,
            padding_mode=self.padding_mode,
            fill=0,
            cropping_mode="slice",
            same_on_batch=False,
            p=1.0,
        )
        return crop(images)
'''

_RESIZED_CROP = '''
class ResizedCrop(torch.nn.Module):
    """RandomResizedCrop to the size that the images came in."""

    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, images):
        crop = K.RandomResizedCrop(
            size=tuple(images.shape[-2:]),
            scale=self.scale,
            ratio=(3 / 4, 4 / 3),
            resample="bilinear",
            align_corners=False,
            cropping_mode="slice",
            same_on_batch=False,
            p=1.0,
        )
        return crop(images)
'''

_CUTOUT = '''
class Cutout(torch.nn.Module):
    """One square with this share of the area, wholly inside each image."""

    def __init__(self, area, value):
        super().__init__()
        self.area, self.value = area, value

    def forward(self, images):
        count, _, height, width = images.shape
        side = max(1, min(round((self.area * height * width) ** 0.5), height, width))

        def band(length):
            start = torch.randint(length - side + 1, (count, 1), device=images.device)
            offset = torch.arange(length, device=images.device) - start
            return (offset >= 0) & (offset < side)

        inside = band(height)[:, None, :, None] & band(width)[:, None, None, :]
        return images.masked_fill(inside, self.value)
'''

_STEPPED_ROTATION = '''
class SteppedRotation(K.RandomAffine):
    """RandomAffine whose angle is a whole multiple of a step."""

    def __init__(self, step, multiples, **options):
        super().__init__(degrees=0.0, **options)
        self.step, self.multiples = step, multiples

    def generate_parameters(self, batch_shape):
        params = super().generate_parameters(batch_shape)
        k = torch.randint(self.multiples.start, self.multiples.stop, (batch_shape[0],))
        params["angle"] = (-self.step * k).to(params["angle"])  # kornia turns clockwise
        return params
'''

_OCCASIONAL = '''
class Occasional(torch.nn.Sequential):
    """Each image gets these steps with probability p."""

    def __init__(self, *steps, p):
        super().__init__(*steps)
        self.p = p

    def forward(self, images):
        chosen = torch.rand(len(images), 1, 1, 1, device=images.device) < self.p
        return torch.where(chosen, super().forward(images), images)
'''


def _per_item(name: str, p: float = 1.0, **arguments: object) -> Call:
    return Call(f"K.{name}", **arguments, same_on_batch=False, p=p)


class Kornia(Writer):
    target = "kornia"
    usage = (
        "Augmentation for kornia, written by orbitwise.\n\n"
        "transform(images) takes float32 N x C x H x W in [0, 1], and draws for each image."
    )
    imports: ClassVar = {
        "K.": "import kornia.augmentation as K",
        "torch.": "import torch",
        "enhance.": "from kornia import enhance, geometry",
    }

    carries_places = False

    def pipelines(self, steps: Sequence[Step]) -> dict[str, Call]:
        return {"transform": Call("torch.nn.Sequential", *self.all_calls(steps))}

    def occasionally(self, calls: list[Call], chance: float) -> Call:
        if len(calls) == 1 and "p" in calls[0].keywords:
            return calls[0].but(p=chance)
        return self.helper(_OCCASIONAL, *calls, p=chance)

    def calls(self, step: Step) -> list[Call]:
        coin = partial(_per_item, p=0.5)
        half_turn = coin(
            "RandomRotation", degrees=(180.0, 180.0), resample="nearest", align_corners=True
        )
        match step.family:
            case "hflip":
                return [coin("RandomHorizontalFlip")]
            case "vflip":
                return [coin("RandomVerticalFlip")]
            case "rot180":
                return [half_turn]
            case "rot90":
                # Two coins are uniform however a release rounds a drawn number of turns.
                turn = coin(
                    "RandomRotation90", times=(1, 1), resample="nearest", align_corners=True
                )
                return [turn, half_turn]
            case "invert":
                return [coin("RandomInvert", max_val=1.0)]
            case "channels":
                return [_per_item("RandomChannelShuffle")]
            case "crop":
                mode = "replicate" if step.fill == "edge" else "constant"
                return [self.helper(_PAD_CROP, pixels=step.high, padding_mode=mode)]
            case "resized-crop":
                return [self.helper(_RESIZED_CROP, scale=step.span)]
            case "grey":
                return [_per_item("RandomGrayscale", rgb_weights=None)]
            case "trivialaugment" | "randaugment":
                return [self.helper(FOR_KORNIA, **recipe_arguments(step))]
            case "cutout":
                return [self.helper(_CUTOUT, area=step.high, value=0.5)]
            case "jitter":
                factors = dict.fromkeys(("brightness", "contrast", "saturation"), (1.0, 1.0))
                factors |= dict.fromkeys(step.parts, step.span)
                return [_per_item("ColorJitter", 1.0, **factors, hue=0.0, order=(0, 1, 2))]
            case "hue":
                return [_per_item("RandomHue", hue=step.span)]
            case "gamma":
                return [_per_item("RandomGamma", gamma=step.span, gain=(1.0, 1.0))]
            case "blur":
                kernel = (2 * step.radius + 1,) * 2
                blur = partial(_per_item, "RandomGaussianBlur", kernel_size=kernel)
                return [blur(sigma=step.span, border_type="replicate", separable=True)]
            case "noise":
                clip = Call("torch.nn.Hardtanh", min_val=0.0, max_val=1.0)
                return [_per_item("RandomGaussianNoise", mean=0.0, std=step.high), clip]
            case "rotate" | "scale" | "shear":
                return [self._warp(step)]
        raise self.lacks(step)

    def _warp(self, step: Step) -> Call:
        sampling = {
            "resample": step.interp,
            "padding_mode": "border" if step.fill == "edge" else "zeros",
            "align_corners": False,
            "same_on_batch": False,
            "p": 1.0,
        }
        if step.spacing is not None:
            listed = {"step": step.spacing, "multiples": step.multiples}
            return self.helper(_STEPPED_ROTATION, **listed, **sampling)
        ranges: dict[str, object] = {
            "degrees": 0.0,
            "translate": None,
            "scale": None,
            "shear": None,
        }
        ranges["degrees" if step.family == "rotate" else step.family] = step.span
        return Call("K.RandomAffine", **ranges, **sampling)
