"""Distances under every cyclic shift at once, by the FFT: L log L work per pair, not L²."""

import math

import torch
from torch import Tensor

from orbitwise._core.orbit import Orbit
from orbitwise._cover.orbits.panels import Panel
from orbitwise._cover.orbits.tiles import CANCELLED

LEAST_LENGTH = 96
"""Shorter signals are quicker by matrix products."""


def suits(orbit: Orbit) -> bool:
    is_cyclic = orbit.transformation._is_cyclic and orbit.is_isometric_group and orbit.whole
    return is_cyclic and orbit.form.shape[-1] >= LEAST_LENGTH


def tile_side(length: int) -> int:
    return max(1, math.isqrt(2**20 // length))


def least_squares(rows: Panel, columns: Panel, *, length: int) -> Tensor:
    """The panels hold the unshifted items only."""
    a, b = (panel.views.double().view(len(panel), -1, length) for panel in (rows, columns))
    level = a.mean((0, 2), keepdim=True)  # the same under every shift, and a cause of cancellation
    near_a, near_b = a - level, b - level
    spectra = torch.einsum("icf,jcf->ijf", torch.fft.rfft(near_a).conj(), torch.fft.rfft(near_b))
    overlaps = torch.fft.irfft(spectra, length)
    lengths = near_a.square().sum((1, 2))[:, None] + near_b.square().sum((1, 2))
    best = overlaps.amax(2)
    least = lengths - 2 * best

    near = least <= CANCELLED * lengths
    contenders = near[..., None] & (overlaps >= (best - 1e-12 * lengths)[..., None])
    least[near] = torch.inf
    positions = torch.arange(length, device=a.device)
    for found in contenders.nonzero().split(max(1, 2**21 // a[0].numel())):
        i, j, shift = found.T
        source = ((positions - shift[:, None]) % length)[:, None].expand(-1, a.shape[1], -1)
        exact = (a[i].gather(2, source) - b[j]).square().sum((1, 2))
        least.view(-1).scatter_reduce_(0, i * len(columns) + j, exact, "amin")
    return least
