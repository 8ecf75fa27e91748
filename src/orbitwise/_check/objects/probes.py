"""Questions about a step that are answered by calling it, whoever wrote it."""

import copy
import itertools
import time

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from orbitwise._check.objects.calling import (
    CalledStep,
    StepFailed,
    planes_of,
    restoring_generators,
)
from orbitwise._check.objects.tracing import Passage
from orbitwise._core.form import Form, Shape
from orbitwise._core.transformation import Transformation
from orbitwise.transforms._families.symmetries import Dihedral, poses
from orbitwise.transforms._grammar import parse

_DRAWS = 32
_LARGEST_SIDE = 512  # beyond it, a length of a few pixels is invisible in the analysed images
_LARGEST_JUDGED_SIDE = 224  # for the thousands of calls that a verdict takes
_INVISIBLE = 0.004
"""A root mean square difference of one level in 255."""
ROUNDING = 0.01
"""What a trip through another colour space, in 8 bits, may change."""
_FAINT = 0.025
"""Two steps that both change an image by less than this can stand for each other."""
_MOST_DISTANCE = 0.12
"""The energy distance between two sets of views that count as alike, relative to their spread.
A range that is 1.5 times as wide has 0.07, one twice as wide 0.15, and one half of it 0.5."""
_MOST_RATIO = 1.4
"""Of how far those views lie from the image."""
_CELLS = 3
_GROUPS = ("hflip", "vflip", "rot180", "hflip+vflip", "rot90", "d4")
_EVERY_POSE = Dihedral(list(itertools.product((False, True), range(4))))


def views_of(step: Transformation, images: Tensor, draws: int = _DRAWS) -> Tensor:
    """Images×draws×values. The draws are spread evenly, and are the same for every step."""
    engine = torch.quasirandom.SobolEngine(step.randoms, scramble=True, seed=0)
    uniform = engine.draw(len(images) * draws, dtype=torch.float64)
    views = step.apply(images.repeat_interleave(draws, 0), step.draw(uniform, images.shape[1:]))
    return views.reshape(len(images), draws, -1)


def distance(ours: Tensor, theirs: Tensor) -> float:
    """The energy distance (Székely and Rizzo 2013), as a share of the mean distance across."""

    def within(views: Tensor) -> Tensor:
        return torch.cdist(views, views).mean() * views.shape[1] / (views.shape[1] - 1)

    across = torch.cdist(ours, theirs).mean()
    return float((2 * across - within(ours) - within(theirs)) / across.clamp(min=1e-9))


def change_of(views: Tensor, images: Tensor) -> float:
    """How far the views lie from their images: the mean of the root mean square."""
    return float((views - images.flatten(1)[:, None]).square().mean(2).sqrt().mean())


def are_alike(ours: Tensor, theirs: Tensor, images: Tensor) -> bool:
    """Whether two steps make the same kind of views, of about the same strength."""
    less, more = sorted((change_of(ours, images), change_of(theirs, images)))
    if float((ours - theirs).square().mean().sqrt()) < _INVISIBLE or more < _FAINT:
        return True
    # Pixel by pixel, any two strong warps are equally far apart. Their coarse layouts are not.
    planes = (views.reshape(-1, *images.shape[1:]) for views in (ours, theirs))
    coarse = (adaptive_avg_pool2d(x, _CELLS).view(*ours.shape[:2], -1) for x in planes)
    return (
        more < _MOST_RATIO * less
        and max(distance(ours, theirs), distance(*coarse)) < _MOST_DISTANCE
    )


def called(name: str, passage: Passage, images: Tensor, form: Form) -> tuple[CalledStep, Tensor]:
    """The real step at the size that it meets, and its views of the images."""
    assert passage.caller is not None
    before, (height, width) = passage.before, images.shape[-2:]
    factor = min(*before.size, _LARGEST_SIDE) / min(height, width)
    factor = round(factor) if factor >= 3 else factor  # a whole factor blurs nothing
    size = (round(height * factor), round(width * factor))
    step = CalledStep(name, passage.caller, before, passage.after, size, form)
    if form.kind == "image":
        try:
            return step, views_of(step, images)
        except StepFailed:  # it may hold on to one size
            pass
    step.size = before.size
    return step, views_of(step, images)


def cheapest(step: CalledStep, views: Tensor, images: Tensor) -> CalledStep:
    """The step at the least size at which it does what it does at its own."""
    size = (images.shape[-2], images.shape[-1])
    while step.kind == "image" and min(size) < min(step.size):
        smaller = copy.copy(step)
        smaller.size, size = size, (2 * size[0], 2 * size[1])
        try:
            is_alike = are_alike(views_of(smaller, images), views, images)
            if is_alike or min(size) > 1.5 * _LARGEST_JUDGED_SIDE:
                return smaller
        except StepFailed:
            continue
    return step


def seconds_per_call(step: CalledStep, images: Tensor) -> float:
    started = time.thread_time()
    views_of(step, images, 2)
    return (time.thread_time() - started) / (2 * len(images))


def group_of(step: CalledStep, channels: int) -> str | None:
    """The spec of the flips and quarter turns that it makes, if it makes nothing else."""
    square, side = copy.copy(step), min(*step.size, 32)
    square.size = (side, side)
    image = torch.rand(1, channels, side, side, generator=torch.Generator().manual_seed(0))
    posed = torch.cat([_EVERY_POSE.act(image, at) for at in range(8)]).flatten(1)
    try:
        for draws in (2, 2 * _DRAWS):  # most steps give themselves away at once
            errors, nearest = torch.cdist(views_of(square, image, draws)[0], posed, p=1).min(1)
            if errors.max() / posed.shape[1] > 0.03:
                return None
    except StepFailed:
        return None
    made = poses([Dihedral([_EVERY_POSE.elements[at] for at in {0, *nearest.tolist()}])])
    return next(
        (spec for spec in _GROUPS if poses(list(map(parse, spec.split("+")))) == made), None
    )


def keeps_places(step: CalledStep, shape: Shape) -> bool:
    """Whether it only changes values, so that masks and boxes stay as they are."""
    channels, height, width = shape
    seeds = torch.arange(_DRAWS).double()[:, None]
    if (sources := step._sources(seeds, shape)) is not None:
        return bool((sources.flatten(1) == torch.arange(height * width)).all())
    # Under one draw, a bright square may change the view only where it lies.
    square = torch.zeros(height, width, dtype=torch.bool)
    square[height // 8 : 3 * height // 8, width // 8 : 3 * width // 8] = True
    grey = torch.full((_DRAWS, channels, height, width), 0.25)
    change = (step.apply(grey + 0.5 * square, seeds) - step.apply(grey, seeds)).abs().mean(1)
    strong = change > (change.amax((1, 2), keepdim=True) / 2).clamp(min=0.1)
    return bool(((strong & ~square).sum((1, 2)) <= 0.15 * square.sum()).all())


def clips(passage: Passage) -> bool:
    """Whether it takes the images for values from 0 to 1, and cuts off what lies outside."""
    before, caller = passage.before, passage.caller
    if caller is None or not before.is_rescaled or passage.after.is_bytes:
        return False
    shades = torch.tensor([0.0, 1.0]).view(2, 1, 1, 1, 1).expand(2, 1, 1, *before.size)
    try:
        with restoring_generators():
            for seed in range(8):
                views = [planes_of(caller(before.encoded(x)[0], seed)[0]) for x in shades]
                if all(not ((view < -1e-3) | (view > 1 + 1e-3)).any() for view in views):
                    return True
    except StepFailed:
        return True
    return False


def cuts_windows(passage: Passage) -> bool:
    """Whether it returns a smaller part of the image, at the image's own scale."""
    before, after, caller = passage.before, passage.after, passage.caller
    if caller is None or (after.size[1] >= before.size[1] and after.size[0] >= before.size[0]):
        return False
    axis = int(after.size[1] < before.size[1])
    ramp = torch.linspace(0, 1, before.size[axis]).view((-1, 1) if axis == 0 else (1, -1))
    ramp, spans = ramp.expand(1, 1, *before.size), []
    with restoring_generators():
        for seed in range(5):
            view = after.decoded(planes_of(caller(before.encoded(ramp)[0], seed)[0]))
            spans.append(float(view.max() - view.min()) - view.shape[2 + axis] / before.size[axis])
    return max(map(abs, spans)) < 0.02 + 1 / before.size[axis]


def acts_on_detail(step: CalledStep, shape: Shape) -> bool:
    """Whether it treats all of an even grey alike, as blur and noise do, and holes do not."""
    grey = torch.full((1, *shape), 0.25)
    twin = copy.copy(step)
    twin.size = (shape[1], shape[2])
    try:
        changed = ((views_of(twin, grey, 8) - 0.25).abs() > 0.002).float().mean(2)
    except StepFailed:
        return False
    return bool(((changed == 0) | (changed > 0.6)).all())
