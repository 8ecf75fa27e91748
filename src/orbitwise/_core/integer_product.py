"""Exact products of byte matrices. The only file that touches torch's integer kernels.

Those are private, and on some CPUs they saturate silently or are very slow. So a kernel is
used only after it has passed a test with extreme values, and won a short race, in this process.
"""

import functools
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

INT32_DEPTH = 32_768
"""Up to this inner size, both a·b and |a|² − 2a·b fit int32."""

NARROW = 63
"""With one side from −NARROW − 1 to NARROW, a CPU without VNNI cannot overflow its 16-bit sums."""

_RACE_ROWS, _RACE_DEPTH, _SLOW_SECONDS = 384, 1024, 0.05
_FLOAT32_DEPTH = 1024  # 128² · 1024 = 2²⁴, below which float32 counts exactly
_NARROW_DEPTH = 2 * _FLOAT32_DEPTH


@dataclass(frozen=True)
class Kernel:
    name: str
    _multiply: Callable[[Tensor, Tensor, Tensor], object]

    def __call__(self, a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
        """``a @ b.T`` for int8 rows: int32 up to :data:`INT32_DEPTH` columns, int64 beyond.

        The int32 case can reuse ``out``, which then stays in cache.
        """
        if a.shape[1] <= INT32_DEPTH:
            out = a.new_empty(a.shape[0], b.shape[0], dtype=torch.int32) if out is None else out
            self._multiply(a, b, out)
            return out
        total = a.new_zeros(len(a), len(b), dtype=torch.int64)
        for left, right in zip(a.split(INT32_DEPTH, 1), b.split(INT32_DEPTH, 1), strict=True):
            total += self(left, right)
        return total


def _by_int8(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    # Single rows and columns have arbitrary strides, which the CPU kernel misreads.
    if a.is_cuda or min(*a.shape, b.shape[0]) < 2:
        return _by_padded_int8(a, b, out)
    return torch._int_mm(a.contiguous(), b.contiguous().T, out=out)


def _by_padded_int8(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    """CUDA wants more than 16 rows, and the other two sizes in multiples of 8."""
    depth = -a.shape[1] % 8
    left = functional.pad(a, (0, depth, 0, max(17 - len(a), 0))).contiguous()
    right = functional.pad(b, (0, depth, 0, -len(b) % 8)).contiguous()
    return out.copy_(torch._int_mm(left, right.T)[: len(a), : len(b)])


def narrow_layer(b: Tensor) -> Callable[[Tensor], Tensor]:
    """a ↦ ``a @ b.T`` for a narrow ``b``, by oneDNN's quantised layer with unit scales.

    The sums are exact, and are then rounded to float32.
    """
    weights = b.T.clone(memory_format=torch.contiguous_format).to_mkldnn()
    unscaled = torch.ones(1), torch.zeros(1, dtype=torch.int64)
    rest: tuple[object, ...] = (weights, *unscaled, None, 1.0, 0, torch.float32, "none", [], "")
    layer = torch.ops.onednn.qlinear_pointwise
    return lambda a: layer((a.view(torch.uint8) ^ 128).contiguous(), 1.0, 128, *rest)


def _by_narrow_int8(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    runs = zip(a.split(_NARROW_DEPTH, 1), b.split(_NARROW_DEPTH, 1), strict=True)
    first, *others = (narrow_layer(right)(left) for left, right in runs)
    return functools.reduce(Tensor.add_, map(Tensor.int, others), out.copy_(first))


def _by_float32(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    out.zero_()
    with torch.autocast(a.device.type, enabled=False):
        for left, right in zip(a.split(_FLOAT32_DEPTH, 1), b.split(_FLOAT32_DEPTH, 1), strict=True):
            out += (left.float() @ right.float().T).int()
    return out


def _by_float64(a: Tensor, b: Tensor, out: Tensor) -> Tensor:
    return out.copy_(a.double() @ b.double().T)


INT8 = Kernel("int8", _by_int8)
NARROW_INT8 = Kernel("narrow int8", _by_narrow_int8)
FLOAT32 = Kernel("float32", _by_float32)
FLOAT64 = Kernel("float64", _by_float64)


@functools.cache
def choose_kernel(device: torch.device) -> Kernel:
    """The fastest kernel that is exact here."""
    exact = [kernel for kernel in (INT8, FLOAT32) if is_exact(kernel, device)]
    return min(exact, key=lambda kernel: _seconds(kernel, device), default=FLOAT64)


@functools.cache
def choose_narrow_kernel(device: torch.device) -> Kernel:
    """The same where ``b`` is :data:`NARROW`, which spares a plain AVX2 CPU the floats."""
    general = choose_kernel(device)
    if general is INT8 or device.type != "cpu" or not is_exact(NARROW_INT8, device, NARROW):
        return general
    return min((general, NARROW_INT8), key=lambda kernel: _seconds(kernel, device))


def prefers_narrow(device: torch.device) -> bool:
    return choose_narrow_kernel(device) is NARROW_INT8


@functools.cache
def operations_per_second(device: torch.device, *, exact_bytes: bool) -> float:
    """A rough rate for products of bytes, or else of float64."""
    kernel = choose_kernel(device) if exact_bytes else FLOAT64
    return 2 * _RACE_ROWS**2 * _RACE_DEPTH / _seconds(kernel, device)


def is_exact(kernel: Kernel, device: torch.device, most: int = 127) -> bool:
    generator = torch.Generator().manual_seed(0)
    for rows, columns, depth in ((72, 40, 4200), (19, 5, 27), (1, 3, 64), (6, 6, 1)):
        a, b = (_awkward_bytes(count, depth, generator) for count in (rows, columns))
        b = b.clamp(-most - 1, most)
        try:
            product = kernel(a.to(device), b.to(device))
        except (AttributeError, RuntimeError):
            return False
        if not torch.equal(product.cpu(), FLOAT64(a, b)):
            return False
    return True


def _awkward_bytes(rows: int, depth: int, generator: torch.Generator) -> Tensor:
    """Random bytes, and rows of extremes that overflow any 16-bit partial sum."""
    values = torch.randint(-128, 128, (rows, depth), dtype=torch.int8, generator=generator)
    values[0::4], values[1::4] = 127, -128
    return values


def _seconds(kernel: Kernel, device: torch.device) -> float:
    a = torch.ones(_RACE_ROWS, _RACE_DEPTH, dtype=torch.int8, device=device)
    times: list[float] = []
    # The first run may compile code. After the second, a kernel that is slow has shown it.
    while len(times) < 2 or (len(times) < 5 and min(times) < _SLOW_SECONDS):
        started = time.perf_counter()
        kernel(a, a)[0, 0].item()  # reading a value waits for a GPU
        times.append(time.perf_counter() - started)
    return min(times)
