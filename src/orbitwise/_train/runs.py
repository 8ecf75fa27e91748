"""A whole training run: validation, the choice of an epoch, and checkpoints."""

import math
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from orbitwise._audit import Classifier
from orbitwise._core.dataset import Dataset, first_views, values_of
from orbitwise._core.form import to_float
from orbitwise._core.modules import in_mode, output_tensor
from orbitwise._core.progress import progress
from orbitwise._core.result import Record
from orbitwise._models.tensor_files import read_tensors, under, write_tensors
from orbitwise._train.trainer import Trainer

CHECKPOINT = "TrainingCheckpoint"
CHECKPOINT_FORMAT = 1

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
    def classifier(self) -> Classifier:
        trainer = self.trainer
        takes_views = trainer.recipe.method == "average" and trainer.family._takes_views
        return Classifier(trainer.predictor, trainer.device, takes_views)

    def outputs(self, x: Tensor) -> Tensor:
        """For a batch of stored items, on the CPU."""
        trainer = self.trainer
        batch = to_float(x if x.dtype != torch.uint8 else x.to(trainer.device))
        with torch.no_grad(), in_mode(trainer.predictor, training=False):
            output = trainer.predictor(batch.to(trainer.device, torch.float32, copy=True))
        return output_tensor(output).cpu()

    def item_scores(self, data: Dataset) -> np.ndarray:
        """A value for each untransformed item, whose mean is the metric. For classes, the hits."""
        classifier = self.classifier
        x = data.x if classifier.takes_views else first_views(data)
        outputs = (self.outputs(x[batch]) for batch in classifier.batches(data))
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
