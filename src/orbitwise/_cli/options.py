"""Flags that several commands share. Their names match the library's arguments."""

from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def all_of(*decorators: Decorator) -> Decorator:
    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _none_if_empty(context: click.Context, parameter: click.Parameter, values: Any) -> Any:
    return values or None


def _numbers(context: click.Context, parameter: click.Parameter, values: Any) -> Any:
    try:
        return [float(n) for value in values for n in value.replace(",", " ").split()] or None
    except ValueError:
        raise click.BadParameter("give numbers, as in 0.485,0.456,0.406.") from None


normalising = all_of(
    click.option(
        "--mean", multiple=True, callback=_numbers, metavar="M[,M,M]", help="Subtract this."
    ),
    click.option(
        "--std", multiple=True, callback=_numbers, metavar="S[,S,S]", help="Divide by this."
    ),
)
transforms = click.option(
    "-t",
    "--transform",
    "transforms",
    metavar="SPEC",
    multiple=True,
    callback=_none_if_empty,
    help="Such as hflip, rotate:30 or hflip+crop:4. Repeatable.",
)
views = click.option("--views", type=int, metavar="K", help="The most views of one item.")
epsilon = click.option(
    "--epsilon",
    type=float,
    metavar="E",
    multiple=True,
    callback=_none_if_empty,
    help="A cover's radius. Repeatable. By default, three come from the data.",
)
test = click.option("--test", metavar="DATA", help="A test set, in place of the data's own.")
device = click.option("--device", default="cpu", show_default=True, help="cpu, cuda or auto.")
any_device = click.option(
    "--device", default="auto", help="cpu or cuda. By default, CUDA if present."
)
scheduler = click.option(
    "--scheduler", metavar="ADDRESS", help="Spread the work over a Dask cluster."
)
field = click.option("--field", metavar="IMAGES", help="Unlabelled, from where the model will run.")
advising = all_of(
    click.option("--features", metavar="NAME|DIR", help="Advise on fine-tuning this backbone."),
    click.option("--relabel", is_flag=True, help="Allow steps that change labels, as a flip may."),
    click.option(
        "--balance/--no-balance",
        default=True,
        help="Count each class equally (default), or each item.",
    ),
    click.option("--cache", metavar="DIR", help="Keep measurements here, for the next question."),
)
output = all_of(
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
    click.option("--save", metavar="FILE", help="Also save the result, for the library to load."),
)


_SHARED = (
    *("-t", "--samples", "--seed", "--size", "--views"),
    *("--labels", "--test", "--device"),
)


def accept_shared(command: click.Command) -> click.Command:
    """Let a script pass the same flags to every command. One that does not apply says so."""

    def say_so(context: click.Context, parameter: click.Parameter, values: Any) -> None:
        if values:
            click.echo(f"Warning: {parameter.opts[0]} has no effect on {command.name}.", err=True)

    own = {flag for parameter in command.params for flag in parameter.opts}
    command.params += [
        click.Option([flag], multiple=True, hidden=True, expose_value=False, callback=say_so)
        for flag in _SHARED
        if flag not in own
    ]
    return command
