from typing import Any

import click

import orbitwise
from orbitwise._cli import options
from orbitwise._cli.data_options import data_options
from orbitwise._cli.output import answer


def _number_if_one(context: click.Context, parameter: click.Parameter, value: str) -> float | str:
    try:
        return float(value)
    except ValueError:
        return value


@click.command("select", context_settings={"show_default": True})
@options.transforms
@click.option(
    "--method",
    type=click.Choice(["laplace", "kernel"]),
    default="laplace",
    help="kernel trains nothing, and is quick.",
)
@click.option("--model", default="cnn", help="cnn, mlp, linear or edges.")
@click.option("--width", default=5, help="Channels in the network's first layer.")
@click.option("--seeds", default=3, help="Runs of each candidate.")
@click.option("--epochs", default=30, help="Passes over the data in each run.")
@click.option(
    "--prior-variance",
    metavar="V|optimise",
    default="0.1",
    callback=_number_if_one,
    help="Of every weight.",
)
@click.option(
    "--curvature",
    type=click.Choice(["auto", "exact", "kronecker", "lanczos"]),
    default="auto",
    help="auto is exact where that is quick.",
)
@click.option("--eigenvalues", default=20, help="How many lanczos computes.")
@click.option("--memory", default="2GiB", metavar="SIZE", help="Refuse work that would need more.")
@data_options(samples="all")
@options.views
@options.device
@options.output
def command(**arguments: Any) -> None:
    """Which invariance does the evidence favour on DATA?

    A model is averaged over each candidate, and judged on the same unaugmented items. Time grows
    with their number: --samples 1000 is a good start.
    """
    answer(orbitwise.select, **arguments)
