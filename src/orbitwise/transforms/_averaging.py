"""The Reynolds operator of Lyle, Kwiatkowska and Gal (2019): Rf(x) = mean over g of f(gx)."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from orbitwise._core.errors import Error, one_of, suggest, whole_number
from orbitwise._core.form import Form, Shape
from orbitwise._core.modules import are_probabilities, in_mode, log_probabilities, output_tensor
from orbitwise._core.orbit import Orbit
from orbitwise._core.targets.motion import InverseWarp
from orbitwise._core.transformation import Transformation, inverse_warp, refuse_relabelling
from orbitwise.transforms._families.base import KeepsPlaces
from orbitwise.transforms._grammar import Spec, parse
from orbitwise.transforms._products import always, leaves

SPACES = ("probabilities", "logits", "outputs")
DRAWN_VIEWS = 8

_LISTED_VIEWS = 48
_CPU_VALUES, _GPU_VALUES, _FEWEST_ITEMS = 2**18, 2**21, 16  # per call of the model

View = Callable[[Tensor], Tensor]


def average(
    model: Callable[[Tensor], Any],
    transform: Spec,
    *,
    over: Literal["probabilities", "logits", "outputs"] = "probabilities",
    layer: str | None = None,
    views: int | None = None,
    seed: int = 0,
    equivariant: bool = False,
) -> AveragedModel:
    """The model averaged over the transformation: an ``nn.Module`` that shares its parameters.

    It starts in evaluation mode, and has a mode of its own: the model's is never changed.

    Args:
        over: ``probabilities`` answers as the model does: log-probabilities, which serve as
            logits, or probabilities if the model ends in a softmax. ``logits`` averages those,
            taking the logarithm first if need be. ``outputs`` averages whatever comes out.
        layer: The name of a submodule whose features are averaged instead.
        views: The most views. By default, groups are whole and endless families get 8.
        seed: Picks the views where they are drawn. Every item gets the same ones.
        equivariant: For a model that returns a map, such as a segmenter: each view's map is moved
            back first, and each place is averaged over the views that show it.

    >>> absolute = average(nn.ReLU(), "negate", over="outputs")
    >>> absolute(torch.tensor([[[-4.0, 2.0]]])), absolute.exact
    (tensor([[[2., 1.]]]), True)
    """
    if not callable(model):
        raise Error(f"average() takes a model first, not {model!r}. Write average(model, 'd4').")
    if layer is not None:
        names = [name for name, _ in model.named_modules()] if isinstance(model, nn.Module) else []
        if layer not in names:
            raise Error(f"The model has no layer {layer!r}. {suggest(str(layer), names[1:])}")
    most = None if views is None else whole_number("views", views, least=1)
    plans = _ViewPlans(parse(transform), most, whole_number("seed", seed, least=0))
    refuse_relabelling(plans.transformation, "averaging")
    if equivariant and (layer is not None or plans.transformation._takes_views):
        raise Error("equivariant=True takes neither layer= nor pre-rendered views. Drop those.")
    return AveragedModel(model, plans, one_of("space", over, SPACES), layer, equivariant)


class _ViewPlans:
    """The views for each shape of input, as functions that hold plain numbers only."""

    def __init__(self, transformation: Transformation, most: int | None, seed: int) -> None:
        self.transformation, self.most, self.seed = transformation, most, seed
        self.known: dict[Shape, tuple[Transformation, list[list[float]], bool]] = {}
        self._warps: dict[tuple[Shape, Shape], list[InverseWarp]] = {}

    def views(self, shape: Shape) -> list[View]:
        if shape not in self.known:
            # Tracing is local to a thread, and would turn the parameter tables into symbols.
            with ThreadPoolExecutor(1) as untraced:
                self.known[shape] = untraced.submit(self._plan, shape).result()
        family, rows, _ = self.known[shape]
        first: View = (lambda x: x[:, 0]) if family._takes_views else (lambda x: x)
        return [first, *(_view(family, row) for row in rows)]

    def moved_back(self, maps: Tensor, shape: Shape) -> tuple[Tensor, Tensor]:
        """Of views×N×…; and, to broadcast over those, 1 where a view shows the place and else 0."""
        axes = max(1, len(shape) - 1)
        if maps.ndim - 2 not in (axes, axes + 1):
            raise Error(
                f"The model returns shape {tuple(maps.shape[2:])} for each item, which is no map. "
                "Leave out equivariant=True."
            )
        size = (1, *map(int, maps.shape[-axes:]))[-2:]
        if (shape, size) not in self._warps:
            with ThreadPoolExecutor(1) as untraced:
                self._warps[shape, size] = untraced.submit(self._plan_warps, shape, size).result()
        first, *others = maps.reshape(*maps.shape[:2], -1, *size).unbind()
        warps = self._warps[shape, size]
        back = torch.stack([first, *(warp(view) for warp, view in zip(warps, others, strict=True))])
        seen = torch.cat([torch.ones(1, *size, dtype=torch.bool), *(warp.seen for warp in warps)])
        spread = (len(seen), *[1] * (maps.ndim - 1 - axes), *maps.shape[-axes:])
        return back.view(maps.shape), seen.view(spread).to(maps)

    def _plan_warps(self, shape: Shape, size: Shape) -> list[InverseWarp]:
        family, rows, _ = self.known[shape]
        each = (torch.tensor([row], dtype=torch.float64) for row in rows)
        return [inverse_warp(family, params, shape, size) for params in each]

    def _plan(self, shape: Shape) -> tuple[Transformation, list[list[float]], bool]:
        family = self.transformation
        form = Form(shape[1:], shape[0]) if family._takes_views else Form(shape)
        if len(form.shape) not in (1, 2, 3):
            raise Error(f"Cannot average over items of shape {shape}. Pass a batch, as N×C×H×W.")
        most = self.most
        if most is None and family.is_group:
            orbit = Orbit.plan(family, form, most=None, drawn=DRAWN_VIEWS, seed=self.seed)
        else:
            orbit = Orbit.plan_small(
                family, form, most=most, listed=_LISTED_VIEWS, drawn=DRAWN_VIEWS, seed=self.seed
            )
        rows = [row[0].tolist() for row in orbit.parameters(np.zeros(1, np.uint64))]
        return orbit.transformation, rows, orbit.whole


def _view(family: Transformation, row: Sequence[float]) -> View:
    if family.kind == "signal":  # N×L is a batch of one-channel signals
        return lambda x: family._apply_row(x.reshape(x.shape[0], -1, x.shape[-1]), row).view_as(x)
    return lambda x: family._apply_row(x, row)


class AveragedModel(nn.Module):
    """What :func:`orbitwise.average` returns."""

    def __init__(
        self,
        model: Callable[[Tensor], Any],
        plans: _ViewPlans,
        over: str,
        layer: str | None,
        equivariant: bool = False,
    ) -> None:
        super().__init__()
        self.model, self.over, self.layer, self._plans = model, over, layer, plans
        self.training, self.equivariant = False, equivariant
        steps = map(always, leaves(plans.transformation))
        self._may_blur_maps = not (equivariant or all(isinstance(s, KeepsPlaces) for s in steps))
        parts = model.modules() if isinstance(model, nn.Module) else ()
        self._channels_last = any(isinstance(part, nn.Conv2d) for part in parts)

    @property
    def exact(self) -> bool:
        """Whether invariance is proven, up to rounding: only a whole group gives that."""
        plans = self._plans
        wholes = [whole for _, _, whole in plans.known.values()]
        if plans.most is not None and not wholes:  # the group's order may depend on the shape
            wholes = [getattr(plans.transformation, "order", math.inf) <= plans.most]
        return plans.transformation.is_group and all(wholes)

    def residual(self, x: Tensor, *, draws: int = 16) -> float:
        """The largest change measured when ``x`` is transformed: 0 for an invariant model.

        It is in probability if those are averaged, and else in the output's own units. An
        equivariant model's maps are moved back first.
        """
        family, shape = self._plans.transformation, tuple(x.shape[1:])
        others = _ViewPlans(family, draws + 1, self._plans.seed + 1)
        if family._takes_views:
            moved = (x.roll(step, 1) for step in range(1, min(draws + 1, x.shape[1])))
        else:
            moved = (view(x) for view in others.views(shape)[1:])

        def measure(batch: Tensor) -> Tensor:
            output: Tensor = self(batch)
            in_probability = self.over == "probabilities" and self.layer is None
            if not in_probability:
                return output
            output = output[:, None] if output.ndim == 1 or self._is_bare_map(x, output) else output
            return log_probabilities(output.movedim(1, -1)).exp().movedim(-1, 1)

        with torch.no_grad(), in_mode(self, training=False):
            still = measure(x)
            if self.equivariant:
                maps, seen = others.moved_back(torch.stack([still, *map(measure, moved)]), shape)
                return float(((maps - still) * seen).abs().max())
            return max((float((measure(view) - still).abs().max()) for view in moved), default=0.0)

    def train(self, mode: bool = True) -> AveragedModel:
        self.training = mode
        return self

    def extra_repr(self) -> str:
        what = self.over if self.layer is None else f"the features of {self.layer!r}"
        kind = "equivariant" if self.equivariant else "invariant"
        claim = f"exactly {kind}" if self.exact else "approximate: see residual(x)"
        return f"{what} averaged over {self._plans.transformation.spec}, {claim}"

    def forward(self, x: Tensor) -> Tensor:
        views = self._plans.views(tuple(map(int, x.shape[1:])))
        with in_mode(self.model, training=self.training), self._pooling_features(len(views)):
            # Batch statistics must see whole orbits, and a trace must not depend on the batch size.
            if self.training or torch.compiler.is_compiling():
                together = self.training or self.layer is not None
                return self._combine(x, self._outputs(x, views, len(views) if together else 1))
            values = _GPU_VALUES if x.is_cuda else _CPU_VALUES
            room = max(_FEWEST_ITEMS, values // math.prod(views[0](x[:1]).shape[1:]))
            if self.layer is None:
                parts = x.tensor_split(max(1, -(-len(x) // room)))
                at_once = max(1, room // max(1, len(parts[0])))
            else:
                parts, at_once = x.split(max(1, room // len(views))), len(views)
            outputs = (self._outputs(part, views, at_once) for part in parts)
            if self.equivariant:  # all the views' maps at once may not fit in memory
                return torch.cat([self._combine(x, maps) for maps in outputs])
            return self._mean(torch.cat(list(outputs), dim=1))

    def _combine(self, x: Tensor, outputs: Tensor) -> Tensor:
        if not self.equivariant:
            return self._mean(outputs)
        is_bare = self._is_bare_map(x, outputs[0])
        shape = tuple(map(int, x.shape[1:]))
        maps, seen = self._plans.moved_back(outputs[:, :, None] if is_bare else outputs, shape)
        mean = self._mean(maps, seen / seen.mean(0))
        return mean[:, 0] if is_bare else mean

    def _is_bare_map(self, x: Tensor, output: Tensor) -> bool:
        """One logit for each place, with no axis of classes."""
        return self.equivariant and output.ndim == x.ndim - 1 > 2

    def _outputs(self, x: Tensor, views: Sequence[View], at_once: int) -> Tensor:
        """views×N×…"""
        outputs = []
        for start in range(0, len(views), at_once):
            chosen = views[start : start + at_once]
            output = output_tensor(self._call(torch.cat([view(x) for view in chosen])))
            outputs.append(output.unflatten(0, (len(chosen), x.shape[0])))
        if self._may_blur_maps and not torch.compiler.is_compiling():
            self._warn_of_maps(x, outputs[0][0])
        return torch.cat(outputs)

    def _warn_of_maps(self, x: Tensor, output: Tensor) -> None:
        axes = x.ndim - 2 - self._plans.transformation._takes_views  # 2 for images, 1 for signals
        if axes > 0 and output.ndim >= 3 and min(output.shape[-axes:]) > 1:
            self._may_blur_maps = False
            warnings.warn(
                f"The model returns a map of shape {tuple(output.shape[1:])} for each item, and "
                f"average() does not move maps back after {self._plans.transformation.spec}. "
                "The mean mixes different places. For segmentation, pass equivariant=True.",
                stacklevel=2,
            )

    def _call(self, batch: Tensor) -> Any:
        """Convolutions on the CPU are much quicker channels-last, which not every model accepts."""
        is_plain = not (self.training or torch.compiler.is_compiling() or batch.is_cuda)
        if self._channels_last and is_plain and batch.ndim == 4:
            try:
                return self.model(batch.contiguous(memory_format=torch.channels_last))
            except RuntimeError:  # such as .view() on the features; a real fault comes again below
                self._channels_last = False
        return self.model(batch.contiguous())

    def _mean(self, outputs: Tensor, weights: Tensor | None = None) -> Tensor:
        """Over the views. The mean of their ``weights`` is 1."""
        if self.over == "outputs" or self.layer is not None:
            return (outputs if weights is None else outputs * weights).mean(0).contiguous()
        scores = outputs[..., None] if outputs.ndim == 2 else outputs.movedim(2, -1)
        given, logs = are_probabilities(scores), log_probabilities(scores)
        weights = scores.new_ones(()) if weights is None else weights.movedim(2, -1)
        if self.over == "logits":
            logits = scores if scores.shape[-1] == 1 else torch.where(given, logs, scores)
            mean = (logits * weights).mean(0)
        else:
            mean = (logs + weights.log()).logsumexp(0) - math.log(outputs.shape[0])
            if scores.shape[-1] == 1:
                mean = mean[..., 1:] - mean[..., :1]
            mean = torch.where(given, mean.exp(), mean)
        return mean[..., 0] if outputs.ndim == 2 else mean.movedim(-1, 1)

    @contextmanager
    def _pooling_features(self, views: int) -> Iterator[None]:
        """Give every view its orbit's mean features. A path around the layer is averaged later."""
        if self.layer is None:
            yield
            return

        def pool(module: nn.Module, inputs: Any, features: Any) -> Tensor:
            if not isinstance(features, Tensor):
                raise Error(f"The layer {self.layer!r} does not return a tensor. Name another.")
            return torch.cat([features.unflatten(0, (views, -1)).mean(0)] * views)

        assert isinstance(self.model, nn.Module)
        with self.model.get_submodule(self.layer).register_forward_hook(pool):
            yield
