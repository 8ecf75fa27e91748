from typing import Any

import click

import orbitwise
from orbitwise._cli import options
from orbitwise._cli.data_options import data_options
from orbitwise._cli.output import answer


@click.command("cover")
@options.transforms
@options.epsilon
@click.option(
    "--method",
    type=click.Choice(["exact", "greedy", "kmedoids"]),
    default="exact",
    show_default=True,
    help="kmedoids is Algorithm 1 of Zhu, An and Huang (2021).",
)
@click.option("--time-limit", default=30.0, show_default=True, help="Seconds for each exact cover.")
@click.option("--lipschitz", type=float, help="With --output-bound, also print the bounds.")
@click.option("--output-bound", type=float, help="The largest size of a function's output.")
@click.option("--delta", default=0.05, show_default=True, help="The chance that a bound may fail.")
@data_options(samples="1000")
@options.views
@options.device
@click.option("--memory", metavar="SIZE", help="The most that the run may hold, such as 2GiB.")
@click.option("--checkpoint", metavar="DIR", help="Keep progress here. A killed run resumes.")
@options.scheduler
@options.output
def command(**arguments: Any) -> None:
    """What is the covering number of DATA?

    That is the fewest items that bring all others within ε, once a transformation is ignored.
    """
    answer(orbitwise.cover, **arguments)
