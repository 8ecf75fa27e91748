"""Lyle's averaged CNN against a plain one under quarter turns, and averaging only at test time."""

from __future__ import annotations

import argparse
from dataclasses import replace

import numpy as np
import torch

import orbitwise as ow
from benchmarks.common import chart, dataset, print_table, spread
from orbitwise._train.losses import gradient_variance
from orbitwise._train.runs import Run
from orbitwise._train.schedules import SCHEDULES
from orbitwise._train.trainer import Recipe, Trainer

TURNS = ow.transforms.parse("rot90")
CPU = torch.device("cpu")


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--full", action="store_true", help="all images, and 100,000 steps")
    options = parser.parse_args(arguments)
    samples, epochs = ("all", 107) if options.full else (4000, 15)
    during_training(samples, epochs, options.seeds)
    at_test_time(samples, epochs, options.seeds)


def turned(data: ow.Dataset, share: float = 1) -> ow.Dataset:
    """With this share of the items at a random quarter turn."""
    chosen = torch.from_numpy(np.random.default_rng(0).random(len(data)) < share)
    return replace(data, x=torch.where(chosen.view(-1, 1, 1, 1), TURNS(data.x, seed=0), data.x))


def learning_curve(data: ow.Dataset, method: str, epochs: int, seed: int) -> np.ndarray:
    """Per epoch: test accuracy on turned images, training loss, and gradient variance."""
    recipe = Recipe(
        model="lyle",
        transformation=TURNS,
        method=method,
        schedule=SCHEDULES["lyle"],
        epochs=epochs,
        seed=seed,
    )
    run, test = Run(Trainer(recipe, data, CPU)), turned(ow.load(data.test, samples=2000))
    few, trainer, curve = turned(ow.load(data, samples=100)), run.trainer, []
    for _ in range(epochs):
        loss = trainer.run_epoch()
        losses = (
            trainer.objective.loss(trainer.predictor(x[None]), torch.tensor([y]), 0) for x, y in few
        )
        variance = gradient_variance(losses, trainer.parameters)
        curve.append((100 * run.runner.hits(test).mean(), loss, variance))
    return np.array(curve)


def during_training(samples: int | str, epochs: int, seeds: int) -> None:
    # Turning the inputs of an averaged network changes nothing, so both see the augmented data.
    methods = {"plain": "augment", "averaged": "average"}
    drawn = [ow.load(dataset("fashion-mnist"), samples=samples, seed=seed) for seed in range(seeds)]
    curves = {
        name: np.array([learning_curve(data, method, epochs, s) for s, data in enumerate(drawn)])
        for name, method in methods.items()
    }
    headings = "Test accuracy, %", "Training loss", "Gradient variance"
    rows = [
        (name, *(spread(found[:, -1, k].tolist(), digits=3 if k else 1) for k in range(3)))
        for name, found in curves.items()
    ]
    print(f"Fashion-MNIST, {samples} images, after {epochs} epochs, {seeds} seeds")
    print_table(("CNN", *headings), rows)
    with chart("averaging", panels=3) as panels:
        for k, (axes, heading) in enumerate(zip(panels, headings, strict=True)):
            for name, found in curves.items():
                axes.plot(range(1, epochs + 1), found[:, :, k].mean(0), label=name)
            axes.set(xlabel="epoch", ylabel=heading)
        panels[0].legend()


def at_test_time(samples: int | str, epochs: int, seeds: int) -> None:
    rows = []
    for name in ("mnist", "fashion-mnist"):
        for pose, share in (("upright", 0), ("a tenth turned at random", 0.1)):
            found = []
            for seed in range(seeds):
                data = turned(ow.load(dataset(name), samples=samples, seed=seed), share)
                model = ow.train(data, model="lyle", epochs=epochs, validation=0, seed=seed).model
                audit = ow.audit(model, data, transforms=TURNS, samples=2000)
                averaged = ow.average(model, TURNS, over="outputs")
                after = ow.audit(averaged, data, transforms="none", samples=2000).accuracy
                found.append((audit.accuracy, audit["rot90"].mean_accuracy, after))
            rows.append((name, pose, *(spread(column, 100) for column in zip(*found, strict=True))))
    print_table(("Data", "Training", "Plain, upright", "Plain, turned", "Averaged at test"), rows)
