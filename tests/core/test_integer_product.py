import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from orbitwise._core import integer_product as products

from support import CPU


@pytest.mark.parametrize("depth", [1, 7, 1024, 1025, 33_026, 140_000])
@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 9), (20, 1), (18, 11)])
def test_products_are_exact_at_the_extremes(rows, columns, depth):
    generator = torch.Generator().manual_seed(0)
    a, b = (products._awkward_bytes(count, depth, generator) for count in (rows, columns))
    for kernel in {products.choose_kernel(CPU), products.FLOAT32}:
        assert torch.equal(kernel(a, b).double(), a.double() @ b.double().T)
    b = b.clamp(-products.NARROW - 1, products.NARROW)
    assert torch.equal(products.choose_narrow_kernel(CPU)(a, b).double(), a.double() @ b.double().T)


def test_an_operand_with_stride_zero():
    a = torch.arange(-32, 32, dtype=torch.int8).expand(20, 64)
    assert (products.choose_kernel(CPU)(a, a) == (a[0].long() ** 2).sum()).all()


def test_padding_meets_cudas_rules_and_changes_nothing(monkeypatch):
    def as_on_cuda(a, b):
        assert (len(a) > 16, a.shape[1] % 8, b.shape[1] % 8) == (True, 0, 0)
        return (a.double() @ b.double()).int()

    monkeypatch.setattr(torch, "_int_mm", as_on_cuda)
    assert products.is_exact(products.Kernel("padded", products._by_padded_int8), CPU)


def test_a_saturating_or_missing_kernel_is_never_chosen(monkeypatch):
    def saturating(a, b, out=None):
        product = (a.double() @ b.double()).clamp(-(2**23), 2**23).int()
        return product if out is None else out.copy_(product)

    monkeypatch.setattr(torch, "_int_mm", saturating)
    assert products.choose_kernel.__wrapped__(CPU) is products.FLOAT32
    monkeypatch.delattr(torch, "_int_mm")
    assert products.choose_kernel.__wrapped__(CPU) is products.FLOAT32


def test_a_wrong_narrow_kernel_is_never_chosen(monkeypatch):
    monkeypatch.setattr(products, "choose_kernel", lambda device: products.FLOAT32)
    wrong = products.Kernel("wrong", lambda a, b, out: out.zero_())
    monkeypatch.setattr(products, "NARROW_INT8", wrong)
    assert products.choose_narrow_kernel.__wrapped__(CPU) is products.FLOAT32


def test_autocast_does_not_round_the_fallback():
    with torch.autocast("cpu", dtype=torch.bfloat16):
        assert products.is_exact(products.FLOAT32, CPU)


def test_covers_stay_exact_when_the_real_kernel_is_forced_wrong():
    tests = Path(__file__).parents[1] / "cover" / "test_oracle.py"
    run = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", tests],
        env={**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout
