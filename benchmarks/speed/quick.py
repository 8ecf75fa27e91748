"""A cover beside the authors' loop, and as a whole command, on the built-in digits."""

import torch

import orbitwise as ow
from benchmarks.common import print_table, timed
from benchmarks.speed.covers import SPEC, authors_seconds
from benchmarks.speed.processes import run_command

VIEWS = 10


def main(arguments: list[str]) -> None:
    data, step = ow.load("demo"), ow.transforms.parse(SPEC)
    views = torch.stack([step(data.x / 255, seed=seed).flatten(1) for seed in range(VIEWS)])
    flags = "-t", SPEC, "--views", VIEWS, "--epsilon", 3
    seconds = {
        "orbitwise": timed(lambda: ow.cover(data, transforms=SPEC, views=VIEWS, epsilon=3))[1],
        "the whole command": run_command("cover", "demo", *flags)[1],
        "the authors' loop, distances only": authors_seconds(views, 1),
    }
    print_table(("Method", "Seconds"), [(name, f"{s:.2f}") for name, s in seconds.items()])
