"""Code for albumentations, and for AlbumentationsX, which renames parts of it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

from orbitwise._core.targets import IGNORE
from orbitwise._core.targets.motion import LEAST_VISIBLE
from orbitwise._export.recipes import FOR_ALBUMENTATIONS, recipe_arguments
from orbitwise._export.source import Call, Name
from orbitwise._export.steps import Step
from orbitwise._export.writer import Writer

_CUTOUT = '''
class Cutout(A.ImageOnlyTransform):
    """One mid-grey square with this share of the area, in uint8 and float images alike."""

    def __init__(self, area, p):
        super().__init__(p=p)
        self.area = area

    def {sample}:
        height, width = params["shape"][:2]
        side = max(1, min(round((self.area * height * width) ** 0.5), height, width))
        top, left = ({random}.randint(0, n - side) for n in (height, width))
        return {opening}{{"top": top, "left": left, "side": side}}{closing}

    def apply(self, img, top, left, side, **params):
        img = img.copy()
        img[top : top + side, left : left + side] = 128 if img.dtype == "uint8" else 0.5
        return img
'''

_RESIZED_CROP = '''
class ResizedCrop(A.RandomResizedCrop):
    """RandomResizedCrop to the size that the image came in."""

    def __init__(self, scale, p):
        super().__init__((1, 1), scale, (3 / 4, 4 / 3), interpolation=cv2.INTER_LINEAR, p=p)

    def {sample}:
        self.size = tuple(params["shape"][:2])
        return super().{inherited}
'''

_BLUR = '''
class EdgeBlur(A.ImageOnlyTransform):
    """Gaussian blur that repeats the border, where GaussianBlur mirrors it."""

    def __init__(self, sigma_range, kernel_size, p):
        super().__init__(p=p)
        self.sigma_range, self.kernel_size = sigma_range, kernel_size

    def {sample}:
        sigma = {random}.uniform(*self.sigma_range)
        return {opening}{{"sigma": sigma}}{closing}

    def apply(self, img, sigma, **params):
        kernel = (self.kernel_size, self.kernel_size)
        blurred = cv2.GaussianBlur(img, kernel, sigma, borderType=cv2.BORDER_REPLICATE)
        return blurred.reshape(img.shape)
'''

_COMPOSE = '''
class Independent(A.Compose):
    """Compose that draws apart for each step, each DataLoader worker and each epoch."""

    worker = None

    def set_random_seed(self, seed):
        # One stream for all steps. Compose would start each of them from this seed.
        self.seed = seed
        self.set_random_state(np.random.default_rng(seed), random.Random(seed))

    def __call__(self, *args, **data):
        worker = multiprocessing.parent_process() and multiprocessing.current_process().pid
        if worker != self.worker:
            # Workers get copies of one stream, but the random module differs in each.
            self.worker = worker
            self.set_random_seed(self.py_random.getrandbits(64) ^ random.getrandbits(64))
        return super().__call__(*args, **data)
'''

_AFFINE = '''
class Affine(A.Affine):
    """Affine that fills a mask with 255, however it fills the image."""

    def apply_to_mask(self, mask, matrix, output_shape, **params):
        options = {"flags": cv2.INTER_NEAREST, "borderValue": (255,) * 4}
        return cv2.warpAffine(mask, matrix[:2], output_shape[1::-1], **options).reshape(mask.shape)
'''

_RELABELLING = '''
class Relabelling(A.DualTransform):
    """Changes label= and the classes in mask=. It goes in a Sequential, with its flip."""

    def __init__(self, swaps, negates, p):
        self.swaps, self.negates = swaps, negates
        super().__init__(p=p)

    @property
    def targets(self):
        return {"label": self.change, "mask": self.change_mask}

    def change(self, label, **params):
        return relabel(label, self.swaps, self.negates)

    def change_mask(self, mask, **params):
        return self.change(mask).astype(mask.dtype)
'''

_SURE_STEPS = {
    "hflip": ["HorizontalFlip"],
    "vflip": ["VerticalFlip"],
    "rot180": ["HorizontalFlip", "VerticalFlip"],
    "invert": ["InvertImg"],
}

_IMPORTS = {"A.": "import albumentations as A", "cv2.": "import cv2", "np.": "import numpy as np"}

_USAGE = (
    "Augmentation for {}, written by orbitwise.\n\n"
    'transform(image=image)["image"] takes one H x W x C array, uint8 or float32 in [0, 1].\n'
    "mask= is moved along, and so is bboxes=, with x1, y1, x2, y2 in pixels and the class."
)


class Albumentations(Writer):
    target = "albumentations"
    usage = _USAGE.format("albumentations")
    imports: ClassVar[dict[str, str]] = {
        "multiprocessing.": "import multiprocessing\nimport random\n",
        **_IMPORTS,
    }

    colour_suffix: ClassVar[str] = ""
    gamma_argument: ClassVar[str] = "gamma_limit"
    clip_argument: ClassVar[str] = "clip"
    noise_options: ClassVar[dict[str, object]] = {"per_channel": True, "noise_scale_factor": 1.0}
    drawing: ClassVar[dict[str, str]] = {
        "sample": "get_params_dependent_on_data(self, params, data)",
        "inherited": "get_params_dependent_on_data(params, data)",
        "random": "self.py_random",
        "opening": "",
        "closing": "",
    }
    """How a transform of one's own draws its parameters."""

    def pipelines(self, steps: Sequence[Step]) -> dict[str, Call]:
        calls = self.all_calls(steps)
        return {"transform": self.helper(_COMPOSE, calls, **self.boxes(steps), p=1.0, strict=True)}

    def boxes(self, steps: Sequence[Step]) -> dict[str, object]:
        """The library warns of options for boxes that no step moves."""
        if self.task != "detection" and not any(s.moves and s.limits is None for s in steps):
            return {}
        options = Call(
            "A.BboxParams", "pascal_voc", min_visibility=LEAST_VISIBLE, **{self.clip_argument: True}
        )
        return {"bbox_params": options}

    def relabelling(self, step: Step) -> Call:
        if self.task == "detection":
            cause = "a transform there cannot change the class of a box"
            raise self.refusal(step, cause, "Export to torchvision")
        steps = [Call(f"A.{name}", p=1.0) for name in _SURE_STEPS[step.family]]
        change = self.helper(_RELABELLING, **self.relabelling_arguments(step), p=1.0)
        return Call("A.Sequential", [*steps, change], p=0.5)

    def affine(self, step: Step, **drawn: object) -> Call:
        return self.helper(_AFFINE, **_affine_arguments(step, drawn))

    def occasionally(self, calls: list[Call], chance: float) -> Call:
        return calls[0].but(p=chance) if len(calls) == 1 else Call("A.Sequential", calls, p=chance)

    def calls(self, step: Step) -> list[Call]:
        match step.family:
            case "hflip":
                return [Call("A.HorizontalFlip", p=0.5)]
            case "vflip":
                return [Call("A.VerticalFlip", p=0.5)]
            case "rot180":
                flips = [Call("A.HorizontalFlip", p=1.0), Call("A.VerticalFlip", p=1.0)]
                return [Call("A.Sequential", flips, p=0.5)]
            case "rot90":
                return [Call("A.RandomRotate90", p=1.0)]
            case "invert":
                return [Call("A.InvertImg", p=0.5)]
            case "channels":
                return [Call("A.ChannelShuffle", p=1.0)]
            case "resized-crop":
                return [self.helper(_RESIZED_CROP.format(**self.drawing), scale=step.span, p=1.0)]
            case "grey":
                return [Call("A.ToGray", num_output_channels=3, method="weighted_average", p=1.0)]
            case "trivialaugment" | "randaugment":
                source = FOR_ALBUMENTATIONS.format(**self.drawing)
                return [self.helper(source, **recipe_arguments(step), p=1.0)]
            case "cutout":
                return [self.helper(_CUTOUT.format(**self.drawing), area=step.high, p=1.0)]
            case "jitter":  # one ColorJitter would shuffle the order
                return [self._colour(p, step) for p in step.parts]
            case "hue":
                return [self._colour("hue", step)]
            case "gamma":
                return [self._gamma(step)]
            case "blur":
                source, kernel = _BLUR.format(**self.drawing), 2 * step.radius + 1
                return [self.helper(source, sigma_range=step.span, kernel_size=kernel, p=1.0)]
            case "noise":
                return [self._noise(step)]
            case "crop":
                return [self.affine(step, translate_px={"x": step.span, "y": step.span})]
            case "scale":
                return [self.affine(step, scale=step.span)]
            case "shear":
                return [self.affine(step, shear={"x": step.span, "y": (0.0, 0.0)})]
            case "rotate" if step.spacing is not None:
                turns = self.each_angle(step, lambda angles: self.affine(step, rotate=angles))
                return [Call("A.OneOf", turns, p=1.0)]
            case "rotate":
                return [self.affine(step, rotate=step.span)]
        raise self.lacks(step)

    def _colour(self, part: str, step: Step) -> Call:
        spans = dict.fromkeys(("brightness", "contrast", "saturation"), (1.0, 1.0))
        spans |= {"hue": (0.0, 0.0), part: step.span}
        return Call("A.ColorJitter", **{k + self.colour_suffix: v for k, v in spans.items()}, p=1.0)

    def _gamma(self, step: Step) -> Call:
        per_cent = (round(100 * step.low, 10), round(100 * step.high, 10))
        if per_cent[0] < 1:
            cause = "its exponents start at 0.01"
            raise self.refusal(step, cause, "Use gamma:0.99 at most, or export to kornia")
        return Call("A.RandomGamma", **{self.gamma_argument: per_cent}, p=1.0)

    def _noise(self, step: Step) -> Call:
        if step.high > 1:
            cause = "its noise has a deviation of at most 1"
            raise self.refusal(step, cause, "Use noise:1 at most, or export to kornia")
        spans = {"std_range": step.span, "mean_range": (0.0, 0.0)}
        return Call("A.GaussNoise", **spans, **self.noise_options, p=1.0)


class AlbumentationsX(Albumentations):
    target = "albumentationsx"
    usage = _USAGE.format("AlbumentationsX")
    imports: ClassVar[dict[str, str]] = {
        **_IMPORTS,
        "SampledParams": "from albumentations.core.transforms_interface import SampledParams",
    }

    colour_suffix = "_range"
    gamma_argument = "gamma_range"
    clip_argument = "clip_bboxes_on_input"
    noise_options: ClassVar[dict[str, object]] = {"per_channel": True}
    drawing: ClassVar[dict[str, str]] = {
        "sample": "sample_parameters(self, params, data, targets, sampling)",
        "inherited": "sample_parameters(params, data, targets, sampling)",
        "random": "sampling.py_random",
        "opening": "SampledParams(params=",
        "closing": ")",
    }

    relabelling = Writer.relabelling

    def pipelines(self, steps: Sequence[Step]) -> dict[str, Call]:
        """Its own Compose keeps steps and workers apart."""
        options = {**self.boxes(steps), "p": 1.0, "strict": True, "telemetry": False}
        return {"transform": Call("A.Compose", self.all_calls(steps), **options)}

    def affine(self, step: Step, **drawn: object) -> Call:
        """It fills a mask as it does the image, so known masks get a constant border."""
        step = replace(step, fill="zero") if self.task == "segmentation" else step
        return Call("A.Affine", **_affine_arguments(step, drawn), fill_mask=IGNORE)


def _affine_arguments(step: Step, drawn: dict[str, object]) -> dict[str, object]:
    still = {"scale": (1.0, 1.0), "translate_px": (0, 0), "rotate": (0.0, 0.0), "shear": (0.0, 0.0)}
    is_nearest = step.interp == "nearest" or step.family == "crop"
    return dict(
        {**still, **drawn},
        interpolation=Name("cv2.INTER_NEAREST" if is_nearest else "cv2.INTER_LINEAR"),
        border_mode=Name("cv2.BORDER_REPLICATE" if step.fill == "edge" else "cv2.BORDER_CONSTANT"),
        fill=0,
        keep_ratio=True,
        balanced_scale=False,
        fit_output=False,
        p=1.0,
    )
