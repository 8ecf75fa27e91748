"""A whole training run: validation, the choice of an epoch, checkpoints, and its measures."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from orbitwise._audit import ModelRunner, compare_views, invariance_of, score_orbits
from orbitwise._core.dataset import (
    Dataset,
    first_views,
    in_content_order,
    subset,
    values_of,
)
from orbitwise._core.orbit import Orbit
from orbitwise._core.progress import progress
from orbitwise._core.result import Record
from orbitwise._models.files.own import read_tensors, under, write_tensors
from orbitwise._train.trainer import Trainer
from orbitwise.transforms._moving import relabels

CHECKPOINT = "TrainingCheckpoint"
CHECKPOINT_FORMAT = 1

_FORWARD_PASSES = 100_000  # of 32×32 images; audit has no such limit
_COSTLY_PASSES = 2000  # of a segmenter, whose every pixel is compared
_BACKBONE_PASSES = 5000  # each costs far more, and the training is short
_FEWEST_ITEMS = 20
_VALIDATIONS = 25
_LEAST_SECONDS_BETWEEN_SAVES = 1.0


@dataclass(frozen=True)
class Epoch(Record):
    epoch: int
    loss: float
    validation_accuracy: float | None


@dataclass
class Run:
    trainer: Trainer
    validation: Dataset | None = None
    history: list[Epoch] = field(default_factory=list)
    best_epoch: int = 0
    best_hits: Tensor = field(default_factory=lambda: torch.zeros(0))
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def runner(self) -> ModelRunner:
        trainer = self.trainer
        takes_views = trainer.recipe.method == "average" and trainer.family._takes_views
        return ModelRunner(trainer.predictor, trainer.device, takes_views)

    def item_scores(self, data: Dataset) -> np.ndarray:
        """A value for each untransformed item, whose mean is the metric. For classes, the hits."""
        runner = self.runner
        x = data.x if runner.takes_views else first_views(data)
        outputs = (runner.outputs(x[batch]) for batch in runner.batches(data))
        return self.trainer.objective.item_scores(outputs, values_of(data))

    def finish(self, checkpoint: Path | None = None, fingerprint: str = "") -> int:
        """Train to the end, leave the chosen epoch's weights in place, and return that epoch."""
        trainer, epochs = self.trainer, self.trainer.recipe.epochs
        save_after = 0.0
        with progress(f"Training with {trainer.family.spec}", epochs - trainer.epoch) as advance:
            while trainer.epoch < epochs:
                loss = trainer.run_epoch()
                is_due = (epochs - trainer.epoch) % -(-epochs // _VALIDATIONS) == 0
                self.history.append(
                    Epoch(trainer.epoch, loss, self._validate() if is_due else None)
                )
                if checkpoint is not None and (started := time.monotonic()) >= save_after:
                    self._save(checkpoint, fingerprint)
                    cost = time.monotonic() - started
                    save_after = started + max(_LEAST_SECONDS_BETWEEN_SAVES, 30 * cost)
                advance(1)
        if self.validation is None or not self._best_beats_last(self.validation):
            return epochs
        trainer.network.load_state_dict(self.best_weights)
        return self.best_epoch

    def resume(self, checkpoint: Path) -> None:
        body, tensors = read_tensors(checkpoint, CHECKPOINT, CHECKPOINT_FORMAT)
        self.history = [Epoch(*entry) for entry in body["history"]]
        self.trainer.restore(tensors, len(self.history))
        self.best_epoch, self.best_hits = body["best_epoch"], tensors["best_hits"]
        self.best_weights = under("best.", tensors)

    def _validate(self) -> float | None:
        if self.validation is None:
            return None
        hits = torch.from_numpy(self.item_scores(self.validation)).double()
        if not self.best_epoch or hits.sum() >= self.best_hits.sum():
            self.best_epoch, self.best_hits = self.trainer.epoch, hits
            weights = self.trainer.network.state_dict()
            self.best_weights = {name: v.to("cpu", copy=True) for name, v in weights.items()}
        return float(hits.mean())

    def _best_beats_last(self, validation: Dataset) -> bool:
        """By two standard errors: on a small validation set the best epoch is mostly luck."""
        gains = self.best_hits.numpy() - self.item_scores(validation)
        return bool(gains.sum() > 2 * math.sqrt(gains @ gains))

    def _save(self, path: Path, fingerprint: str) -> None:
        body = {
            "fingerprint": fingerprint,
            "history": [list(vars(epoch).values()) for epoch in self.history],
            "best_epoch": self.best_epoch,
        }
        best = {f"best.{name}": value for name, value in self.best_weights.items()}
        tensors = {**self.trainer.state(), **best, "best_hits": self.best_hits}
        write_tensors(path, CHECKPOINT, CHECKPOINT_FORMAT, body, tensors)


def measure_invariance(run: Run, test: Dataset, orbit: Orbit) -> tuple[np.ndarray, np.ndarray]:
    """For as many items as is affordable: the divergence among views, and their agreement."""
    trainer, recipe = run.trainer, run.trainer.recipe
    passes = _FORWARD_PASSES if recipe.backbone is None else _BACKBONE_PASSES
    if trainer.objective.pixels is not None:
        passes = _COSTLY_PASSES
    affordable = math.ceil(passes / orbit.size ** (1 + (recipe.method == "average")))
    few = subset(in_content_order(test), np.arange(min(len(test), max(affordable, _FEWEST_ITEMS))))
    if few.targets is None and not relabels(trainer.family):
        scores = score_orbits(run.runner, few, orbit)
        return scores.divergence, scores.consistent
    parts = []
    for batch in run.runner.batches(few):
        views = compare_views(run.runner, trainer.objective, few, batch, orbit)
        parts.append(invariance_of(*zip(*(view[2:] for view in views), strict=True)))
    divergences, agreements = np.hstack(parts)
    return divergences, agreements
