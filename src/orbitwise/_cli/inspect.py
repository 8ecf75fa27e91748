from typing import Any

import click

import orbitwise
from orbitwise._cli import options
from orbitwise._cli.data_options import data_options
from orbitwise._cli.output import answer


@click.command("inspect")
@data_options(samples="all")
@options.test
@click.option("--report", metavar="F.html", help="Also show items, with their masks or boxes.")
@options.output
def command(**arguments: Any) -> None:
    """Show what DATA holds: classes, sizes, bad files, copies and leaks."""
    answer(orbitwise.inspect, **arguments)
