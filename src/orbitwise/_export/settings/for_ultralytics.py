"""The augmentation keys of an Ultralytics training configuration."""

from collections.abc import Sequence

from orbitwise._export.settings.base import Fixed
from orbitwise._export.steps import Step

DEFAULTS: dict[str, object] = {
    "hsv_h": 0.015,
    "hsv_s": 0.7,
    "hsv_v": 0.4,
    "degrees": 0,
    "translate": 0.1,
    "scale": 0.5,
    "shear": 0,
    "perspective": 0,
    "flipud": 0,
    "fliplr": 0.5,
    "bgr": 0,
    "mosaic": 1.0,
    "mixup": 0,
    "cutmix": 0,
    "copy_paste": 0,
    "auto_augment": "randaugment",
    "erasing": 0.4,
}
"""What Ultralytics takes for a key that is left out."""

_COLOUR_KEYS = {"brightness": "hsv_v", "saturation": "hsv_s"}


class Ultralytics(Fixed):
    """Its classifiers have another pipeline than its detectors and segmenters, the default here."""

    target = "ultralytics"

    def settings(self, step: Step) -> dict[str, object] | None:
        if step.chance < 1 or step.spacing is not None:
            return None
        match step.family, self.task == "classification":
            case "hflip" | "vflip", _:
                return {"fliplr" if step.family == "hflip" else "flipud": 0.5}
            case "hue", _:
                return {"hsv_h": step.high}
            case "jitter", _ if step.parts != ("contrast",):
                return {_COLOUR_KEYS[p]: step.high - 1 for p in step.parts if p in _COLOUR_KEYS}
            case "rotate" | "shear", False:
                return {"degrees" if step.family == "rotate" else "shear": step.high}
            case "crop", False:
                return {"translate": step.high / self.model.size}
            case "scale", False:
                return {"scale": step.high - 1}
            case "resized-crop", True:
                return {"scale": 1 - step.low}
            case "randaugment", True if step.high == 9:
                return {"auto_augment": "randaugment"}
        return None

    def stand_in(self, step: Step) -> str:
        match step.family, self.task == "classification":
            case "rot90" | "rot180", _ if step.relabelling is None:
                return "hflip+vflip"
            case "rotate" | "shear", False:
                return f"{step.family}:{step.high:g}"
            case "crop" | "scale", True:
                return f"resized-crop:{self.area_kept(step)}"
            case "resized-crop", False:
                return f"scale:{min(step.low**-0.5 - 1, 0.9):.2g}"
            case "trivialaugment" | "randaugment", True:
                return "randaugment:9"
            case "gamma", _:
                return f"jitter:{step.high - 1:.3g}:only=brightness"
        fields = [field for field in step.spec.split(":") if not field.strip().startswith("p=")]
        return ":".join(fields) if step.relabelling is None else "none"

    def text(self, settings: dict[str, object], notes: Sequence[str]) -> str:
        differences = ["the steps come in Ultralytics' order"]
        differences += ["there is no change of contrast"] * (
            "hsv_v" in settings and "hsv_s" in settings
        )
        differences += ["both axes are sheared"] * ("shear" in settings)
        values = {**dict.fromkeys(DEFAULTS, 0), "auto_augment": None, **settings}
        heading = "Augmentation for Ultralytics, by orbitwise. Pass it as cfg=. Every key is set."
        return as_yaml(values, [heading, *notes, f"Unlike the spec, {'; '.join(differences)}."])


def as_yaml(values: dict[str, object], notes: Sequence[str]) -> str:
    import yaml

    plain = {k: float(f"{v:.6g}") if isinstance(v, float) else v for k, v in values.items()}
    return "".join(f"# {note}\n" for note in notes) + yaml.safe_dump(plain, sort_keys=False)
