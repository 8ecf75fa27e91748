"""Train with a transformation."""

from orbitwise._train.api import Training, train
from orbitwise._train.losses import invariance_loss
from orbitwise._train.recipes import TrainingOptions, split_off_test
from orbitwise._train.runs import Run
from orbitwise._train.trainer import Recipe, Trainer, objective_for

__all__ = [
    "Recipe",
    "Run",
    "Trainer",
    "Training",
    "TrainingOptions",
    "invariance_loss",
    "objective_for",
    "split_off_test",
    "train",
]
