"""The training loop. An epoch depends only on the state before it, so a run can resume."""

import contextlib
import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from orbitwise._core.dataset import Dataset, first_views, targets_of
from orbitwise._core.device import has_fast_bfloat16
from orbitwise._core.errors import Error
from orbitwise._core.form import to_float
from orbitwise._core.modules import output_tensor
from orbitwise._core.randomness import seeded, uniforms
from orbitwise._core.targets import KINDS
from orbitwise._core.targets.classes import SquaredClassObjective
from orbitwise._core.targets.objectives import Objective
from orbitwise._core.transformation import Transformation, move, require_applicable
from orbitwise._models.architectures import Standardise, build_model, parse_model, with_last_layers
from orbitwise._models.backbones import Backbone, with_head
from orbitwise._models.files.own import under
from orbitwise._train.schedules import Schedule
from orbitwise.transforms._averaging import average

METHODS = ("augment", "regularise", "average")

_AUGMENTED_VALUES = 2**20  # several batches at once, since each call has a fixed cost


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """All that decides a run, but for the data and the device."""

    model: str | nn.Module
    backbone: Backbone | None = None
    """The pretrained network that ``model`` names, if it names one."""
    transformation: Transformation
    method: str = "augment"
    schedule: Schedule
    epochs: int
    weight: float = 1.0
    """λ, for the regulariser."""
    views: int | None = None
    """For averaging."""
    seed: int = 0

    @property
    def architecture(self) -> str:
        return self.model if isinstance(self.model, str) else type(self.model).__name__

    @property
    def is_built_in(self) -> bool:
        return isinstance(self.model, str) and self.backbone is None

    @property
    def squared(self) -> bool:
        return self.is_built_in and parse_model(self.architecture)[0] == "lyle"


def objective_for(data: Dataset) -> type[Objective]:
    return KINDS[data.task].objective


class Trainer:
    def __init__(self, recipe: Recipe, data: Dataset, device: torch.device) -> None:
        targets = targets_of(data)
        assert targets is not None
        self.recipe, self.data, self.targets, self.device = recipe, data, targets, device
        objective = SquaredClassObjective if recipe.squared and data.y is not None else None
        self.objective = (objective or objective_for(data))(targets.values, len(data.classes))
        self.family = require_applicable(recipe.transformation, data.form)
        self.network = _fresh_network(recipe, data, self.objective).to(device)
        # A user's module may hold operations that neither speed-up suits.
        is_named = isinstance(recipe.model, str)
        self.bfloat16 = is_named and data.form.kind == "image" and has_fast_bfloat16(device)
        if is_named:
            self.network.to(memory_format=torch.channels_last)  # type: ignore[call-overload, unused-ignore]
        self.predictor: nn.Module = self.network
        self.averaging = None
        if recipe.method == "average":
            self.averaging = {
                **self.objective.averaging,
                "views": recipe.views,
                "seed": recipe.seed,
            }
            self.predictor = average(self.network, self.family, **self.averaging)
        self.parameters = [p for p in self.network.parameters() if p.requires_grad]
        if not self.parameters:
            raise Error("The model has no parameters to train. Set requires_grad on some.")
        self.optimiser = recipe.schedule.optimise(self.parameters)
        self.epoch = 0

    def run_epoch(self) -> float:
        """Train for one epoch, and return its mean loss."""
        recipe = self.recipe
        steps = recipe.schedule.steps_per_epoch(len(self.data))
        total = torch.zeros((), device=self.device)
        # The built-in networks hold no dropout, and seeding for it shuts other threads out.
        dropout = seeded(recipe.seed * 1_000_003 + self.epoch, self.device)
        self.predictor.train()
        with contextlib.nullcontext() if recipe.is_built_in else dropout, torch.enable_grad():
            for step, batch in enumerate(self._batches(steps)):
                done = (self.epoch + step / steps) / recipe.epochs
                recipe.schedule.set_rates(self.optimiser, done)
                with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16):
                    loss = self.loss(*batch)
                self.optimiser.zero_grad()
                loss.backward()
                self.optimiser.step()
                total += loss.detach()
        self.predictor.eval()
        self.epoch += 1
        size = float(torch.nn.utils.get_total_norm([p.detach() for p in self.parameters]))
        if not math.isfinite((mean := float(total) / steps) + size):
            raise Error(f"Training diverged in epoch {self.epoch}. Lower --learning-rate.")
        return mean

    def loss(self, clean: Tensor, moved: Tensor, targets: Any, params: Tensor) -> Tensor:
        recipe = self.recipe
        penalty: Tensor | float = 0.0
        if recipe.method == "regularise":
            scores, others = self._scores(torch.cat((clean, moved))).chunk(2)
            follow = partial(move, self.family, params=params, shape=self.data.form.shape)
            penalty = recipe.weight * self.objective.mismatch(scores, others, follow)[0].mean()
        else:
            scores = self._scores(moved)
        return self.objective.loss(scores, targets, recipe.schedule.smoothing) + penalty

    def state(self) -> dict[str, Tensor]:
        state = {f"network.{name}": value for name, value in self.network.state_dict().items()}
        for number, moments in self.optimiser.state_dict()["state"].items():
            state |= {f"optimiser.{number}.{name}": value for name, value in moments.items()}
        return state

    def restore(self, state: dict[str, Tensor], epoch: int) -> None:
        self.network.load_state_dict(under("network.", state))
        saved = self.optimiser.state_dict()
        for number, parameter in enumerate(self.parameters):
            # Fused optimisers pair values up by address, so the strides must match.
            saved["state"][number] = {
                name: torch.empty_like(parameter).copy_(value) if name != "step" else value
                for name, value in under(f"optimiser.{number}.", state).items()
            }
        self.optimiser.load_state_dict(saved)
        self.epoch = epoch

    def _scores(self, x: Tensor) -> Tensor:
        return output_tensor(self.predictor(x))

    def _batches(self, steps: int) -> Iterator[tuple[Any, ...]]:
        """Clean items, the items as the method transforms them, the targets to fit, and draws."""
        data, family, method = self.data, self.family, self.recipe.method
        items = np.arange(len(data), dtype=np.uint64)
        draws = torch.from_numpy(uniforms(items, self.recipe.seed, self.epoch, 1 + family.randoms))
        batches = draws[:, 0].argsort().tensor_split(steps)
        at_once = max(1, _AUGMENTED_VALUES // (len(batches[0]) * data.x[0].numel()))
        for start in range(0, steps, at_once):
            sizes = [len(batch) for batch in batches[start : start + at_once]]
            rows = torch.cat(batches[start : start + at_once])
            stored = data.x[rows].to(self.device)
            clean = stored[:, 0] if data.has_views else stored
            moved = stored if family._takes_views else clean
            targets, params = self.targets.take(rows), draws[rows, :0]
            if method != "average":
                params = family.draw(draws[rows, 1:], data.form.shape)
                moved = family.apply(moved if family._takes_bytes else to_float(moved), params)
            if method == "augment":
                targets = move(family, targets, params, data.form.shape)
            if method == "regularise":
                clean = to_float(clean).float()
            parts = (clean, to_float(moved).float(), targets.values, params)
            for first, last in pairwise(accumulate(sizes, initial=0)):
                yield tuple(part[first:last] for part in parts)


def _fresh_network(recipe: Recipe, data: Dataset, objective: Objective) -> nn.Module:
    if not isinstance(recipe.model, str):
        return _checked_copy(recipe.model, data, objective)
    outputs = objective.outputs
    with seeded(recipe.seed):
        if recipe.backbone is None:
            network = build_model(recipe.model, data.form, outputs, data.task)
        else:
            network = with_head(copy.deepcopy(recipe.backbone), outputs)
            network = with_last_layers(network, outputs, data.task)
    if recipe.backbone is None:
        assert isinstance(network.standardise, Standardise)
        network.standardise.fit(first_views(data))
    objective.start(network)
    return network


def _checked_copy(model: nn.Module, data: Dataset, objective: Objective) -> nn.Module:
    network = copy.deepcopy(model).cpu().eval()
    sample = to_float(first_views(data)[:2]).float()
    try:
        with torch.no_grad():
            shape = tuple(output_tensor(network(sample)).shape)
    except RuntimeError as error:
        raise Error(
            f"The model fails on a batch of shape {tuple(sample.shape)}: {error}. Check size=."
        ) from error
    if shape[:1] != sample.shape[:1] or not objective.accepts(shape[1:]):
        raise Error(
            f"The model returns shape {shape} for {len(sample)} items. It must return "
            f"{objective.wants}. The data has {objective.outputs} {KINDS[data.task].nouns[1]}."
        )
    return network
