"""The command line. It parses and prints; each command imports the library only once it runs."""

import importlib
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

import click

from orbitwise import __version__
from orbitwise._cli.options import accept_shared
from orbitwise._core.errors import Error
from orbitwise._core.text import printable

BAD_INPUT, INTERRUPTED = 2, 130


def _commands() -> list[click.Command]:
    """The ``command`` of each module here that has one."""
    names = [f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__)]
    modules = map(importlib.import_module, names)
    return [accept_shared(module.command) for module in modules if hasattr(module, "command")]


@click.group(
    commands=_commands(),
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="orbitwise")
def orbitwise() -> None:
    """Find out which transformations your model should ignore.

    Start with: orbitwise rank digits
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            sys.exit(orbitwise.main(arguments, "orbitwise", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as bare:
        click.echo(bare.format_message())
        sys.exit(0)
    except click.ClickException as error:
        _fail(f"{error.format_message()} See --help.")
    except Error as error:
        _fail(str(error))
    except MemoryError:
        _fail("Out of memory. Lower --samples, --size or --views.")
    except click.Abort:
        click.echo("Interrupted.", err=True)
        sys.exit(INTERRUPTED)


def _show_warning(message: Warning | str, *details: object, **more: object) -> None:
    click.echo(f"Warning: {printable(str(message))}", err=True)


def _fail(message: str) -> NoReturn:
    click.echo(f"Error: {printable(message)}", err=True)
    sys.exit(BAD_INPUT)
