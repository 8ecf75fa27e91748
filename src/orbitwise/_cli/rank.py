import time
from typing import Any

import click

import orbitwise
from orbitwise._cli import options
from orbitwise._cli.data_options import data_options
from orbitwise._cli.output import answer
from orbitwise._core.errors import parse_budget

_SECONDS_TO_PRINT = 1


@click.command("rank")
@options.transforms
@click.option("--report", metavar="F.html", help="Write a report that shows why.")
@click.option("--policy", metavar="F.json", help="Write the policy; every -t takes that file.")
@click.option("--forbid", metavar="SPEC", multiple=True, help="Never in the policy. Repeatable.")
@click.option("--require", metavar="SPEC", multiple=True, help="Always in the policy. Repeatable.")
@click.option("--sweep/--no-sweep", default=None, help="Try every strength, or no others.")
@options.field
@options.advising
@click.option("--train-size", type=int, metavar="N", help="Training resizes images to this side.")
@click.option("--train-crop", type=int, metavar="N", help="Training cuts windows of this side.")
@click.option("--budget", metavar="TIME", help="Give the best answer that fits, such as in 60s.")
@data_options(samples="1000")
@options.views
@options.epsilon
@options.device
@options.scheduler
@options.output
def command(budget: str | None, **arguments: Any) -> None:
    """Which transformations help on DATA?

    DATA is a folder or archive of images, a file of arrays or a table, or demo or digits.
    Without -t, the candidates are those that suit the data.
    """
    started, seconds = time.monotonic(), None if budget is None else parse_budget(budget)
    rank = orbitwise.rank  # loading it takes seconds, which count
    left = seconds and max(seconds - (time.monotonic() - started) - _SECONDS_TO_PRINT, 0.1)
    answer(rank, budget=left and round(left, 1), **arguments)
