"""A complete pipeline for albumentations."""

import math
from collections.abc import Sequence
from typing import ClassVar

from orbitwise._core.targets import IGNORE
from orbitwise._export.complete.base import Complete
from orbitwise._export.source import Call, Name
from orbitwise._export.steps import Step
from orbitwise._export.to_albumentations import Albumentations, AlbumentationsX

_COMPOSE = """
class Compose(A.Compose):
    def __call__(self, **data):  # else each DataLoader worker would repeat the others' draws
        seed = random.getrandbits(64)
        self.set_random_state(np.random.default_rng(seed), random.Random(seed))
        return super().__call__(**data)
"""
_USAGE = "Transforms for {}, by orbitwise: from an RGB array to a normalised tensor."


class CompleteAlbumentations(Complete, Albumentations):
    usage = _USAGE.format("albumentations")
    imports: ClassVar[dict[str, str]] = {"random.": "import random", **Albumentations.imports}

    def resizing(self) -> list[Call]:
        size, area = self.model.size, Name("cv2.INTER_AREA")
        if self.has_places:
            return [Call("A.Resize", size, size, interpolation=area)]
        return [
            Call("A.SmallestMaxSize", size, interpolation=area),
            Call("A.CenterCrop", size, size),
        ]

    def central_crop(self, height: int, width: int) -> Call:
        return Call("A.CenterCrop", height, width)

    def sequence(self, calls: list[Call]) -> Call:
        return self.compose(calls, {})

    def composed(self, first: list[Call], steps: Sequence[Step]) -> Call:
        normalise = Call("A.Normalize", mean=self.model.mean, std=self.model.std)
        calls = [*first, *self.all_calls(steps), normalise, Call("A.ToTensorV2")]
        return self.compose(calls, self.boxes(steps) if self.task == "detection" else {})

    def compose(self, calls: list[Call], options: dict[str, object]) -> Call:
        return self.helper(_COMPOSE, calls, **options)

    def warp(self, steps: Sequence[Step]) -> Call:
        spans: dict[str, object] = {step.family: step.span for step in steps}
        if "shear" in spans:
            spans["shear"] = {"x": spans["shear"], "y": (0, 0)}
        return self.affine(steps[0], **spans, **({"keep_ratio": True} if "scale" in spans else {}))

    def affine(self, step: Step, **drawn: object) -> Call:
        if step.interp == "nearest":
            drawn["interpolation"] = Name("cv2.INTER_NEAREST")
        if self.task == "segmentation":
            self.differs("borders are filled with black")
            drawn["fill_mask"] = IGNORE
        elif step.fill == "edge":
            drawn["border_mode"] = Name("cv2.BORDER_REPLICATE")
        return Call("A.Affine", **drawn, p=1.0)

    def colour(self, spans: dict[str, tuple[float, float]]) -> Call:
        still = {"brightness": (1, 1), "contrast": (1, 1), "saturation": (1, 1), "hue": (0, 0)}
        named = {part + self.colour_suffix: span for part, span in {**still, **spans}.items()}
        return Call("A.ColorJitter", **named, p=1.0)

    def calls(self, step: Step) -> list[Call]:
        size = self.model.size
        match step.family:
            case "crop":
                return [self.affine(step, translate_px={"x": step.span, "y": step.span})]
            case "resized-crop" if self.is_square:
                area = Name("cv2.INTER_AREA")
                return [
                    Call("A.RandomResizedCrop", (size, size), step.span, interpolation=area, p=1.0)
                ]
            case "cutout":
                side = (max(1, round(size * math.sqrt(step.high))),) * 2
                return [Call("A.CoarseDropout", (1, 1), side, side, fill=128, p=1.0)]
        return super().calls(step)


class CompleteAlbumentationsX(CompleteAlbumentations, AlbumentationsX):
    usage = _USAGE.format("AlbumentationsX")
    imports = AlbumentationsX.imports

    def compose(self, calls: list[Call], options: dict[str, object]) -> Call:
        return Call("A.Compose", calls, **options, strict=True, telemetry=False)
