"""The specs of docs/transformations.md, written a second time on torchvision, for one item."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample
from torchvision.ops import box_area, clip_boxes_to_image
from torchvision.transforms import v2
from torchvision.transforms.v2 import functional

IGNORED = 255


@dataclass(frozen=True)
class Item:
    """``boxes`` has rows of x1, y1, x2, y2 and class; ``keypoints`` of x, y and visibility."""

    image: Tensor
    y: Tensor | None = None
    mask: Tensor | None = None
    boxes: Tensor | None = None
    keypoints: Tensor | None = None
    flip_idx: Tensor | None = None


def parse(recipe: str) -> Callable[[Item], Item]:
    """For square float images from 0 to 1. A step or option that is not written here raises."""
    return v2.Compose([_step(spec) for spec in recipe.split("+")])


def _step(spec: str) -> Callable[[Item], Item]:
    name, *words = spec.split(":")
    strength = [float(word) for word in words if "=" not in word]
    options = dict(word.split("=") for word in words if "=" in word)
    chance = float(options.pop("p", 1))
    step = partial(_STEPS[name], **options)
    return lambda item: step(item, *strength) if random.random() < chance else item


def boxes_within(boxes: Tensor, side: int) -> Tensor:
    """Clipped, without those of which under a fifth is left."""
    clipped = clip_boxes_to_image(boxes[:, :4], (side, side))
    return torch.cat([clipped, boxes[:, 4:]], 1)[box_area(clipped) >= box_area(boxes[:, :4]) / 5]


def _move(item: Item, matrix: list, shift: tuple = (0, 0), fill: str = "edge") -> Item:
    """Send each point p, measured from the centre, to ``matrix @ p + shift``."""
    side = item.image.shape[-1]
    linear, offset = torch.tensor(matrix).float(), torch.tensor(shift).float()
    back = torch.cat([linear.inverse(), -linear.inverse() @ offset[:, None] * 2 / side], 1)
    grid = affine_grid(back[None], [1, 1, side, side], align_corners=False)

    def sample(planes: Tensor, mode: str, padding: str) -> Tensor:
        return grid_sample(planes[None], grid, mode, padding, align_corners=False)[0]

    def send(points: Tensor) -> Tensor:
        return (points - side / 2) @ linear.T + offset + side / 2

    moved = {"image": sample(item.image, "bilinear", {"edge": "border", "zero": "zeros"}[fill])}
    if item.mask is not None:
        moved["mask"] = (sample(item.mask[None] - 255.0, "nearest", "zeros")[0] + IGNORED).byte()
    if item.boxes is not None:
        corners = send(item.boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]])
        boxes = torch.cat([corners.amin(1), corners.amax(1), item.boxes[:, 4:]], 1)
        moved["boxes"] = boxes_within(boxes, side)
    if item.keypoints is not None:
        points = item.keypoints[item.flip_idx] if linear.det() < 0 else item.keypoints
        places = send(points[:, :2])
        inside = ((places >= 0) & (places <= side)).all(1, keepdim=True)
        moved["keypoints"] = torch.cat([places, points[:, 2:] * inside], 1)
    return replace(item, **moved)


def _flip(item: Item, *, across: int, down: int, relabel: str = "") -> Item:
    if random.random() < 0.5:
        return item
    if relabel == "negate":
        item = replace(item, y=-item.y)
    elif relabel:
        pairs = [tuple(map(int, pair.split("/"))) for pair in relabel.split(",")]
        other = dict(pairs) | {right: left for left, right in pairs}
        item = replace(item, y=torch.tensor(other.get(int(item.y), int(item.y))))
    return _move(item, [[across, 0], [0, down]])


def _turn(item: Item, degrees: float, fill: str = "edge") -> Item:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return _move(item, [[cos, sin], [-sin, cos]], fill=fill)


def _rotate(item: Item, degrees: float = 30, fill: str = "edge") -> Item:
    return _turn(item, random.uniform(-degrees, degrees), fill)


def _crop(item: Item, reach: float = 4, fill: str = "edge") -> Item:
    pixels = round(reach * item.image.shape[-1] if reach < 1 else reach)
    shift = random.randint(-pixels, pixels), random.randint(-pixels, pixels)
    return _move(item, [[1, 0], [0, 1]], shift, fill)


def _resized_crop(item: Item, least: float = 0.35) -> Item:
    side = item.image.shape[-1]
    top, left, height, width = v2.RandomResizedCrop.get_params(
        item.image, (least, 1), (0.75, 4 / 3)
    )
    across, down = side / width, side / height
    shift = across * ((side - width) / 2 - left), down * ((side - height) / 2 - top)
    return _move(item, [[across, 0], [0, down]], shift)


def _scale(item: Item, reach: float = 0.2, fill: str = "edge") -> Item:
    zoom = _factor(reach)
    return _move(item, [[zoom, 0], [0, zoom]], fill=fill)


def _shear(item: Item, degrees: float = 10, fill: str = "edge") -> Item:
    slope = math.tan(math.radians(random.uniform(-degrees, degrees)))
    return _move(item, [[1, slope], [0, 1]], fill=fill)


def _factor(reach: float) -> float:
    return random.uniform(1 - reach, 1 + reach)


def _jitter(image: Tensor, reach: float = 0.25, only: str | None = None) -> Tensor:
    for quality in [only] if only else ["brightness", "contrast", "saturation"]:
        image = getattr(functional, f"adjust_{quality}")(image, _factor(reach))
    return image


def _cutout(image: Tensor, area: float = 0.05) -> Tensor:
    side = round(image.shape[-1] * math.sqrt(area))
    top, left = (random.randint(0, length - side) for length in image.shape[1:])
    return functional.erase(image, top, left, side, side, torch.tensor(0.5))


def _blur(image: Tensor, most: float = 1, unit: str = "pixel") -> Tensor:
    sigma = random.uniform(1e-3, most * {"pixel": 1, "side": image.shape[-1]}[unit])
    width = 2 * math.ceil(3 * sigma) + 1
    across = functional.gaussian_blur(image, [width, 1], [sigma, sigma])
    return functional.gaussian_blur(across, [1, width], [sigma, sigma])


def _stock(recipe: v2.Transform, item: Item) -> Item:
    if item.y is None:
        raise ValueError("torchvision's recipes do not move masks, boxes or keypoints")
    return replace(item, image=recipe((item.image * 255).round().byte()) / 255)


def _on_values(change: Callable[..., Tensor]) -> Callable[..., Item]:
    return lambda item, *args, **options: replace(item, image=change(item.image, *args, **options))


_BILINEAR = {"interpolation": v2.InterpolationMode.BILINEAR}
_VALUE_STEPS = {
    "jitter": _jitter,
    "cutout": _cutout,
    "blur": _blur,
    "hue": lambda image, reach=0.1: functional.adjust_hue(image, random.uniform(-reach, reach)),
    "grey": lambda image: functional.rgb_to_grayscale(image, 3),
    "gamma": lambda image, reach=0.3: image.clamp(0, 1) ** _factor(reach),
    "noise": lambda image, sigma=0.05: functional.gaussian_noise(image, sigma=sigma),
    "invert": lambda image: 1 - image if random.random() < 0.5 else image,
    "channels": lambda image: image[torch.randperm(3)],
}
_STEPS = {
    "none": lambda item: item,
    "hflip": partial(_flip, across=-1, down=1),
    "vflip": partial(_flip, across=1, down=-1),
    "rot180": partial(_flip, across=-1, down=-1),
    "rot90": lambda item: _turn(item, 90 * random.randrange(4)),
    "d4": lambda item: _STEPS["rot90"](_STEPS["hflip"](item)),
    "rotate": _rotate,
    "crop": _crop,
    "resized-crop": _resized_crop,
    "scale": _scale,
    "shear": _shear,
    "trivialaugment": lambda item: _stock(v2.TrivialAugmentWide(**_BILINEAR), item),
    "randaugment": lambda item, level=9: _stock(v2.RandAugment(2, int(level), **_BILINEAR), item),
    **{name: _on_values(change) for name, change in _VALUE_STEPS.items()},
}
