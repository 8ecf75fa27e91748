from typing import Any

import click

import orbitwise
from orbitwise._cli import options
from orbitwise._cli.data_options import data_options
from orbitwise._cli.output import answer


@click.command("rank")
@options.transforms
@click.option("--report", metavar="F.html", help="Write a report that shows why.")
@click.option("--policy", metavar="F.json", help="Write the policy; every -t takes that file.")
@click.option("--forbid", metavar="SPEC", multiple=True, help="Never in the policy. Repeatable.")
@click.option("--require", metavar="SPEC", multiple=True, help="Always in the policy. Repeatable.")
@click.option(
    "--sweep/--no-sweep", default=None, help="Try other strengths. On unless -t is given."
)
@click.option("--features", metavar="NAME|DIR", help="Advise on fine-tuning this backbone.")
@click.option(
    "--balance/--no-balance", default=True, help="Count each class equally (default), or each item."
)
@data_options(samples="1000")
@options.views
@options.epsilon
@options.device
@options.scheduler
@options.output
def command(**arguments: Any) -> None:
    """Which transformations help on DATA?

    DATA is a folder or archive of images, a file of arrays or a table, or demo or digits.
    Without -t, the candidates are those that suit the data.
    """
    answer(orbitwise.rank, **arguments)
