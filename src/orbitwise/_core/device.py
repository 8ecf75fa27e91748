"""Checking the ``device`` argument."""

from __future__ import annotations

import torch

from orbitwise._core.errors import Error


def resolve_device(name: str | torch.device) -> torch.device:
    """``cpu``, ``cuda``, ``cuda:N``, or ``auto`` for CUDA where it is present."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise Error(f"Unknown device {str(name)!r}. Choose from: cpu, cuda, cuda:N, auto.")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise Error(
            f"Device {str(name)!r} is not available: torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} CUDA devices. Use --device cpu."
        )
    return device
