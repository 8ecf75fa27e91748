"""What other platforms need, checked with stand-ins: none of this runs on CUDA or Windows."""

import threading

import numpy as np
import torch

from orbitwise._audit import ModelRunner
from orbitwise._core.executor import on_all_cores
from orbitwise._cover.radius_graph import RadiusGraph
from orbitwise._io import load

from support import random_images


def test_pairs_do_not_wrap_where_numpys_default_integer_has_32_bits(monkeypatch):
    arange, n = np.arange, 50_000
    monkeypatch.setattr(np, "arange", lambda count, dtype=np.int32: arange(count, dtype=dtype))
    i, j = np.int32([1, n - 2]), np.int32([n - 1, n - 1])
    rows, columns, _ = RadiusGraph.from_pairs(n, [(i, j, np.ones(2))]).pairs()
    assert (rows.tolist(), columns.tolist()) == (i.tolist(), j.tolist())


def test_cudas_linear_algebra_is_first_called_by_one_thread(monkeypatch):
    callers = []
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.Tensor, "cuda", lambda self: self)
    monkeypatch.setattr(torch.linalg, "inv", lambda _: callers.append(threading.current_thread()))
    list(on_all_cores(torch.linalg.inv, [None, None]))
    assert [caller is threading.current_thread() for caller in callers] == [True, False, False]


def test_an_evaluation_batch_on_cuda_fits_a_small_card():
    data = load(random_images(1, side=32))
    (batch,) = ModelRunner(torch.nn.Identity(), torch.device("cuda")).batches(data)
    first_feature_map = batch.stop * 64 * 32 * 32 * 4  # of resnet18, in bytes
    assert first_feature_map < 2**28
