"""Seeding torch's global generator for code that knows no other, and putting it back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_LOCK = threading.RLock()  # the generator is shared by all threads


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    gpus = [device] if device is not None and device.type == "cuda" else []
    with _LOCK, torch.random.fork_rng(gpus):
        torch.default_generator.manual_seed(seed % 2**63)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed % 2**63)
        yield
