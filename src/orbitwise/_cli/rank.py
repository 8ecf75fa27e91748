from __future__ import annotations

from typing import Any

import click

import orbitwise
from orbitwise._cli import options
from orbitwise._cli.data_options import data_options
from orbitwise._cli.output import answer


@click.command("rank")
@options.transforms
@data_options(samples="1000")
@options.views
@options.epsilon
@options.device
@options.output
def command(**arguments: Any) -> None:
    """Which transformations help on DATA?

    DATA is a folder of class folders, an .npz, .npy, .pt or IDX file, or the word digits.
    Without -t, the candidates are those that suit the data.
    """
    answer(orbitwise.rank, **arguments)
