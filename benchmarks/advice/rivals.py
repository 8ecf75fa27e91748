"""Other ways to choose transformations, written from their papers: quality against cost.

Each gets the same items, and scores the same steps. The cost is CPU time, as a multiple of rank's.
"""

import argparse
import math
import time
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import pandas
import torch
from torch import Tensor
from torch.nn import functional

import orbitwise as ow
from benchmarks.advice import truth
from benchmarks.advice.cases import FROM_SCRATCH, MAIN
from benchmarks.advice.scores import SEED
from benchmarks.common import chart, print_table
from orbitwise._core.dataset import subset
from orbitwise._models.architectures import build_model

Scores = Iterator[tuple[str, pandas.Series]]
"""A method may give several scores from one piece of work."""

STEPS, BATCH, DRAWS = 800, 64, 4
"""Of a whole training; and the views of each held-out item."""
RANGES = {
    "rotate:10": ("turn", math.radians(10)),
    "rotate:30": ("turn", math.radians(30)),
    "rotate:180": ("turn", math.pi),
    "crop:2": ("shift", 2 / 16),
    "crop:4": ("shift", 4 / 16),
    "scale:0.2": ("zoom", 0.2),
    "jitter:0.25": ("light", 0.25),
}
"""The steps that Augerino can express, with how far each goes in its units."""


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", nargs="+", choices=MAIN, default=MAIN)
    tables = []
    for name in parser.parse_args(arguments).data:
        gains = truth.gains(name, fine_tuning=False).mean(axis=1)
        data = ow.load(FROM_SCRATCH[name].load(), samples=1000, seed=SEED)
        tables.append(compared(data, gains))
        print_table((name, *tables[-1].columns), tables[-1].round(2).itertuples())
    mean = sum(tables) / len(tables)
    print_table(("Mean", *mean.columns), mean.round(2).itertuples())
    with chart("rivals", panels=2) as panels:
        for axes, column in zip(panels, mean.columns, strict=False):
            for number, (method, row) in enumerate(mean.iterrows()):
                axes.plot(row["Cost"], row[column], "o", color=f"C{number}", label=method)
            axes.set(xlabel="cost, as a multiple of rank's", ylabel=column, xlim=(0, None))
        panels[0].legend(fontsize=7)


def compared(data: ow.Dataset, gains: pandas.Series, steps: int = STEPS) -> pandas.DataFrame:
    rows, specs = {}, list(gains.index)
    for method in (ours, clean_model, short_trainings, augerino):
        started = time.process_time()
        found = list(method(data, specs, steps))
        seconds = time.process_time() - started
        for name, scores in found:
            is_whole = len(scores) == len(gains)
            rows[name] = {
                "Spearman, all steps": gains.corr(scores, "spearman") if is_whole else np.nan,
                "Spearman, ranges": gains.reindex(RANGES).corr(scores, "spearman"),
                "Points lost by the top pick": gains.max() - gains[scores.idxmax()],
                "Cost": seconds,
            }
    table = pandas.DataFrame(rows).T
    return table.assign(Cost=table.Cost / table.Cost["rank"])


def ours(data: ow.Dataset, specs: Sequence[str], steps: int) -> Scores:
    result = ow.rank(data, transforms=specs, sweep=False, seed=SEED)
    yield "rank", pandas.Series({spec: result[spec].score for spec in specs})


def clean_model(data: ow.Dataset, specs: Sequence[str], steps: int) -> Scores:
    """A model that never saw a view is shown views of held-out items. Density matching (Lim et
    al. 2019) asks for its loss, and Affinity (Gontijo-Lopes et al. 2020) for its accuracy."""
    run, held = _trained(data, "none", steps // 3)
    found = pandas.DataFrame({spec: _tested(run, held, spec) for spec in specs}).T
    yield "density matching", -found.loss
    yield "Affinity", found.accuracy


def short_trainings(data: ow.Dataset, specs: Sequence[str], steps: int) -> Scores:
    """Diversity (Gontijo-Lopes et al. 2020) is the last training loss. They find that good steps
    are high in both of their measures, so we add the ranks."""
    runs = {spec: _trained(data, spec, steps // 10) for spec in specs}
    losses = pandas.Series({spec: _tested(*run, "none")["loss"] for spec, run in runs.items()})
    diversity = pandas.Series({spec: run.history[-1].loss for spec, (run, _) in runs.items()})
    affinity = pandas.Series({spec: _tested(*runs["none"], spec)["accuracy"] for spec in specs})
    yield "a tenth of each training", -losses
    yield "Affinity and Diversity", affinity.rank() + diversity.rank()


def augerino(data: ow.Dataset, specs: Sequence[str], steps: int) -> Scores:
    """Benton et al. (2020) learn the ranges with the weights, and reward wide ones. A step scores
    by how near it comes to the range that was learned."""
    torch.manual_seed(SEED)
    x, network = data.x / 255, build_model("cnn", data.form, len(data.classes), data.task)
    network.to(memory_format=torch.channels_last)
    widths = torch.full((8,), -2.0, requires_grad=True)  # before the softplus
    groups = [{"params": network.parameters()}, {"params": [widths], "lr": 0.05}]
    optimiser = torch.optim.Adam(groups, 3e-3)
    for rows in torch.randint(len(x), (steps // 3, BATCH)):
        ranges = functional.softplus(widths)
        views = _warped(x[rows], ranges * (2 * torch.rand(BATCH, 8) - 1))
        loss = functional.cross_entropy(network(views), data.y[rows]) - 0.05 * ranges.norm()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    parts = functional.softplus(widths.detach()).split([2, 1, 1, 2, 2])
    learned = dict(zip(("shift", "turn", "zoom", "skew", "light"), parts, strict=True))
    misses = {s: math.log(learned[k].mean() / far) for s, (k, far) in RANGES.items() if s in specs}
    yield "Augerino", -pandas.Series(misses).abs()


def _warped(x: Tensor, draws: Tensor) -> Tensor:
    """By the exponential of a sum of the affine generators; then in brightness and contrast."""
    across, down, turn, zoom, squeeze, shear, bright, contrast = draws.T
    rows = zoom + squeeze, shear - turn, across, shear + turn, zoom - squeeze, down
    generator = functional.pad(torch.stack(rows, 1).view(-1, 2, 3), (0, 0, 0, 1))
    grid = functional.affine_grid(generator.matrix_exp()[:, :2], x.shape, align_corners=False)
    x = functional.grid_sample(x, grid, padding_mode="border", align_corners=False)
    x = x * (1 + bright.view(-1, 1, 1, 1))
    mean = x.mean((1, 2, 3), keepdim=True)
    return (mean + (x - mean) * (1 + contrast.view(-1, 1, 1, 1))).clamp(0, 1)


def _trained(data: ow.Dataset, spec: str, steps: int) -> tuple[ow.Training, ow.Dataset]:
    """On four fifths of the items. The others are returned."""
    order = np.random.default_rng(SEED).permutation(len(data))
    held, kept = (subset(data, np.sort(rows)) for rows in np.split(order, [len(data) // 5]))
    options = {"epochs": math.ceil(steps * BATCH / len(kept)), "validation": 0, "views": 1}
    few = subset(held, np.arange(len(data.classes)))  # train insists on a test
    return ow.train(kept, transforms=spec, test=few, seed=SEED, **options), held


@torch.no_grad()
def _tested(run: ow.Training, held: ow.Dataset, spec: str) -> dict[str, float]:
    step, draws = ow.transforms.parse(spec), range(1 if spec == "none" else DRAWS)
    batches = product(draws, (held.x / 255).split(BATCH))
    logits = torch.cat([run.model(step(x, seed=draw)) for draw, x in batches])
    y = held.y.repeat(len(draws))
    accuracy = (logits.argmax(1) == y).float().mean()
    return {"loss": float(functional.cross_entropy(logits, y)), "accuracy": float(accuracy)}
