"""Train with a transformation, and check the advice by training."""

from orbitwise._train.api import Training, train
from orbitwise._train.comparison import Comparison, Trained, compare
from orbitwise._train.losses import invariance_loss

__all__ = ["Comparison", "Trained", "Training", "compare", "invariance_loss", "train"]
