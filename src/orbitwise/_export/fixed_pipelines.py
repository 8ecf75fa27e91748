"""timm and Ultralytics, which have a fixed pipeline of which one only sets the strengths."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from orbitwise._core.errors import Error
from orbitwise._export.libraries import Torchvision
from orbitwise._export.planning import PlannedStep, plan
from orbitwise._export.writer import as_module, departures, on_windows, require_no_places
from orbitwise.transforms._code import Call, Destination
from orbitwise.transforms._families.base import Options
from orbitwise.transforms._families.colours import NO_JITTER
from orbitwise.transforms._grammar import parse

ULTRALYTICS_DEFAULTS: Options = {
    "hsv_h": 0.015, "hsv_s": 0.7, "hsv_v": 0.4,
    "degrees": 0, "translate": 0.1, "scale": 0.5, "shear": 0, "perspective": 0,
    "flipud": 0, "fliplr": 0.5, "bgr": 0,
    "mosaic": 1.0, "mixup": 0, "cutmix": 0, "copy_paste": 0,
    "auto_augment": "randaugment", "erasing": 0.4,
}  # fmt: skip
"""What Ultralytics takes for a key that is left out."""

_UNASKED = (
    "Where albumentations is installed, Ultralytics adds two blurs, grey and CLAHE, each to 1% of",
    "the images. In releases that have the key, `augmentations: []` turns them off.",
)


class FixedPipeline(Destination, ABC):
    @property
    def swaps_labels(self) -> bool:
        """Whether its flips change the labels too."""
        return False

    @abstractmethod
    def settings(self, planned: PlannedStep) -> Options | None:
        """None where there are none for such a step."""

    @abstractmethod
    def text(self, settings: Options, notes: Sequence[str]) -> str:
        """The file, in which whatever ``settings`` lacks is turned off."""

    def module(self, steps: Sequence[PlannedStep], notes: Sequence[str]) -> str:
        settings, kept = self.fill(steps)
        if lacking := [step for step in steps if step not in kept]:
            raise Error(
                f"Cannot export {_spec(lacking)!r} to {self.target}: it has no setting for "
                f"that. The nearest that it can express is {self._nearest(kept, lacking)!r}. "
                "Export that, or choose another target."
            )
        return self.text(settings, notes)

    def fill(self, steps: Sequence[PlannedStep]) -> tuple[Options, list[PlannedStep]]:
        """The settings, and the steps that they make. Each serves the first step to ask for it."""
        settings: Options = {}
        kept = []
        for planned in steps:
            is_lacking = planned.step._relabelling and not self.swaps_labels
            found = None if is_lacking else self.settings(planned)
            # A flip that comes twice is still one flip.
            if found is not None and (planned.step.is_group or settings.keys().isdisjoint(found)):
                settings |= found
                kept.append(planned)
        return settings, kept

    def _nearest(self, kept: list[PlannedStep], lacking: Sequence[PlannedStep]) -> str:
        """In place of a lacking step: itself for every image, or the first stand-in that fits."""
        for planned in (step for step in lacking if not step.step._relabelling):
            specs = str(planned.parsed.with_chance(1)), *planned.step.stand_ins(self.size)
            tried = (self.fill([*kept, *plan(parse(s), self.size, self.size)])[1] for s in specs)
            kept = next((more for more in tried if len(more) > len(kept)), kept)
        return _spec(sorted(kept, key=lambda step: step.parsed.family.stage)) or "none"


def _spec(steps: Sequence[PlannedStep]) -> str:
    return "+".join(dict.fromkeys(str(step.parsed) for step in steps))


class Timm(FixedPipeline):
    target = "timm"

    def settings(self, planned: PlannedStep) -> Options | None:
        would_part = planned.step.moves_pixels and self.targets.has_places
        return None if would_part else planned.step.to_timm(planned.chance)

    def text(self, settings: Options, notes: Sequence[str]) -> str:
        still: Options = {"scale": (1.0, 1.0), "ratio": (1.0, 1.0), "hflip": 0.0, "vflip": 0.0}
        jitter = tuple(settings.pop(part, 0.0) for part in NO_JITTER)
        settings = still | {"color_jitter": jitter if any(jitter) else None} | settings
        self.differs("the steps come in timm's order")
        if "auto_augment" in settings:
            self.differs("its RandAugment has its own list of operations")
        shared = {"interpolation": "bilinear", "mean": self.model.mean, "std": self.model.std}
        create = Call("timm.data.create_transform", self.size)
        train = create.but(is_training=True, **settings, **shared)
        evaluate = create.but(crop_pct=1.0, **shared)
        around = Torchvision(self.model)
        if self.model.windows:  # timm itself would shrink the whole image
            require_no_places(self)
            train = around.sequence([*around.windowing(True), train])
            evaluate = around.sequence([*around.windowing(False), evaluate])
        pipelines = {"train_transform": train, "eval_transform": evaluate}
        usage = (
            "Transforms for timm, by orbitwise: from an RGB Pillow image to a normalised tensor."
        )
        body = around.body(pipelines, {"timm.": "import timm.data"})
        return as_module(usage, [*notes, *on_windows(self), *departures(self)], body)


class Ultralytics(FixedPipeline):
    """Its classifiers have another pipeline than its detectors and segmenters, the default here."""

    target = "ultralytics"

    @property
    def swaps_labels(self) -> bool:
        return self.targets.always_relabels

    def settings(self, planned: PlannedStep) -> Options | None:
        is_classifier = self.targets.is_default
        return (
            planned.step.to_ultralytics(self.size, is_classifier) if planned.chance == 1 else None
        )

    def text(self, settings: Options, notes: Sequence[str]) -> str:
        self.differs("the steps come in Ultralytics' order")
        task: Options = {"task": "classify"} if self.targets.is_default else {}
        values = {
            **task,
            **dict.fromkeys(ULTRALYTICS_DEFAULTS, 0),
            "auto_augment": None,
            **settings,
        }
        if values["hsv_v"] and task:
            self.differs("hsv_v sets both brightness and contrast")
        elif values["hsv_v"] and values["hsv_s"]:
            self.differs("there is no change of contrast")
        if self.swaps_labels and (values["fliplr"] or values["flipud"]):
            self.differs("flips swap keypoints by the flip_idx of data.yaml, which they need")
        if values["shear"]:
            self.differs("both axes are sheared")
        if whole := self._whole_size(has_perspective="perspective" in settings):
            values["imgsz"] = whole
            if isinstance(tilt := values["perspective"], float):
                values["perspective"] = tilt * self.size / whole
        notes = [*notes, *self._on_windows(), *departures(self), *([] if task else _UNASKED)]
        heading = "Augmentation for Ultralytics, by orbitwise. Pass it as cfg=. Every key is set."
        return as_yaml(values, [heading, *notes])

    def _whole_size(self, has_perspective: bool) -> int | None:
        """Its perspective is a number for each pixel, and so holds at one size only."""
        if self.model.scale:
            return self.model.scale.size
        return self.size if has_perspective else None

    def _on_windows(self) -> list[str]:
        if not (scale := self.model.windows):
            return []
        tiles = f"Cut your images into tiles, and set imgsz to {scale.crop}."
        return [
            f"Ultralytics cannot train on {scale}.",
            f"It resizes each whole image to imgsz. {'' if scale.size else tiles}".strip(),
        ]


def as_yaml(values: Options, notes: Sequence[str]) -> str:
    import yaml

    plain = {k: float(f"{v:.6g}") if isinstance(v, float) else v for k, v in values.items()}
    return "".join(f"# {note}\n" for note in notes) + yaml.safe_dump(plain, sort_keys=False)
