from typing import Any

import click
from click.core import ParameterSource

import orbitwise
from orbitwise._cli import options
from orbitwise._cli.data_options import data_options
from orbitwise._cli.output import answer
from orbitwise._core.errors import Error

_FIXED_BY_THE_FILE = (
    *("transforms", "method", "prior", "prior_share", "delta", "runs"),
    *("model", "width", "epochs", "views", "samples"),
)


@click.command("certify", context_settings={"show_default": True})
@options.transforms
@click.option(
    "--method",
    type=click.Choice(["none", "augment", "average"]),
    help="How -t is used. By default, average.",
)
@click.option("--prior", type=click.Choice(["learned", "data-free"]), default="learned")
@click.option("--prior-share", default=0.5, help="The share of DATA that a learned prior takes.")
@click.option("--delta", default=0.05, help="The chance that the certificate is false.")
@click.option("--runs", default=1, help="Certificates that you will compare. They share δ.")
@click.option("--model", help="cnn, mlp, linear or edges. By default, one that suits the prior.")
@click.option("--width", default=16, help="Channels in the network's first layer.")
@click.option("--epochs", default=10, help="For a learned prior, or else for the posterior.")
@click.option("--draws", type=int, help="Networks drawn to estimate the error.")
@click.option("--check", metavar="FILE", help="Train nothing; recompute a saved certificate.")
@data_options(samples="all")
@options.test
@options.views
@options.device
@options.output
@click.pass_context
def command(context: click.Context, /, check: str | None, **arguments: Any) -> None:
    """What can be proven about the error on DATA?

    Trains a stochastic network, and bounds its error on new items by PAC-Bayes. Repeated -t form
    one product. --save keeps the posterior, so that others can --check the figure.
    """
    if check is None:
        answer(orbitwise.certify, **arguments)
        return
    for name in _FIXED_BY_THE_FILE:
        if context.get_parameter_source(name) is not ParameterSource.DEFAULT:
            flag = "-t" if name == "transforms" else f"--{name.replace('_', '-')}"
            raise Error(f"--check takes {flag} from the saved certificate. Leave it out.")
        del arguments[name]
    answer(orbitwise.Certificate.load(check).check, **arguments)
