"""Small data and helpers that several test files use."""

import numpy as np
import torch

import orbitwise as ow

CPU = torch.device("cpu")


def random_images(count, side=6, channels=3, seed=0, top=256):
    """uint8, N×C×H×W."""
    return np.random.default_rng(seed).integers(0, top, (count, channels, side, side), np.uint8)


def bars(count=120, side=12, seed=0):
    """Noisy images of one bar, lying (class 0) or standing (class 1). A quarter turn swaps them."""
    rng = np.random.default_rng(seed)
    x, y = rng.integers(0, 120, (count, side, side), np.uint8), np.arange(count) % 2
    for image, label in zip(x, y, strict=True):
        at, start = rng.integers(1, side - 1), rng.integers(0, side - 5)
        (image.T if label else image)[at, start : start + 5] = 255
    return x, y


def box_of(image):
    """x1, y1, x2, y2 round the white pixels."""
    rows, columns = np.nonzero(image == 255)
    return [float(at) for at in (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)]


def sizes(result, transform):
    return [cover.size for cover in result[transform].covers]


class Offsets(ow.Transformation):
    """Adds one of a few numbers."""

    def __init__(self, *offsets):
        self.offsets = (0, *offsets)

    def grid(self, shape):
        return torch.tensor(self.offsets, dtype=torch.float64)[:, None]

    def apply(self, x, params):
        return x + params.to(x).reshape(-1, *[1] * (x.ndim - 1))


class Blank(ow.Transformation):
    """The identity, or x ↦ 0."""

    keeps_range = True

    def grid(self, shape):
        return torch.tensor([[1.0], [0.0]], dtype=torch.float64)

    def apply(self, x, params):
        return x * params.to(x).reshape(-1, *[1] * (x.ndim - 1))
