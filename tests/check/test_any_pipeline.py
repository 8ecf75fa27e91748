"""Random nested pipelines, which between them hold every step of each library."""

import copy
import inspect
import random

import albumentations as A
import kornia.augmentation as K
import numpy as np
import pytest
import torch
from pipelines import Opened, photos, seed_all
from torch import nn
from torchvision import transforms as T
from torchvision import tv_tensors
from torchvision.transforms import v2

import orbitwise as ow
from orbitwise._check.objects.nodes import from_object
from orbitwise._check.objects.odds import chance_of, gated_steps

pytestmark = pytest.mark.filterwarnings("ignore")

SIDE, STEPS_IN_EACH = 32, 12
PIXELS = photos(4, SIDE, SIDE)
MASK = (PIXELS[0, ..., 0] > 128).astype(np.uint8)
DATA = ow.load(PIXELS, np.arange(4) % 2)
NEEDED = {
    "degrees": 60, "size": (SIDE, SIDE), "height": SIDE, "width": SIDE, "kernel_size": 3,
    "sigma": (0.1, 2.0), "bits": 4, "threshold": 0.5, "sharpness_factor": 2, "quality": (30, 90),
    "shear": 20, "times": (0, 3), "angle": 30.0, "direction": 0.5,
}  # fmt: skip
"""For the steps that have no default for these."""
KINDER = {"pad_if_needed": True, "n_segments": 2, "plasma_size": 16}
"""In place of defaults that fail after a step that shrinks the image, or that are slow."""
LEFT_OUT = ("Base", "Basic", "Dual", "ImageOnly", "3D", "Cubic", "Dissolving", "PadIfNeeded")
"""Abstract, for volumes, downloading a model, or making images of 1024 pixels."""


class Dim(nn.Module):
    def __init__(self, least):
        super().__init__()
        self.least = least

    def forward(self, image, *targets):
        image = v2.functional.adjust_brightness(image, random.uniform(self.least, 1))
        return (image, *targets) if targets else image


class DimArray(A.ImageOnlyTransform):
    def __init__(self, least, p=0.5):
        super().__init__(p=p)
        self.least = least

    def apply(self, image, **params):
        return (image * self.py_random.uniform(self.least, 1)).astype(image.dtype)


def run(library, pipeline, seed, with_targets):
    """The image, and the mask and boxes where the library moves them."""
    seed_all(pipeline, seed)
    tensor = torch.tensor(PIXELS[0]).permute(2, 0, 1)
    if library == "v1" or (library == "v2" and not with_targets):
        return [pipeline(tensor)]
    if not with_targets and library == "kornia":
        return [pipeline(tensor[None] / 255, data_keys=["input"])]
    if not with_targets:
        return [pipeline(image=PIXELS[0], bboxes=[], kinds=[])["image"]]
    if library == "v2":
        boxes = tv_tensors.BoundingBoxes([[6, 8, 24, 26]], format="XYXY", canvas_size=(SIDE, SIDE))
        return pipeline(tv_tensors.Image(tensor), tv_tensors.Mask(MASK), boxes)
    if library == "kornia":
        mask, boxes = torch.tensor(MASK)[None, None].float(), torch.tensor([[[6.0, 8, 24, 26]]])
        return pipeline(tensor[None] / 255, mask, boxes)
    found = pipeline(image=PIXELS[0], mask=MASK, bboxes=[[6, 8, 24, 26]], kinds=[1])
    return [found[name] for name in ("image", "mask", "bboxes", "kinds")]


def outputs(library, pipeline, with_targets):
    runs = (run(library, pipeline, seed, with_targets) for seed in range(4))
    return [[np.nan_to_num(np.asarray(each)).tolist() for each in found] for found in runs]


def runs(library, step, with_targets):
    """Some steps refuse masks or boxes, and a few want more than images and those."""
    sure = copy.deepcopy(step)
    vars(sure).update({"p": 1.0} if "p" in vars(sure) else {})
    try:
        found = run(library, root_of(library, [sure]), 0, with_targets)
    except Exception:
        return False
    return min(np.shape(found[0])[-2:]) >= 3


def root_of(library, steps):
    if library == "kornia":
        return K.AugmentationSequential(*steps, data_keys=["input", "mask", "bbox_xyxy"])
    if library == "albumentations":
        return A.Compose(steps, A.BboxParams("pascal_voc", ["kinds"]), p=0.9)
    return {"v1": T, "v2": v2}[library].Compose(steps)


def nested(library, steps, rng):
    count, weights = len(steps), [rng.randint(1, 4) for _ in steps]
    if library == "albumentations":
        kinds = [A.OneOf, A.Sequential, A.Compose, A.SomeOf, A.RandomOrder]
        kinds += [lambda steps, p: A.OneOrOther(*steps, p=p)] * (count == 2)
        return rng.choice(kinds)(steps, p=rng.choice([0.4, 1]))
    if library == "kornia":
        options = [
            {},
            {"random_apply": 1, "random_apply_weights": weights},
            {"random_apply": (1, 2)},
        ]
        return K.ImageSequential(*steps, **rng.choice(options))
    module = {"v1": T, "v2": v2}[library]
    kinds = [module.Compose, module.RandomOrder, lambda steps: module.RandomApply(steps, 0.6)]
    return rng.choice([*kinds, lambda steps: module.RandomChoice(steps, weights)])(steps)


def every_step(library):
    module, base = {
        "v1": (T, nn.Module),
        "v2": (v2, nn.Module),
        "albumentations": (A, A.BasicTransform),
        "kornia": (K, K.AugmentationBase2D),
    }[library]
    kinds = [
        kind for _, kind in inspect.getmembers(module, inspect.isclass) if issubclass(kind, base)
    ]
    steps = [K.auto.RandAugment(2, 9), K.auto.TrivialAugment(), K.auto.AutoAugment()] * (
        module is K
    )
    for kind in (k for k in kinds if not any(word in k.__name__ for word in LEFT_OUT)):
        parameters = list(inspect.signature(kind.__init__).parameters.values())
        needed = {
            p.name: NEEDED[p.name] for p in parameters if p.default is p.empty and p.name in NEEDED
        }
        needed |= {p.name: KINDER[p.name] for p in parameters if p.name in KINDER}
        try:
            steps.append(kind(**needed))
        except (TypeError, ValueError):
            continue  # it needs an argument that only its user knows
    fixed = (
        "Normalize",
        "ToTensor",
        "ToPIL",
        "ToFloat",
        "FromFloat",
        "PIL",
        "Convert",
        "Five",
        "Ten",
        "Grayscale",
        "Transform",
    )
    return [step for step in steps if not type(step).__name__.startswith(fixed)]


def own_steps(library):
    if library == "albumentations":
        return [DimArray(0.6), A.Lambda(image=lambda image, **_: image[..., ::-1], p=0.3)]
    if library == "kornia":
        return [Dim(0.6)]
    return [Dim(0.6), {"v1": T, "v2": v2}[library].Lambda(lambda item: item)]


def random_pipelines(library):
    """Each with whether it takes targets."""
    rng, steps = random.Random(0), every_step(library)
    rng.shuffle(steps)
    moving = [step for step in steps if runs(library, step, with_targets=True)]
    others = [step for step in steps if step not in moving and runs(library, step, False)]
    assert len(moving) + len(others) >= 0.9 * len(steps)
    for steps, with_targets in ((moving, True), (others, False)):
        for start in range(0, len(steps), STEPS_IN_EACH):
            held = steps[start : start + STEPS_IN_EACH]
            for own in own_steps(library):
                held.insert(rng.randrange(len(held)), own)
            for _ in range(min(3, len(held) // 3)):
                at = rng.randrange(len(held) - 1)
                some = slice(at, at + rng.choice([2, 3]))
                held[some] = [nested(library, held[some], rng)]
            yield root_of(library, held), with_targets


def steps_and_odds(pipeline):
    def attributes(node):
        shown = {name: value for name, value in node.arguments.items() if name != "ops"}
        return type(node.source), repr(shown)

    found = gated_steps(from_object(pipeline))
    return [(attributes(node), round(chance_of(gates), 9)) for node, gates in found]


@pytest.mark.parametrize("library", ["v1", "v2", "albumentations", "kornia"])
def test_only_what_is_advised_changes(library):
    for pipeline, with_targets in random_pipelines(library):
        assert_only_edits_change(library, pipeline, with_targets)


def assert_only_edits_change(library, pipeline, with_targets):
    untouched, before = copy.deepcopy(pipeline), steps_and_odds(pipeline)
    opened = Opened(pipeline, DATA, stored=(SIDE, SIDE))
    assert opened.chances() == [round(odds, 6) for _, odds in before]
    same, expected = opened.mend(), outputs(library, untouched, with_targets)
    assert same is not pipeline
    assert not opened.changes
    assert outputs(library, same, with_targets) == expected

    judged = [at for at, step in enumerate(opened.steps) if step.effects]
    for at in random.Random(len(before)).sample(judged, min(2, len(judged))):
        step = opened.steps[at]
        can_weaken = not step.effects[0].transformation.is_group and opened.pipeline.weaker(
            step, step.effects[0]
        )
        mended = opened.mend(**{"weaken" if can_weaken else "drop": [step]})
        assert [(change.step, change.done) for change in opened.changes] == [(step.name, True)]
        after, later = steps_and_odds(mended), len(before) - at - 1
        assert after[:at] == before[:at]
        assert after[len(after) - later :] == before[at + 1 :]
        assert before[at] not in after[at : len(after) - later]
        assert type(mended) is type(pipeline)
        assert len(outputs(library, mended, with_targets)[0]) == len(expected[0])
    assert steps_and_odds(pipeline) == before
    assert outputs(library, pipeline, with_targets) == expected
