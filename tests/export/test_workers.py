"""Exported and wrapped pipelines in DataLoader workers."""

import multiprocessing

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import orbitwise as ow

SPEC = "hflip+crop:4+rotate:20"
IMAGE = torch.rand(3, 16, 16, generator=torch.Generator().manual_seed(0))
PIXELS = IMAGE.permute(1, 2, 0).contiguous().numpy()

forks = pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork")


def views(call):
    """Eight from two workers in each of two epochs."""
    torch.manual_seed(0)
    loader = DataLoader(
        range(8),
        num_workers=2,
        collate_fn=lambda _: np.asarray(call()).tobytes(),
        multiprocessing_context="fork",
    )
    return [view for _ in range(2) for view in loader]


@forks
def test_every_worker_and_epoch_gets_new_views(library):
    transform = library.load(ow.export(SPEC, to=library.name).code)
    if library.name.startswith("albumentations"):
        assert len(set(views(lambda: transform(image=PIXELS)["image"]))) == 16
    else:
        assert len(set(views(lambda: transform(IMAGE[None])))) == 16


@forks
def test_a_wrapped_pipeline_does_too():
    A = pytest.importorskip("albumentations")
    wrapped = ow.transforms.wrap(A.Compose([A.Rotate(p=1)], seed=1))
    assert len(set(views(lambda: wrapped(IMAGE)))) == 16


def test_a_seed_repeats_the_draws_and_keeps_the_steps_apart(library):
    if not library.name.startswith("albumentations"):
        pytest.skip("it draws from torch's generator")
    transform, runs = library.load(ow.export("hflip+vflip", to=library.name).code), []
    for _ in range(2):
        transform.set_random_seed(0)
        runs.append([transform(image=PIXELS)["image"].tobytes() for _ in range(40)])
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 4
