"""Running exported code in the real libraries."""

import importlib.metadata
import os
import random

import numpy as np
import pytest
import torch

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ["ALBUMENTATIONS_NO_TELEMETRY"] = "1"

OPTIONAL = ("albumentationsx",)


class Library:
    def __init__(self, name):
        self.name = name

    def load(self, code):
        namespace = {"__name__": "exported"}
        exec(compile(code, "exported.py", "exec"), namespace)
        return namespace["transform"]

    def run(self, code, images, seed=0):
        """The module's transform on N×C×H×W, seeded."""
        transform = self.load(code)
        torch.manual_seed(seed)
        if not self.name.startswith("albumentations"):
            return transform(images)
        transform.set_random_state(np.random.default_rng(seed), random.Random(seed))
        random.seed(seed)
        arrays = images.permute(0, 2, 3, 1).contiguous().numpy()
        results = np.stack([transform(image=array)["image"] for array in arrays])
        return torch.from_numpy(results).permute(0, 3, 1, 2)


@pytest.fixture(params=["torchvision", "kornia", "albumentations", *OPTIONAL])
def library(request):
    # By distribution, since two of them share an import name.
    try:
        importlib.metadata.version(request.param)
    except importlib.metadata.PackageNotFoundError:
        command = "scripts/test-exports" if request.param in OPTIONAL else "scripts/test"
        if request.param in os.environ.get("ORBITWISE_EXPORT_TARGETS", "").split():
            raise
        pytest.skip(f"{request.param} is not installed here; {command} checks it")
    return Library(request.param)
