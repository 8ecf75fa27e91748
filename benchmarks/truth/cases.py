"""Which model is trained on which dataset, for how long, and with which recipes."""

from dataclasses import dataclass
from functools import partial

from torch import nn

from benchmarks.truth.networks import RESNET, VIT, UNet, resnet, vit
from benchmarks.truth.tasks import BOXES, CLASSES, KEYPOINTS, MASKS, NUMBERS, STRIDE, TAGS, Task

SET_ASIDE = ("landuse", "cracks")
"""Fixed before any training, as the final test of the score: no choice may depend on them."""

FIXED = "hflip+crop:0.125+jitter:0.25:p=0.5+cutout:0.05:p=0.5"
"""What a policy can be without a look at the data."""

_IMAGENET = "hflip+resized-crop:0.08"
_YOLO = "hflip+scale:0.5+crop:0.1+jitter:0.4+hue:0.015"
STOCK = {CLASSES: _IMAGENET, TAGS: _IMAGENET, NUMBERS: _IMAGENET}
STOCK |= {MASKS: "hflip+scale:0.5", BOXES: _YOLO, KEYPOINTS: _YOLO}
"""torchvision's for ImageNet; the usual flip and zoom for masks; near Ultralytics', less mosaic."""


@dataclass(frozen=True)
class Case:
    """With a ``window``, each draw is cut from its image at full scale before the recipe acts."""

    task: Task
    network: partial[nn.Module]
    steps: int
    batch: int
    rate: float
    window: int | None = None
    colour: str = "hue:0.3"
    relabelled: tuple[str, ...] = ()

    @property
    def backbone(self) -> str:
        return f"timm/{VIT if self.network.func is vit else RESNET}"

    @property
    def schedule(self) -> str:
        draws = f"{self.batch} windows of {self.window}" if self.window else f"{self.batch} images"
        return f"{self.steps} steps of {draws} at {self.rate}"

    @property
    def singles(self) -> tuple[str, ...]:
        moves = "hflip", "rot90", "resized-crop:0.35"
        more = (self.colour, "blur:3") if self.task in (CLASSES, MASKS, BOXES) else ()
        return *moves, *more, "noise:0.15", *self.relabelled

    @property
    def recipes(self) -> tuple[str, ...]:
        return "none", *self.singles, STOCK[self.task], FIXED


def _masks(classes: int, **options: object) -> Case:
    return Case(MASKS, partial(UNet, classes, 1), 200, 6, 3e-3, window=128, **options)


def _boxes(classes: int, **options: object) -> Case:
    return Case(BOXES, partial(UNet, 4 + classes, STRIDE), 200, 6, 3e-3, window=128, **options)


_SWAP, _NEGATE = "hflip:relabel=0/1,2/3,4/5,6/7", "hflip:relabel=negate"
CASES = {
    "aerial": _boxes(1),
    "camvid": _masks(11),
    "pcb": _boxes(6, colour="jitter:0.6"),
    "vessels": _masks(2),
    "roadsigns": Case(CLASSES, partial(vit, 12), 150, 12, 6e-4, relabelled=(_SWAP,)),
    "hands": Case(CLASSES, partial(vit, 10), 120, 12, 6e-4),
    "bees": Case(KEYPOINTS, partial(UNet, 32, STRIDE), 200, 5, 5e-3),
    "trashnet": Case(CLASSES, partial(resnet, 6), 72, 8, 1e-3),
    "steering": Case(NUMBERS, partial(resnet, 1), 100, 10, 1e-3, relabelled=(_NEGATE,)),
    "streettags": Case(TAGS, partial(resnet, 6), 100, 10, 2e-3),
    "cracks": _masks(2, colour="jitter:0.6"),
    "landuse": Case(CLASSES, partial(resnet, 10), 72, 8, 1e-3),
}
"""In the order of training: masks and boxes, where the score is weakest, come first."""
