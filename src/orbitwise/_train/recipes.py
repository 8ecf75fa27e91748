"""Turning the arguments of ``train`` and ``compare`` into a recipe and data splits."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from torch import nn

from orbitwise._core.dataset import (
    Dataset,
    in_content_order,
    require_classes,
    targets_of,
    values_of,
)
from orbitwise._core.errors import Error, check_views, non_negative, one_of, whole_number
from orbitwise._core.targets import KINDS
from orbitwise._core.transformation import Transformation
from orbitwise._io import Source
from orbitwise._models.architectures import default_model, names_backbone, parse_model
from orbitwise._models.backbones import Backbone, load_backbone
from orbitwise._samples.sampling import hold_out
from orbitwise._train.schedules import SCHEDULES
from orbitwise._train.trainer import METHODS, Recipe, objective_for

_TEST_SHARE = 0.2
_MEASURED_IMAGES = 100
_OWN_SCHEDULES = {"mlp": "zhu", "lyle": "lyle", "cnn1d": "adam"}


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The user's choices, checked before any data is read."""

    model: str | nn.Module | None
    method: str
    schedule: str | None
    epochs: int | None
    learning_rate: float | None
    weight: float
    views: int | None

    def __post_init__(self) -> None:
        one_of("method", self.method, METHODS)
        non_negative("--weight", self.weight)
        if isinstance(self.model, str):
            if not names_backbone(self.model):
                parse_model(self.model)
        elif not isinstance(self.model, nn.Module | None):
            raise Error(f"model must be a name such as 'cnn', or an nn.Module; not {self.model!r}.")
        if self.schedule is not None:
            one_of("schedule", self.schedule, SCHEDULES)
        if self.learning_rate is not None:
            non_negative("--learning-rate", self.learning_rate)
        if self.epochs is not None:
            whole_number("--epochs", self.epochs, least=1)
        check_views(self.views)

    @cached_property
    def backbone(self) -> Backbone | None:
        if isinstance(self.model, str) and names_backbone(self.model):
            return load_backbone(self.model)
        return None

    def read(self, source: Source, samples: int | str, seed: int, size: Any) -> tuple[Dataset, Any]:
        """A sample with its test set, at a size that suits the model and the targets; and that."""
        if size is None and self.backbone is not None:  # its own, unless the images are smaller
            few = source.read(_MEASURED_IMAGES, 0)
            self._check_images(few)
            size = min(self.backbone.size, source.side(few))
        data = source.read(samples, seed, size)
        if size is None and (pixels := objective_for(data).pixels) is not None:
            data = source.read(samples, seed, shrink=False, most_pixels=pixels * len(data))
            size = data.form.shape[1:]
        return source.with_test(data), size

    def _check_images(self, data: Dataset) -> None:
        form = data.form
        if KINDS[data.task].has_places:
            raise Error(
                f"--model {self.model} gives one answer for each image. For {data.task} use "
                "--model unet, or in Python pass your own module as model=."
            )
        if form.kind != "image" or form.shape[0] not in (1, 3) or not form.unit_range:
            raise Error(
                f"--model {self.model} needs grey or colour images, not standardised. For this "
                f"data use --model {default_model(form, data.task)}."
            )

    def schedule_name(self, data: Dataset) -> str:
        if self.backbone is not None:
            return self.schedule or "finetune"
        model = self._model_for(data)
        name = parse_model(model)[0] if isinstance(model, str) else ""
        return self.schedule or objective_for(data).schedule or _OWN_SCHEDULES.get(name, "quick")

    def _model_for(self, data: Dataset) -> str | nn.Module:
        return default_model(data.form, data.task) if self.model is None else self.model

    def recipe(self, transformation: Transformation, data: Dataset, seed: int) -> Recipe:
        if self.method not in (methods := objective_for(data).methods):
            raise Error(f"--method {self.method} does not suit {data.task}. Use {methods[0]}.")
        schedule = SCHEDULES[self.schedule_name(data)]
        if self.backbone is not None:
            self._check_images(data)
            if self.backbone.needs_low_rate and schedule.low_rate is not None:
                schedule = replace(schedule, rate=schedule.low_rate, head_rate=schedule.rate)
        if self.learning_rate is not None:
            schedule = replace(schedule, rate=self.learning_rate)
        return Recipe(
            model=self._model_for(data),
            backbone=self.backbone,
            transformation=transformation,
            method=self.method,
            schedule=schedule,
            epochs=self.epochs or schedule.epochs_for(len(data)),
            weight=self.weight,
            views=self.views,
            seed=int(seed),
        )


def split_off_test(data: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    """The training items in content order, and the test set: the data's own, or a held-out part."""
    if data.targets is None:
        require_classes(data)
    parts = _split(data, seed)
    for role, part in zip(("training", "test"), parts, strict=True):
        if obstacle := objective_for(data).obstacle(values_of(part)):
            raise Error(f"{part.source}: the {role} items {obstacle}. Check them with inspect.")
    return parts


def _split(data: Dataset, seed: int) -> tuple[Dataset, Dataset]:
    if data.test is not None and targets_of(data.test) is not None:
        return in_content_order(data), data.test
    train, test = hold_out(in_content_order(data), _TEST_SHARE, seed + 1)
    if test is None:
        raise Error(f"{data.source} is too small to hold out a test set. Add data, or --test.")
    lack = "no test set was given" if data.test is None else "the test set has no labels"
    note = f"{lack}, so {len(test):,} items were held out as one"
    return replace(train, notes=(*train.notes, note)), replace(test, notes=(note,))
