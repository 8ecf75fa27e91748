"""KFAC: the Gauss-Newton matrix as one Kronecker product per layer (Martens and Grosse 2015).

A convolution's places count as further items. A dense layer's views are pooled first, which is
exact for an averaged linear model (Eschenhagen et al. 2023). Other weights form one exact block.
"""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from orbitwise._core.progress import progress
from orbitwise._evidence.curvature.dense import dense_bytes, eigenvalues, gauss_newton_spectrum
from orbitwise._evidence.curvature.problem import Problem
from orbitwise._evidence.curvature.spectrum import Spectrum

Layer = nn.Linear | nn.Conv1d | nn.Conv2d


def kronecker_bytes(problem: Problem) -> int:
    layers, others = _split(problem)
    factors = sum((layer.weight[0].numel() + 1) ** 2 + len(layer.weight) ** 2 for layer in layers)
    rest = sum(problem.weights[name].numel() for name in others)
    return 16 * factors + 24 * problem.size + (dense_bytes(problem, rest) if rest else 0)


def kronecker_spectrum(problem: Problem) -> Spectrum:
    layers, others = _split(problem)
    blocks = [_Block(layer, problem.views.shape[1]) for layer in layers]
    hooks = [block.layer.register_forward_hook(block.record) for block in blocks]
    try:
        with progress("Curvature", len(problem.views)) as advance:
            for views, _ in problem.batches():
                _add_batch(problem, blocks, views)
                advance(len(views))
    finally:
        for hook in hooks:
            hook.remove()
    values = [block.eigenvalues() for block in blocks if block.rows]
    # Attention, for one, uses a layer's weights without calling it.
    unseen = {id(w) for block in blocks if not block.rows for w in block.layer.parameters()}
    others += [name for name, weight in problem.weights.items() if id(weight) in unseen]
    values += [gauss_newton_spectrum(problem, others).values] if others else []
    return Spectrum(np.concatenate(values))


def _split(problem: Problem) -> tuple[list[Layer], list[str]]:
    """The layers that factor, and the names of all other weights."""
    modules = list(problem.model.modules())
    owners = Counter(id(w) for module in modules for w in module.parameters(recurse=False))
    layers = [
        module
        for module in modules
        if isinstance(module, Layer)
        and _is_plain(module)
        and all(w.requires_grad and owners[id(w)] == 1 for w in module.parameters())
    ]
    taken = {id(weight) for layer in layers for weight in layer.parameters()}
    return layers, [name for name, weight in problem.weights.items() if id(weight) not in taken]


def _is_plain(layer: Layer) -> bool:
    if isinstance(layer, nn.Linear):
        return type(layer) is nn.Linear
    simple = layer.groups == 1 and layer.padding_mode == "zeros"
    return type(layer) in (nn.Conv1d, nn.Conv2d) and simple


@dataclass(eq=False)
class _Block:
    layer: Layer
    views: int
    calls: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    inputs: Any = 0
    slopes: Any = 0
    rows: int = 0

    def record(self, layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> Tensor:
        self.calls.append((inputs[0].detach(), output))
        return output.clone()  # an in-place activation may follow

    def add_input(self, x: Tensor, items: int) -> None:
        if not isinstance(self.layer, nn.Linear):
            x = _patches(self.layer, x)
        elif self._pools(x, items):
            x = x.unflatten(0, (items, -1)).mean(1)
        x = x.reshape(-1, x.shape[-1])
        x = (x if self.layer.bias is None else functional.pad(x, (0, 1), value=1)).double()
        self.inputs, self.rows = self.inputs + x.T @ x, self.rows + len(x)

    def add_slope(self, slope: Tensor, items: int) -> None:
        if not isinstance(self.layer, nn.Linear):
            slope = slope.movedim(1, -1)
        elif self._pools(slope, items):
            slope = slope.unflatten(0, (items, -1)).sum(1)
        slope = slope.reshape(-1, slope.shape[-1]).double()
        self.slopes = self.slopes + slope.T @ slope

    def eigenvalues(self) -> np.ndarray:
        left, right = eigenvalues(self.inputs / self.rows), eigenvalues(self.slopes)
        return np.outer(left.clip(0), right.clip(0)).ravel()

    def _pools(self, x: Tensor, items: int) -> bool:
        return len(x) == items * self.views


def _add_batch(problem: Problem, blocks: list[_Block], views: Tensor) -> None:
    outputs = problem.outputs(views)
    calls = [(block, *call) for block in blocks for call in block.calls if call[1].requires_grad]
    for block in blocks:
        block.calls.clear()
    for block, x, _ in calls:
        block.add_input(x, len(views))
    for column in range(outputs.shape[1] if calls else 0):
        root = problem.likelihood.root(outputs.detach(), column)
        ends = [end for _, _, end in calls]
        slopes = torch.autograd.grad(outputs, ends, root, retain_graph=True, allow_unused=True)
        for (block, _, end), slope in zip(calls, slopes, strict=True):
            block.add_slope(torch.zeros_like(end) if slope is None else slope, len(views))


def _patches(layer: nn.Conv1d | nn.Conv2d, x: Tensor) -> Tensor:
    """What each place of the convolution sees, along the last axis."""
    x = functional.pad(x, layer._reversed_padding_repeated_twice)
    side, dilation, stride = (
        (1, *v)[-2:] for v in (layer.kernel_size, layer.dilation, layer.stride)
    )
    planes = x if x.ndim == 4 else x[:, :, None]
    return functional.unfold(planes, side, dilation=dilation, stride=stride).transpose(1, 2)
