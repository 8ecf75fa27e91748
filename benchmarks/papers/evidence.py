"""Lyle's experiment: the evidence and log-determinant of a CNN, plain or averaged over turns."""

from __future__ import annotations

import argparse
import itertools

import numpy as np
import torch

import orbitwise as ow
from benchmarks.common import dataset, print_table, save_json
from orbitwise._models.small import StandardiseOverall, small_network

POSES = ("upright", "turned at random", "all four turns")
FIGURES = ("log_evidence", "fit", "complexity", "log_determinant")


def posed(name: str, pose: str, samples: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """The last pose is Lyle's: it lists every turn of a quarter as many images."""
    is_closed = pose == "all four turns"
    data = ow.load(dataset(name), samples=samples // 4 if is_closed else samples, seed=seed)
    if is_closed:
        return torch.cat([data.x.rot90(turns, (2, 3)) for turns in range(4)]), data.y.repeat(4)
    return ow.transforms.parse("none" if pose == "upright" else "rot90")(data.x, seed=seed), data.y


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--curvature", choices=["exact", "kronecker", "lanczos"], default="exact")
    parser.add_argument("--noise-variance", type=float, help="squared error, as Lyle trains")
    parser.add_argument("--full", action="store_true", help="10,000 images, 5 seeds, 100 epochs")
    options = parser.parse_args(arguments)
    if options.full:
        options.samples, options.seeds, options.epochs = 10_000, 5, 100
    rows, saved = [], []
    for name, pose, spec in itertools.product(("fashion-mnist", "mnist"), POSES, ("none", "rot90")):
        runs = []
        for seed in range(options.seeds):
            x, y = posed(name, pose, options.samples, seed)
            network = small_network("cnn", tuple(x.shape[1:]), 10, width=5, seed=seed)
            found = ow.evidence(
                torch.nn.Sequential(StandardiseOverall.fitted_to(x), network),
                x,
                y,
                transform=spec,
                epochs=options.epochs,
                curvature=options.curvature,
                noise_variance=options.noise_variance,
                seed=seed,
            )
            runs.append([getattr(found, figure) for figure in FIGURES])
        cells = [
            f"{column.mean():.0f}" + (f" ± {column.std(ddof=1):.0f}" if len(runs) > 1 else "")
            for column in np.array(runs).T
        ]
        rows.append((name, pose, "plain" if spec == "none" else "averaged", *cells))
        saved.append({"data": name, "pose": pose, "transform": spec, "runs": runs})
    print_table(("data", "pose", "CNN", *(f.replace("_", " ") for f in FIGURES)), rows)
    save_json("evidence", {"figures": FIGURES, "cases": saved})
