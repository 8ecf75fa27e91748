"""The command line. It parses and prints; each command imports the library only once it runs."""

import importlib
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from typing import Any, NoReturn

import click

from orbitwise import __version__
from orbitwise._cli.options import accept_shared
from orbitwise._cli.streams import Forgiving
from orbitwise._core.errors import Error, is_out_of_memory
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

    Start with: orbitwise rank demo
    """


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    streams: list[Any] = [stream and Forgiving(stream) for stream in (sys.stdout, sys.stderr)]
    with redirect_stdout(streams[0]), redirect_stderr(streams[1]):
        _run(arguments)


def _run(arguments: Sequence[str] | None) -> NoReturn:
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
    except click.Abort:
        click.echo("Interrupted.", err=True)
        sys.exit(INTERRUPTED)
    except Exception as error:
        if is_out_of_memory(error):
            _fail("Out of memory. Lower --samples, --size or --views.")
        if isinstance(error, OSError) and error.filename is not None:
            _fail(f"{error.filename}: {error.strerror}. Check the path.")
        raise


def _show_warning(message: Warning | str, *details: object, **more: object) -> None:
    click.echo(f"Warning: {printable(str(message))}", err=True)


def _fail(message: str) -> NoReturn:
    click.echo(f"Error: {printable(message)}", err=True)
    sys.exit(BAD_INPUT)
