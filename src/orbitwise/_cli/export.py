import json
from typing import Any

import click

import orbitwise
from orbitwise._cli import options

_TARGETS = ["torchvision", "kornia", "albumentations", "albumentationsx", "timm", "ultralytics"]


@click.command("export")
@click.argument("spec", metavar="SPEC|POLICY")
@click.option("--to", type=click.Choice(_TARGETS), help="The library to write for. Required.")
@click.option("--complete", is_flag=True, help="Short code that resizes and normalises too.")
@click.option(
    "--size",
    type=int,
    metavar="PX",
    help="The side that the model gets. By default the training crop or size; else 224 for code "
    "that resizes, and else a policy's analysis size, or 32.",
)
@click.option("--train-size", type=int, metavar="N", help="Training resizes images to this side.")
@click.option("--train-crop", type=int, metavar="N", help="Training cuts windows of this side.")
@options.normalising
@click.option("--task", metavar="TASK", help="Such as segmentation or detection.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(spec: str, to: str | None, as_json: bool, **arguments: Any) -> None:
    """Give me the code for a spec or a policy file.

    Prints a Python module that needs nothing from orbitwise. It defines `transform`, or if it is
    complete `train_transform` and `eval_transform`. For Ultralytics it prints YAML.
    """
    if to is None:  # click's own message would list the choices over several lines
        raise click.UsageError("Missing option '--to'. Name a library, as in --to torchvision.")
    result = orbitwise.export(spec, to=to, **arguments)
    # Not through rich, which would wrap long lines of code.
    click.echo(json.dumps(result.to_dict()) if as_json else result.code.rstrip("\n"))
