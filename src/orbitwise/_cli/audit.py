import os
from pathlib import Path
from typing import Any

import click

import orbitwise
from orbitwise._cli import options
from orbitwise._cli.data_options import data_options
from orbitwise._cli.output import GATE_FAILED, answer
from orbitwise._core.errors import Error
from orbitwise._core.text import printable


def _names(value: str | None) -> list[str] | None:
    if value is None:
        return None
    if not os.path.isfile(value):  # noqa: PTH113 (a long list is no valid path)
        return [name.strip() for name in value.split(",")]
    try:
        lines = Path(value).read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError):
        raise Error(f"--classes {value} must be UTF-8 text, with a class a line.") from None
    return [line.strip() for line in lines if line.strip()]


def _share(context: click.Context, parameter: click.Parameter, value: float | None) -> Any:
    if value is not None and not 0 <= value <= 1:
        raise click.BadParameter("give a share from 0 to 1, such as 0.95.")
    return value


@click.command("audit")
@click.argument("model")
@options.transforms
@click.option("--fail-under", type=float, callback=_share, help="Exit 1 below this consistency.")
@options.field
@options.normalising
@click.option("--classes", metavar="A,B|FILE", help="The outputs' names, in order.")
@click.option(
    "--split",
    type=click.Choice(["auto", "train", "test"]),
    default="auto",
    help="By default, the test set if DATA has one.",
)
@data_options(samples="all")
@options.views
@options.test
@options.any_device
@click.option("--report", metavar="F.html", help="Also write a report.")
@options.output
def command(fail_under: float | None, classes: str | None, **arguments: Any) -> int:
    """Is MODEL invariant on DATA?

    MODEL is a folder that train wrote, a torch.export file, an ONNX file, or the name or folder
    of a timm or transformers model, such as timm/resnet18.a1_in1k or facebook/detr-resnet-50.
    """
    result = answer(orbitwise.audit, classes=_names(classes), **arguments)
    if arguments["as_json"]:
        for warning in result.warnings:
            click.echo(f"Warning: {printable(warning)}", err=True)
    if fail_under is not None and result.doubt is not None:
        click.echo(f"Failed: {result.doubt}", err=True)
        return GATE_FAILED
    least = min(result.candidates, key=lambda candidate: candidate.consistency)
    if fail_under is None or least.consistency >= fail_under:
        return 0
    found = f"{least.consistency:.4f} under {printable(least.transform)}"
    click.echo(f"Failed: consistency is {found}, below {fail_under:g}.", err=True)
    return GATE_FAILED
