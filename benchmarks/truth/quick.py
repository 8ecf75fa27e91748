"""Every recipe for classes, with a linear model on scikit-learn's digits. It downloads nothing."""

import torch
from sklearn.datasets import load_digits
from torch import nn

from benchmarks.common import print_table
from benchmarks.truth.cases import Case
from benchmarks.truth.recipes import Item
from benchmarks.truth.tasks import CLASSES
from benchmarks.truth.train import run


def main(arguments: list[str]) -> None:
    digits = load_digits()
    images = torch.tensor(digits.images / 16).float()[:, None].expand(-1, 3, -1, -1)
    items = list(map(Item, images[:400], torch.tensor(digits.target)))
    case = Case(CLASSES, _linear, steps=20, batch=10, rate=0.02, colour="jitter:0.6")
    specs = [spec for spec in case.recipes if spec != "blur:3"]  # which is wider than a digit
    rows = [(spec, f"{run(case, items[:200], items[200:], spec, 0)[0]:.0%}") for spec in specs]
    print_table(("Recipe", "Accuracy"), rows)


def _linear() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 10))
