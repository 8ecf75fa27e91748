"""Reading and editing pipelines on a few random images. Nothing here is scored."""

import random

import albumentations as A
import numpy as np
import torch
from PIL import Image

import orbitwise as ow
from orbitwise._check.opening import open_pipeline
from orbitwise._check.steps import spec_for
from orbitwise._core.dataset import subset


def photos(count, height, width):
    """Smooth colours with a little grain, as photos have."""
    generator = torch.Generator().manual_seed(0)
    coarse = 0.15 + 0.7 * torch.rand(count, 3, 5, 5, generator=generator)
    smooth = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear")
    grain = 0.1 * torch.rand(smooth.shape, generator=generator)
    return (255 * (smooth + grain)).byte().permute(0, 2, 3, 1).numpy()


PIXELS = photos(6, 32, 32)
MASKS = (PIXELS[..., 0] > 128).astype(np.uint8)
BOXES = [np.array([[6, 8, 24, 26, at % 2]], np.float32) for at in range(6)]
DATA = ow.load(PIXELS, np.arange(6) % 2)
WITH_MASKS = ow.load(PIXELS, MASKS, task="segmentation")
WITH_BOXES = ow.load(PIXELS, BOXES, task="detection")


class Opened:
    """``stored`` is the size of the user's images, if they are not as small as those analysed."""

    def __init__(self, pipeline, data=DATA, stored=None, keep=()):
        items = [ow.load(photos(1, *stored)) if stored else subset(data, np.array([0]))]
        self.given, self.shape = open_pipeline(pipeline, keep), data.form.shape
        self.pipeline = self.given.read(data, lambda: items, None)
        self.steps = self.pipeline.steps

    def __getitem__(self, name):
        return next(step for step in self.steps if step.name == name)

    def meanings(self):
        return [
            step.action or spec_for(step.effects, self.shape) or "called" for step in self.steps
        ]

    def chances(self):
        return [round(step.chance, 6) for step in self.steps]

    def mend(self, drop=(), weaken=(), add=()):
        """Steps go by name. One is weakened in its first effect, to the strongest on offer."""
        steps = {name: self[name] if isinstance(name, str) else name for name in (*drop, *weaken)}
        changes = {steps[name]: [None] * len(steps[name].effects) for name in drop}
        for step in map(steps.get, weaken):
            changes[step] = [self.pipeline.weaker(step, step.effects[0])[0], *step.effects[1:]]
        added = list(map(ow.transforms.parse, add))
        self.mended = self.pipeline.mend(changes, added, lambda *_: False)
        self.changes, self.code = self.mended.changes, self.mended.code
        return self.given.hand_back(self.mended)

    def written(self):
        return self.given.file.edited(self.mended.edit).decode()


def defined(code, **own):
    exec(code, own)
    return own["train_transform"]


def seed_all(pipeline, seed):
    random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)
    if isinstance(pipeline, A.BaseCompose):
        pipeline.set_random_state(np.random.default_rng(seed), random.Random(seed))


def output(pipeline, seed=0, pixels=PIXELS[0]):
    """The image that comes out, for the kind that its library takes."""
    seed_all(pipeline, seed)
    if isinstance(pipeline, A.BaseCompose):
        return np.asarray(pipeline(image=pixels)["image"])
    if isinstance(pipeline, torch.nn.Sequential):
        return pipeline(torch.tensor(pixels).permute(2, 0, 1)[None] / 255)[0].numpy()
    return np.asarray(pipeline(Image.fromarray(pixels)))


def give_same_pixels(first, second):
    return all(np.array_equal(output(first, seed), output(second, seed)) for seed in range(6))
