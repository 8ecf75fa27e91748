"""What each library needs around the steps: containers, conversions, resizing and normalising."""

import re
from collections.abc import Sequence
from typing import ClassVar

from orbitwise._core.errors import Error
from orbitwise._core.targets import IGNORE, LEAST_VISIBLE
from orbitwise._export.planning import PlannedStep
from orbitwise._export.writer import Writer
from orbitwise.transforms._code import TORCHVISION_TO_FLOAT, Call, Name
from orbitwise.transforms._families.base import Assumption
from orbitwise.transforms._families.warps import torchvision_fill

_TORCHVISION_PER_IMAGE = '''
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

_TORCHVISION_RELABELLING = '''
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

_TORCHVISION_SWAP = '''
class SwappingFlip(v2.Compose):
    """Half of the time: these flips, and the swap of mirrored keypoints that goes with them."""

    def __init__(self, transforms, swaps):
        super().__init__(transforms)
        self.swaps = swaps

    def forward(self, image, target):
        if torch.rand(()) < 0.5:
            return image, target
        image, target = super().forward(image, target)
        return image, self.swap(target)

    def swap(self, target):
        if isinstance(target, dict):
            return {name: self.swap(entry) for name, entry in target.items()}
        if not isinstance(target, tv_tensors.KeyPoints):
            return target
        order = [self.swaps.get(k, k) for k in range(target.shape[-2])]
        return tv_tensors.wrap(target[..., order, :], like=target)
'''

_KORNIA_OCCASIONAL = '''
class Occasional(torch.nn.Sequential):
    """Each image gets these steps with probability p."""

    def __init__(self, *steps, p):
        super().__init__(*steps)
        self.p = p

    def forward(self, images):
        chosen = torch.rand(len(images), 1, 1, 1, device=images.device) < self.p
        return torch.where(chosen, super().forward(images), images)
'''

_KORNIA_CENTRE = '''
class CenterCrop(torch.nn.Module):
    """CenterCrop that pads a small image."""

    def forward(self, images):
        down, across = (self.size - side for side in images.shape[-2:])
        margins = across // 2, across - across // 2, down // 2, down - down // 2
        return torch.nn.functional.pad(images, margins)
'''

_A_EXACT_COMPOSE = '''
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

_A_SHORT_COMPOSE = """
class Compose(A.Compose):
    def __call__(self, **data):  # else each DataLoader worker would repeat the others' draws
        seed = random.getrandbits(64)
        self.set_random_state(np.random.default_rng(seed), random.Random(seed))
        return super().__call__(**data)
"""

_A_RELABELLING = '''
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

_A_SWAP = '''
class SwapKeypoints(A.NoOp):
    """Swaps mirrored keypoints after a flip. For several objects in an image, set per_object."""

    def __init__(self, swaps, per_object, p):
        super().__init__(p=p)
        self.swaps, self.per_object = swaps, per_object

    def apply_to_keypoints(self, keypoints, **params):
        count = self.per_object or len(keypoints) or 1
        order = [self.swaps.get(k, k) for k in range(count)]
        return keypoints[[first + k for first in range(0, len(keypoints), count) for k in order]]
'''

_AREA = Name("cv2.INTER_AREA")

_IN_ALBUMENTATIONSX = {
    r"get_params_dependent_on_data\((.*)\)": r"sample_parameters(\1, targets, sampling)",
    r"self\.py_random": "sampling.py_random",
    r"return (\{.*\})": r"return SampledParams(params=\1)",
}
"""What changes in the way that a helper class draws its parameters."""


class Torchvision(Writer):
    target = "torchvision"
    usage = (
        "transform(image) takes a Pillow image, an H x W x C array, or a tensor of C x H x W\n"
        "or N x C x H x W. It draws for each image, and returns float32 in [0, 1].\n"
        "transform(image, target) moves a tv_tensors.Mask or BoundingBoxes along."
    )
    complete_usage = "a Pillow image to a normalised tensor"
    imports: ClassVar = {
        "torch.": "import torch",
        "tv_tensors.": "from torchvision import tv_tensors",
        "v2.": "from torchvision.transforms import v2",
    }

    def occasionally(self, calls: list[Call], chance: float) -> Call:
        if len(calls) == 1 and calls[0].keywords.get("p") == 1:
            return calls[0].but(p=chance)
        return Call("v2.RandomApply", calls, p=chance)

    def relabelling(self, flips: list[Call], change: dict[str, object]) -> Call:
        source = _TORCHVISION_SWAP if self.targets.always_relabels else _TORCHVISION_RELABELLING
        return self.helper(source, flips, **change)

    def helper(self, source: str, *positional: object, **keywords: object) -> Call:
        if self.targets.always_relabels:  # older releases have no KeyPoints, so only on demand
            source = source.replace("BoundingBoxes)", "BoundingBoxes, tv_tensors.KeyPoints)")
        return super().helper(source, *positional, **keywords)

    def sequence(self, calls: list[Call]) -> Call:
        return Call("v2.Compose", calls)

    def exact(self, steps: Sequence[PlannedStep]) -> Call:
        calls = [*TORCHVISION_TO_FLOAT, *self.all_calls(steps), *self._dropping_boxes()]
        return self.helper(_TORCHVISION_PER_IMAGE, [*calls, Call("v2.ToPureTensor")])

    def resizing(self) -> list[Call]:
        if self.targets.has_places:
            return [Call("v2.Resize", (self.size, self.size))]
        return [self.shorter_side(self.size), self.window(False)]

    def shorter_side(self, side: int) -> Call:
        return Call("v2.Resize", side)

    def window(self, is_random: bool) -> Call:
        if not is_random:
            return Call("v2.CenterCrop", self.size)
        return Call(
            "v2.RandomCrop", self.size, pad_if_needed=True, **torchvision_fill(self, "zero")
        )

    def complete(self, first: list[Call], steps: Sequence[PlannedStep]) -> Call:
        """It stays with Pillow, which is quicker, while it can."""
        late = [planned for planned in steps if planned.step.needs_floats]
        early = [planned for planned in steps if planned not in late]
        if [*early, *late] != list(steps):
            self.differs(f"{late[0].parsed.name} comes later")
        mean, std = self.model.mean, self.model.std
        channels = {1: [Call("v2.Grayscale")], 3: [Call("v2.RGB")]}.get(len(mean), [])
        calls = [*channels, *first, *self.all_calls(early)]
        calls += [*TORCHVISION_TO_FLOAT, *self.all_calls(late)]
        normalise = Call("v2.Normalize", mean=mean, std=std)
        return self.sequence([*calls, normalise, *self._dropping_boxes()])

    def _dropping_boxes(self) -> list[Call]:
        """It needs the boxes' ``labels``, and so cannot be there for every task."""
        return [Call("v2.SanitizeBoundingBoxes")] * self.targets.has_objects


class Kornia(Writer):
    target = "kornia"
    usage = "transform(images) takes float32 N x C x H x W in [0, 1], and draws for each image."
    complete_usage = "N x C x H x W in [0, 1] to normalised squares"
    imports: ClassVar = {
        "K.": "import kornia.augmentation as K",
        "torch.": "import torch",
        "enhance.": "from kornia import enhance, geometry",
    }
    carries_places = False

    def occasionally(self, calls: list[Call], chance: float) -> Call:
        if len(calls) == 1 and "p" in calls[0].keywords:
            return calls[0].but(p=chance)
        return self.helper(_KORNIA_OCCASIONAL, *calls, p=chance)

    def sequence(self, calls: list[Call]) -> Call:
        return Call("torch.nn.Sequential", *calls)

    def resizing(self) -> list[Call]:
        return [self.shorter_side(self.size), Call("K.CenterCrop", self.size)]

    def shorter_side(self, side: int) -> Call:
        return Call("K.Resize", side, antialias=True)

    def window(self, is_random: bool) -> Call:
        if is_random:
            return Call("K.RandomCrop", (self.size, self.size), pad_if_needed=True)
        return self.helper(_KORNIA_CENTRE, size=self.size)

    def complete(self, first: list[Call], steps: Sequence[PlannedStep]) -> Call:
        normalise = Call("K.Normalize", mean=self.model.mean, std=self.model.std)
        return self.sequence([*first, *self.all_calls(steps), normalise])


class Albumentations(Writer):
    target = "albumentations"
    usage = (
        'transform(image=image)["image"] takes one H x W x C array, uint8 or float32 in [0, 1].\n'
        "mask= is moved along, and so is bboxes=, with x1, y1, x2, y2 in pixels and the class."
    )
    complete_usage = "an RGB array to a normalised tensor"
    imports: ClassVar = {
        "multiprocessing.": "import multiprocessing\nimport random\n",
        "seed = random.": "import random",
        "A.": "import albumentations as A",
        "cv2.": "import cv2",
        "np.": "import numpy as np",
        "SampledParams": "from albumentations.core.transforms_interface import SampledParams",
    }
    clip_argument: ClassVar = "clip"

    def occasionally(self, calls: list[Call], chance: float) -> Call:
        return calls[0].but(p=chance) if len(calls) == 1 else Call("A.Sequential", calls, p=chance)

    def relabelling(self, flips: list[Call], change: dict[str, object]) -> Call:
        if self.targets.has_objects:
            raise Error("its transforms cannot change the class of a box. Export to torchvision.")
        if self.targets.always_relabels:
            labels = self.helper(_A_SWAP, **change, per_object=None, p=1.0)
        else:
            labels = self.helper(_A_RELABELLING, **change, p=1.0)
        return Call("A.Sequential", [*flips, labels], p=0.5)

    def exact(self, steps: Sequence[PlannedStep]) -> Call:
        # The library warns of options for boxes that no step moves.
        moves = (s.step.moves_pixels and s.step.assumes is not Assumption.NO_TARGETS for s in steps)
        return self.sequence(self.all_calls(steps), **self._params(any(moves)), p=1.0, strict=True)

    def resizing(self) -> list[Call]:
        if self.targets.has_places:
            return [Call("A.Resize", self.size, self.size, interpolation=_AREA)]
        return [self.shorter_side(self.size), Call("A.CenterCrop", self.size, self.size)]

    def shorter_side(self, side: int) -> Call:
        return Call("A.SmallestMaxSize", side, interpolation=_AREA)

    def window(self, is_random: bool) -> Call:
        name = "A.RandomCrop" if is_random else "A.CenterCrop"
        fill = {"fill_mask": IGNORE} if self.targets.is_map else {}
        return Call(name, self.size, self.size, pad_if_needed=True, **fill)

    def complete(self, first: list[Call], steps: Sequence[PlannedStep]) -> Call:
        normalise = Call("A.Normalize", mean=self.model.mean, std=self.model.std)
        # The library warns of options for boxes that no step moves.
        first = first or [Call("A.NoOp")] * self.targets.has_places
        calls = [*first, *self.all_calls(steps), normalise, Call("A.ToTensorV2")]
        return self.sequence(calls, **self._params(False))

    def sequence(self, calls: list[Call], **options: object) -> Call:
        source = _A_SHORT_COMPOSE if self.is_complete else _A_EXACT_COMPOSE
        return self.helper(source, calls, **options)

    def _params(self, may_get_boxes: bool) -> dict[str, object]:
        if self.targets.always_relabels:  # a point that leaves the image must keep its row
            return {"keypoint_params": Call("A.KeypointParams", "xy", remove_invisible=False)}
        limits = {"min_visibility": LEAST_VISIBLE, self.clip_argument: True}
        options = Call("A.BboxParams", "pascal_voc", **limits)
        return {"bbox_params": options} if may_get_boxes or self.targets.has_objects else {}


class AlbumentationsX(Albumentations):
    target = "albumentationsx"
    clip_argument: ClassVar = "clip_bboxes_on_input"
    relabelling = Writer.relabelling

    def helper(self, source: str, *positional: object, **keywords: object) -> Call:
        for pattern, replacement in _IN_ALBUMENTATIONSX.items():
            source = re.sub(pattern, replacement, source)
        return super().helper(source, *positional, **keywords)

    def sequence(self, calls: list[Call], **options: object) -> Call:
        """Its own Compose keeps steps and workers apart."""
        return Call("A.Compose", calls, **options | {"strict": True, "telemetry": False})
