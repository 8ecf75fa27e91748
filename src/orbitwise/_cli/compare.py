from typing import Any

import click

import orbitwise
from orbitwise._cli import options
from orbitwise._cli.data_options import data_options
from orbitwise._cli.output import answer
from orbitwise._cli.training_options import training_options


@click.command("compare")
@options.transforms
@click.option("--seeds", default=3, show_default=True, help="Runs per candidate.")
@click.option("--baseline", type=click.Choice(["trivialaugment"]), help="Also train with this.")
@click.option("--field", metavar="IMAGES", help="Also test there, if the images have labels.")
@training_options
@data_options(samples="all")
@options.scheduler
@click.option("--report", metavar="F.html", help="Also write a report.")
@options.output
def command(**arguments: Any) -> None:
    """Was the advice right? Train once per candidate and seed."""
    answer(orbitwise.compare, **arguments)
