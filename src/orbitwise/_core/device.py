"""Checking the ``device`` argument, and what the device is good at."""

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


def has_fast_bfloat16(device: torch.device) -> bool:
    """Judged by the hardware and not by a timing, so that a run can be repeated."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    checks = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    native = any(getattr(torch.cpu, check, bool)() for check in checks)
    return native and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
