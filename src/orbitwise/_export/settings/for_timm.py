"""Code that calls ``timm.data.create_transform``."""

from collections.abc import Sequence

from orbitwise._export.settings.base import Fixed
from orbitwise._export.source import Call, lay_out
from orbitwise._export.steps import Step
from orbitwise._export.writer import as_module

_OFF = {"scale": (1.0, 1.0), "ratio": (1.0, 1.0), "hflip": 0.0, "vflip": 0.0, "color_jitter": None}
_JITTERS = ("brightness", "contrast", "saturation", "hue")
_USAGE = "Transforms for timm, by orbitwise: from an RGB Pillow image to a normalised tensor."


class Timm(Fixed):
    target = "timm"

    def settings(self, step: Step) -> dict[str, object] | None:
        if step.moves and self.task in ("segmentation", "detection"):
            return None
        match step.family, step.chance == 1:
            case "hflip" | "vflip", _:
                return {step.family: 0.5}
            case "resized-crop", True:
                return {"scale": step.span, "ratio": (0.75, 1.3333)}
            case "jitter" | "hue", _:
                # They share one ColorJitter, so a step with a chance must have it to itself.
                others = {} if step.chance == 1 else dict.fromkeys(_JITTERS, 0.0)
                chance = {} if step.chance == 1 else {"color_jitter_prob": step.chance}
                reach = step.high - (step.family == "jitter")
                return {**others, **dict.fromkeys(step.parts or ["hue"], reach), **chance}
            case "grey", _:
                return {"grayscale_prob": step.chance}
            case "randaugment", True:  # timm counts magnitudes to 10, and torchvision to 30
                recipe = f"rand-m{round(step.high / 3)}-n2-p1.0-inc1"
                # timm turns its ColorJitter off beside a recipe.
                return {"auto_augment": recipe, **dict.fromkeys(_JITTERS, 0.0)}
        return None

    def stand_in(self, step: Step) -> str:
        match step.family:
            case "crop" | "scale":
                return f"resized-crop:{self.area_kept(step)}"
            case "resized-crop":
                return f"resized-crop:{step.low}"
            case "rot90" if step.relabelling is None:
                return "hflip+vflip"
            case "trivialaugment" | "randaugment" | "rotate" | "shear":
                return "randaugment:9"
            case "gamma":
                return f"jitter:{step.high - 1:.3g}:only=brightness"
        return "none"

    def text(self, settings: dict[str, object], notes: Sequence[str]) -> str:
        settings = {**_OFF, **settings}
        differences = ["the steps come in timm's order"]
        if any(jitter := tuple(settings.pop(part, 0.0) for part in _JITTERS)):
            settings["color_jitter"] = jitter
        if "auto_augment" in settings:
            differences.append("its RandAugment has its own list of operations")
        model = self.model
        shared = {"interpolation": "bilinear", "mean": model.mean, "std": model.std}
        train = Call(
            "timm.data.create_transform", model.size, is_training=True, **settings, **shared
        )
        evaluate = Call("timm.data.create_transform", model.size, crop_pct=1.0, **shared)
        notes = [*notes, f"Unlike the spec, {'; '.join(differences)}."]
        code = f"{lay_out(train, 'train_transform = ')}\n{lay_out(evaluate, 'eval_transform = ')}"
        return as_module(_USAGE, notes, f"import timm.data\n\n{code}\n")
