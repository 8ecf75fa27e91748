import json

import click

import orbitwise


@click.command("export")
@click.argument("spec", metavar="SPEC|POLICY")
@click.option(
    "--to",
    type=click.Choice(["torchvision", "kornia", "albumentations", "albumentationsx"]),
    help="The library to write code for. Required.",
)
@click.option(
    "--size",
    type=int,
    metavar="PX",
    help="The side that you train at. By default a policy's analysis size, or 32.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(spec: str, to: str | None, size: int | None, as_json: bool) -> None:
    """Give me the code for a spec or a policy file.

    Prints a Python module that defines `transform`, and needs nothing from orbitwise.
    """
    if to is None:  # click's own message would list the choices over several lines
        raise click.UsageError("Missing option '--to'. Name a library, as in --to torchvision.")
    result = orbitwise.export(spec, to=to, size=size)
    # Not through rich, which would wrap long lines of code.
    click.echo(json.dumps(result.to_dict()) if as_json else result.code.rstrip("\n"))
