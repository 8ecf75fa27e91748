"""Features from a pretrained network, for people who fine-tune."""

from __future__ import annotations

import copy
import os
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.modules.batchnorm import _BatchNorm

from orbitwise._core.dataset import Dataset, first_views, keys_of
from orbitwise._core.device import has_fast_bfloat16
from orbitwise._core.errors import Error
from orbitwise._core.form import to_float
from orbitwise._core.modules import output_tensor
from orbitwise._core.orbit import Orbit
from orbitwise._core.targets.objectives import Places
from orbitwise._models.backbones import Backbone, load_backbone
from orbitwise._rank.proxy.features import around
from orbitwise._rank.settings import SETTINGS
from orbitwise.transforms._families.symmetries import Dihedral

_LEAST_SIDE = 56  # below it, the last feature map is a single cell
_TRIAL_ITEMS = 16
_MOST_ROUNDING = 0.01  # of the features' variance


def open_features(source: Any, device: torch.device) -> Any:
    """A named backbone is loaded; the user's own callable stays as it is."""
    if isinstance(source, str | os.PathLike):
        return load_backbone(os.fspath(source)).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if not callable(source):
        raise Error(f"features must be a model's name, a folder or a module; not {source!r}.")
    return source


class NetworkFeatures:
    """A backbone's last three stages, coarsely pooled; or all that another callable returns."""

    def __init__(self, network: Any, data: Dataset, device: torch.device) -> None:
        form = data.form
        is_photo = form.kind == "image" and form.shape[0] in (1, 3) and form.unit_range
        if isinstance(network, Backbone) and not is_photo:
            raise Error("--features needs grey or colour images, not standardised. Drop the flag.")
        own = next(network.parameters(), None) if isinstance(network, nn.Module) else None
        self.home = torch.device("cpu") if own is None else own.device
        self.network = copy.deepcopy(network).eval() if isinstance(network, nn.Module) else network
        self.data, self.device, self.bfloat16 = data, device, False
        if isinstance(network, Backbone) and has_fast_bfloat16(self.home):
            self.bfloat16 = self._agrees_in_bfloat16(first_views(data)[:_TRIAL_ITEMS])
        self._adapt(first_views(data)[: SETTINGS.normalising_items])
        # Each stage gets the same weight in the kernel.
        stages = self._stages(first_views(data)[: SETTINGS.normalising_items])
        self.scales = [(stage.var(0, correction=0).sum() + 1e-20).rsqrt() for stage in stages]

    def __call__(self, x: Tensor, places: Places | None = None) -> Tensor:
        if places is not None and not isinstance(self.network, Backbone):
            raise Error("Masks and boxes need feature maps. Give features= a backbone's name.")
        stages = zip(self._stages(x, places), self.scales, strict=True)
        return torch.cat([stage * scale for stage, scale in stages], dim=1)

    def after(self, orbit: Orbit) -> NetworkFeatures:
        """With batch normalisation's statistics taken from the views, as fine-tuning leaves them.

        Clean test items then pass through statistics that may not suit them at all.
        """
        if not _normalisers(self.network) or isinstance(orbit.transformation, Dihedral):
            return self  # flips and quarter turns hardly move the statistics
        few = slice(SETTINGS.normalising_items)
        views = list(orbit.views(self.data.x[few], keys_of(self.data)[few], torch.float32))
        met = [to_float(view) for view in views[not orbit.whole :]]
        adapted = copy.copy(self)
        adapted._adapt(torch.stack([met[i % len(met)][i] for i in range(len(met[0]))]))
        return adapted

    def _adapt(self, x: Tensor) -> None:
        if not _normalisers(self.network):
            return
        shared = {id(parameter): parameter for parameter in self.network.parameters()}
        self.network = copy.deepcopy(self.network, shared)
        for layer in _normalisers(self.network):
            layer.reset_running_stats()
            layer.train().momentum = None
        for batch in x.tensor_split(max(1, len(x) // 24)):
            self._run(batch)
        self.network.eval()

    def _stages(self, x: Tensor, places: Places | None = None) -> list[Tensor]:
        """The network is in evaluation mode: it is our own copy."""
        found = self._run(x, places)
        count = len(x) if places is None else len(places.owners)
        if any(stage.shape[:1] != (count,) or not stage.isfinite().all() for stage in found):
            raise Error("The feature model must return finite features, a row for each item.")
        return [stage.reshape(count, -1).to(self.device, torch.float32) for stage in found]

    @torch.no_grad()
    def _run(self, x: Tensor, places: Places | None = None) -> list[Tensor]:
        batch = to_float(x.to(self.home)).to(torch.float32, copy=True)
        try:
            if not isinstance(self.network, Backbone):
                return [output_tensor(self.network(batch))]
            if (zoom := _LEAST_SIDE / min(batch.shape[-2:])) > 1:
                batch = functional.interpolate(batch, scale_factor=zoom, mode="bilinear")
            with torch.autocast(self.home.type, torch.bfloat16, enabled=self.bfloat16):
                maps = self.network.stages(batch.contiguous(memory_format=torch.channels_last))
        except RuntimeError as error:
            raise Error(
                f"The feature model fails on a batch of shape {tuple(x.shape)}: {error}. "
                "Check --size."
            ) from error
        if places is None:
            cells = [
                functional.adaptive_avg_pool2d(m.float(), SETTINGS.backbone_cells) for m in maps
            ]
        else:
            cells = [around(m.float(), places) for m in maps]
        return [each.abs().sqrt().copysign(each) for each in cells]  # tames outlying channels

    def _agrees_in_bfloat16(self, x: Tensor) -> bool:
        """Whether it moves the features far less than the items differ from each other."""
        exact = torch.cat(self._stages(x), 1)
        self.bfloat16 = True
        error = (torch.cat(self._stages(x), 1) - exact).square().mean()
        return bool(error <= _MOST_ROUNDING * exact.var(0, correction=0).mean())


def _normalisers(network: Any) -> list[_BatchNorm]:
    layers = network.modules() if isinstance(network, nn.Module) else ()
    return [m for m in layers if isinstance(m, _BatchNorm) and m.track_running_stats]
