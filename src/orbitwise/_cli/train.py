from typing import Any

import click

import orbitwise
from orbitwise._cli import options
from orbitwise._cli.data_options import data_options
from orbitwise._cli.output import answer
from orbitwise._cli.training_options import training_options


@click.command("train")
@options.transforms
@click.option("--out", required=True, metavar="DIR", help="For the model. A killed run resumes.")
@click.option("--overwrite", is_flag=True, help="Replace a different run in that folder.")
@training_options
@click.option("--validation", default=0.1, show_default=True, help="Share that picks the epoch.")
@data_options(samples="all")
@options.output
def command(**arguments: Any) -> None:
    """Train a model that ignores a transformation.

    Several -t are applied in turn.
    """
    answer(orbitwise.train, **arguments)
