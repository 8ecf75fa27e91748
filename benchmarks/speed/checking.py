"""check of a ten-step pipeline beside the default rank, on the same 1000 images in one run."""

from __future__ import annotations

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import orbitwise as ow
from benchmarks.common import dataset, print_table, timed

MEAN, STD = (0.49, 0.48, 0.45), (0.25, 0.24, 0.26)


def with_torchvision() -> Any:
    from torchvision import transforms

    return transforms.Compose(
        [
            transforms.RandomCrop(32, padding=4),
            transforms.RandomHorizontalFlip(),
            transforms.RandomVerticalFlip(),
            transforms.RandomRotation(15),
            transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8),
            transforms.RandomGrayscale(0.2),
            transforms.RandomPerspective(0.2, 0.3),
            transforms.ToTensor(),
            transforms.Normalize(MEAN, STD),
            transforms.RandomErasing(0.25),
        ]
    )


def with_albumentations() -> Any:
    """Most of its steps have no spec that agrees, and are called."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A

    return A.Compose(
        [
            A.RandomResizedCrop((32, 32), (0.5, 1)),
            A.HorizontalFlip(),
            A.Affine(scale=(0.9, 1.1), rotate=(-15, 15)),
            A.OneOf([A.MotionBlur(3), A.GaussNoise((0.02, 0.06)), A.CLAHE()], p=0.3),
            A.RandomBrightnessContrast(),
            A.CoarseDropout(),
            A.Normalize(MEAN, STD),
            A.ToTensorV2(),
        ]
    )


def cost(work: Callable[[], object]) -> tuple[float, float]:
    """Seconds on the clock, and of the processor."""
    started = time.process_time()
    return timed(work)[1], time.process_time() - started


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", default="cifar10")
    path = dataset(parser.parse_args(arguments).data)
    pipelines = {"torchvision": with_torchvision(), "albumentations": with_albumentations()}
    ow.rank("demo", samples=50, transforms=["hflip"])  # so that no run pays for imports
    costs = {"rank": cost(lambda: ow.rank(path))}
    for name, pipeline in pipelines.items():
        costs[f"check, {name}"] = cost(partial(ow.check, path, pipeline=pipeline))
    clock, processor = costs["rank"]
    rows = [
        (name, f"{seconds:.0f}", f"{seconds / clock:.2f}", f"{used / processor:.2f}")
        for name, (seconds, used) in costs.items()
    ]
    print_table(("1000 images", "Seconds", "Of rank's time", "Of its processor time"), rows)
