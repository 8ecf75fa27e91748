"""Random numbers as a pure function of (seed, item, view).

No generator state is carried along, so results depend on neither row order, tile size nor worker
count, and asking for more views only extends an orbit. Code that knows only torch's global
generator runs within :func:`seeded`.
"""

import hashlib
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

Keys = NDArray[np.uint64]


_BYTES_AT_ONCE = 2**20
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


def hash_keys(blobs: Iterable[Any]) -> Keys:
    """A 64-bit key for each bytes-like object."""
    digests = b"".join(hashlib.sha256(blob).digest()[:8] for blob in blobs)
    return np.frombuffer(digests, dtype="<u8").astype(np.uint64)


def content_keys(items: NDArray[Any]) -> Keys:
    """A key for each item along the first axis, from its values alone."""
    step = max(1, _BYTES_AT_ONCE // max(1, items[:1].nbytes))
    parts = (np.ascontiguousarray(items[at : at + step]) for at in range(0, len(items), step))
    return hash_keys(item for part in parts for item in part.reshape(len(part), -1).view(np.uint8))


def uniforms(keys: Keys, seed: int, stream: int, count: int) -> NDArray[np.float64]:
    """``count`` numbers in [0, 1) for each key. Streams are independent of each other."""
    salt = _mix(_mix(np.array([seed % 2**64], np.uint64)) ^ np.uint64(stream % 2**64))
    counters = _mix(np.arange(count, dtype=np.uint64))
    bits = _mix(_mix(keys ^ salt)[:, None] ^ counters)
    return (bits >> np.uint64(11)).astype(np.float64) * 2.0**-53


def _mix(z: Keys) -> Keys:
    """One step of SplitMix64 (Steele, Lea and Flood 2014)."""
    z = z + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
