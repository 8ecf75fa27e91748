"""Short codes of views, whose distances are proven lower bounds on the true ones.

For any matrix Q of norm at most 1, the map x ↦ (Qx, √(‖x‖² − ‖Qx‖²)) brings no two points farther
apart. Nor does a rotation, nor clipping. Rounding can, and by a measured amount that widens the
search. Q holds principal components, which only makes the bound tight, not valid.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from orbitwise._core.integer_product import (
    NARROW,
    Kernel,
    choose_kernel,
    choose_narrow_kernel,
    prefers_narrow,
)
from orbitwise._cover.orbits.panels import Panel

WIDTH = 60
"""Bytes per code. Four more join them in a product, which then fills a 64-byte line."""
COARSE = 8
"""Leading components that bounding boxes are kept for."""

_DEVIATIONS = 2.5  # beyond them codes are clipped; near pairs lie mostly in the middle
_ROWS_AT_ONCE = 4096


@dataclass(frozen=True)
class Sketch:
    codes: Tensor
    """items×views×WIDTH, int8."""
    norms: Tensor
    """items×views squared lengths of the codes."""
    coarse: Tensor
    """items×views×COARSE unrounded components, in code steps."""
    error: float
    """No code is farther than this from its unrounded self."""
    most: int
    """The largest size of a code's byte."""

    def first_view(self) -> Sketch:
        return Sketch(
            self.codes[:, :1], self.norms[:, :1], self.coarse[:, :1], self.error, self.most
        )


def kernel_for(most: int, device: torch.device) -> Kernel:
    return choose_narrow_kernel(device) if most <= NARROW else choose_kernel(device)


class Sketcher:
    def __init__(self, sample: Panel) -> None:
        rows = sample.views.flatten(0, 1).cpu()
        self.most = most = NARROW if prefers_narrow(sample.views.device) else 127
        generator = torch.Generator().manual_seed(0)
        centre = rows.double().mean(0)
        axes = _principal_axes(rows, centre, min(WIDTH - 1, *rows.shape), generator)
        if sample.is_bytes:  # whole numbers, so that the projection is exact too
            centre, axes = 2 * (centre / 2).floor(), (axes * (most / axes.abs().max())).round()
        self.gain = float(torch.linalg.eigvalsh(axes @ axes.T)[-1].sqrt()) * (1 + 1e-9)
        self.centre, self.centre_image = centre, axes @ centre
        self.probes = torch.cat((axes, centre[None] / 2)).to(rows.dtype)

        points = self._project(rows, sample.norms.flatten().cpu())[0]
        self.middle = points.mean(0)
        # Mixing spreads the few large components over all bytes, which makes the steps finer.
        noise = torch.randn(WIDTH, WIDTH, dtype=torch.float64, generator=generator)
        self.mixing = torch.linalg.qr(noise).Q[: points.shape[1]]
        spread = float((points - self.middle).square().sum(1).mean().div(WIDTH).sqrt())
        self.step = _DEVIATIONS * spread / most or 1.0
        """The length, in stored steps, of one code step."""

    def __call__(self, panel: Panel) -> Sketch:
        rows, norms = panel.views.flatten(0, 1), panel.norms.flatten()
        middle, mixing = self.middle.to(rows.device), self.mixing.to(rows.device)
        codes, lengths, coarse, error = [], [], [], 0.0
        for part in zip(rows.split(_ROWS_AT_ONCE), norms.split(_ROWS_AT_ONCE), strict=True):
            points, doubt = self._project(*part)
            points = points.sub_(middle).div_(self.step)
            mixed = (points @ mixing).clamp_(-self.most, self.most)
            rounded = mixed.round()
            error = max(error, float(mixed.sub_(rounded).norm(dim=1).max()) + doubt / self.step)
            codes.append(rounded.to(torch.int8))
            lengths.append(rounded.square_().sum(1).int())
            coarse.append(points[:, :COARSE])
        joined = (
            torch.cat(part).unflatten(0, panel.norms.shape) for part in (codes, lengths, coarse)
        )
        return Sketch(*joined, error=error + 1e-6, most=self.most)  # type: ignore[misc]

    def _project(self, rows: Tensor, norms: Tensor) -> tuple[Tensor, float]:
        """Components and the residual's length; and a bound on float64's error in them."""
        probes, centre = self.probes.to(rows.device), self.centre.to(rows.device)
        if rows.dtype == torch.int8:
            products = kernel_for(self.most, rows.device)(rows, probes).double()
            squares = norms - 4 * products[:, -1] + centre.square().sum()
            components = (products[:, :-1] - self.centre_image.to(rows.device)) / self.gain
        else:
            centred = rows - centre
            squares, components = centred.square().sum(1), centred @ probes[:-1].T / self.gain
        residuals = (squares - components.square().sum(1)).clamp_(min=0).sqrt_()
        # The square root turns a relative error of 1e-10, far above float64's, into 1e-5.
        return torch.cat((components, residuals[:, None]), dim=1), 1e-5 * float(
            squares.max().sqrt()
        )


def _principal_axes(rows: Tensor, centre: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Orthonormal rows, by randomised subspace iteration (Halko, Martinsson and Tropp 2011)."""
    centred = rows.float() - centre.float() if rows.dtype == torch.int8 else rows - centre
    centred = (centred / centred.abs().max().clamp(min=1e-30)).float()
    with torch.autocast("cpu", enabled=False):
        span = torch.randn(len(rows), min(count + 13, *rows.shape), generator=generator)
        span = torch.linalg.qr(centred @ (centred.T @ span)).Q
        basis = torch.linalg.qr(centred.T @ span).Q
        images = (centred @ basis).double()
    _, turns = torch.linalg.eigh(images.T @ images)
    return (basis.double() @ turns.flip(1)[:, :count]).T.contiguous()


def neighbourly_order(points: np.ndarray, leaf: int) -> np.ndarray:
    """An order in which runs of items are close: halve along the widest axis, again and again."""
    order = np.arange(len(points))
    runs = [order]
    while runs:
        run = runs.pop()
        if len(run) > leaf:
            own = points[run]
            run[:] = run[own[:, own.var(0).argmax()].argsort(kind="stable")]
            half = leaf * -(-len(run) // (2 * leaf))  # whole leaves, so that groups never straddle
            runs += [run[:half], run[half:]]
    return order
