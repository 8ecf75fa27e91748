"""Where bfloat16 pays."""

from __future__ import annotations

import torch


def has_fast_bfloat16(device: torch.device) -> bool:
    """Judged by the hardware and not by a timing, so that a run can be repeated."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    checks = ("_is_avx512_bf16_supported", "_is_amx_tile_supported")
    native = any(getattr(torch.cpu, check, bool)() for check in checks)
    return native and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
